package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxDepth  = 128
	maxValues = 1 << 20
	// indexedMembers is the size from which an object is searched by map instead of by scan.
	indexedMembers = 24
)

var (
	errTooDeep  = fmt.Errorf("nested more than %d deep", maxDepth)
	errTooMany  = fmt.Errorf("more than %d values", maxValues)
	errNotWhole = errors.New("expected exactly one complete JSON value")
)

// parseJSON parses exactly one JSON value. It refuses repeated keys, invalid UTF-8, and input past
// the limits on nesting, values and numbers. The result does not refer to data.
func parseJSON(data []byte) (*value, error) {
	if !jsontext.Value(data).IsValid() {
		return nil, syntaxError(data)
	}
	b := builders.Get().(*builder)
	defer b.release()
	b.text = string(data)
	b.chunk = chunkFor(b.text)
	return b.value(0)
}

// chunkFor returns how many values to allocate at a time: for a short text, at least as many as it has.
func chunkFor(text string) int {
	const most = 128
	if len(text) > 32*most {
		return most
	}
	return min(strings.Count(text, ",")+strings.Count(text, "{")+strings.Count(text, "[")+1, most)
}

// syntaxError says why data is not valid JSON.
func syntaxError(data []byte) error {
	_, err := jsontext.NewDecoder(bytes.NewBuffer(data)).ReadValue()
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok || errors.Is(err, io.ErrUnexpectedEOF):
		return errNotWhole
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the key %s is repeated", quoted(syntax.JSONPointer.LastToken()))
	default:
		return fmt.Errorf("at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
}

// builder makes values from text that is known to be valid JSON. Strings without escapes are slices
// of the text, and values are allocated in chunks.
type builder struct {
	text   string
	pos    int
	made   int
	chunk  int
	values []value
	links  []*value
	// open holds the items read so far of every container that is not closed yet.
	open []*value
}

var builders = sync.Pool{New: func() any { return new(builder) }}

func (b *builder) release() {
	open := b.open[:0]
	if cap(open) > 1024 {
		open = nil
	}
	clear(open[:cap(open)])
	*b = builder{open: open}
	builders.Put(b)
}

// peek returns the first byte of the next token.
func (b *builder) peek() byte {
	for {
		if c := b.text[b.pos]; c > ' ' && c != ',' && c != ':' {
			return c
		}
		b.pos++
	}
}

func (b *builder) value(depth int) (*value, error) {
	if b.made++; b.made > maxValues {
		return nil, errTooMany
	}
	if len(b.values) == 0 {
		b.values = make([]value, b.chunk)
	}
	v := &b.values[0]
	b.values = b.values[1:]
	switch b.peek() {
	case '{':
		v.kind = objectKind
		return v, b.fill(v, '}', depth+1)
	case '[':
		v.kind = listKind
		return v, b.fill(v, ']', depth+1)
	case '"':
		v.kind, v.text = stringKind, b.string()
	case 't', 'f':
		v.kind, v.text = boolKind, b.word()
	case 'n':
		b.word()
	default:
		v.kind, v.text = numberKind, b.word()
		return v, checkNumber(v.text)
	}
	return v, nil
}

func (b *builder) fill(v *value, closer byte, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	first := len(b.open)
	for b.pos++; b.peek() != closer; {
		var key string
		if v.kind == objectKind {
			key = b.string()
		}
		item, err := b.value(depth)
		if err != nil {
			return err
		}
		item.key = key
		b.open = append(b.open, item)
	}
	b.pos++
	b.close(v, first)
	return nil
}

// close moves the open items from first onwards into v.
func (b *builder) close(v *value, first int) {
	n := len(b.open) - first
	if len(b.links) < n {
		b.links = make([]*value, max(n, b.chunk))
	}
	v.items, b.links = b.links[:n:n], b.links[n:]
	copy(v.items, b.open[first:])
	b.open = b.open[:first]
	if v.kind == objectKind && n >= indexedMembers {
		v.index = newMemberIndex(v)
	}
}

func (b *builder) string() string {
	start := b.pos
	for b.pos++; ; {
		b.pos += strings.IndexByte(b.text[b.pos:], '"') + 1
		if !endsInEscape(b.text[start : b.pos-1]) {
			break
		}
	}
	literal := b.text[start:b.pos]
	if strings.IndexByte(literal, '\\') < 0 {
		return literal[1 : len(literal)-1]
	}
	unquoted, _ := jsontext.AppendUnquote(make([]byte, 0, len(literal)), literal) // The text is valid.
	return string(unquoted)
}

// endsInEscape reports whether s, which starts with a quote, ends in an odd number of backslashes.
func endsInEscape(s string) bool {
	n := 0
	for s[len(s)-1-n] == '\\' {
		n++
	}
	return n%2 == 1
}

// word reads a number, boolean or null.
func (b *builder) word() string {
	start := b.pos
	for ; b.pos < len(b.text); b.pos++ {
		if c := b.text[b.pos]; c <= ' ' || c == ',' || c == '}' || c == ']' {
			break
		}
	}
	return b.text[start:b.pos]
}
