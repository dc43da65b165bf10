package audit

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	gramLen  = 4
	gramBits = 11
)

// needle is text to look for in much JSON. bytes.Contains is slow at that,
// since it stops at each quotation mark. This looks at four bytes in each
// stretch of the text's length, and compares only where the text has those.
type needle struct {
	text   []byte
	places [1 << gramBits]uint64 // by gram: a bit for each offset at which text has it
}

// newNeedle takes at least gramLen bytes, and keeps as many as it has bits for.
func newNeedle(text string) *needle {
	n := &needle{text: []byte(text[:min(len(text), 63+gramLen)])}
	for i := 0; i+gramLen <= len(n.text); i++ {
		n.places[gram(n.text[i:])] |= 1 << i
	}
	return n
}

func gram(b []byte) uint32 { return binary.LittleEndian.Uint32(b) * 0x9e3779b1 >> (32 - gramBits) }

func (n *needle) in(b []byte) bool {
	stride := len(n.text) - gramLen + 1
	for at := stride - 1; at+gramLen <= len(b); at += stride {
		for places := n.places[gram(b[at:])]; places != 0; places &= places - 1 {
			if bytes.HasPrefix(b[at-bits.TrailingZeros64(places):], n.text) {
				return true
			}
		}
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
