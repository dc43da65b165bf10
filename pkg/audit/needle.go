package audit

import "bytes"

// needle is text to look for in much JSON. bytes.Contains is slow at that,
// since it stops at each quotation mark. This is Horspool's search over pairs
// of bytes, which mostly moves on by the whole length of the text.
type needle struct {
	text []byte
	skip [1 << 12]uint8 // by the pair at the window's end; 0 is a possible match
}

// newNeedle takes at least two bytes, and keeps the first 255.
func newNeedle(text string) *needle {
	n := &needle{text: []byte(text[:min(len(text), 255)])}
	last := len(n.text) - 1
	for i := range n.skip {
		n.skip[i] = uint8(last)
	}
	for i := 1; i <= last; i++ {
		n.skip[pair(n.text[i-1], n.text[i])] = uint8(last - i)
	}
	return n
}

func pair(a, b byte) uint { return (uint(a)<<5 ^ uint(b)) & (1<<12 - 1) }

func (n *needle) in(b []byte) bool {
	for end := len(n.text) - 1; end < len(b); {
		skip := int(n.skip[pair(b[end-1], b[end])])
		if skip == 0 && bytes.HasSuffix(b[:end+1], n.text) {
			return true
		}
		end += max(skip, 1)
	}
	return false
}

// anyNeedle is found where one of its needles is.
type anyNeedle []*needle

func (needles anyNeedle) in(b []byte) bool {
	for _, n := range needles {
		if n.in(b) {
			return true
		}
	}
	return false
}
