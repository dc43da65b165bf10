package detect

import (
	"bytes"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Phrase is a forbidden phrase. It matches anywhere in a text, whatever the case, width and amount
// of white space, and through invisible characters and escapes.
type Phrase struct {
	text  string
	words [][]byte
}

// NewPhrase fails if text has nothing visible in it.
func NewPhrase(text string) (Phrase, error) {
	words := bytes.Fields(appendFolded(nil, text))
	if len(words) == 0 {
		return Phrase{}, errors.New("the phrase is blank, so it would forbid every result")
	}
	return Phrase{text, words}, nil
}

// String returns the phrase as it was written.
func (p Phrase) String() string { return p.text }

// Phrases is a set of forbidden phrases.
type Phrases []Phrase

// Find returns the first of the phrases that text contains.
func (ps Phrases) Find(text string) (Phrase, bool) {
	if len(ps) == 0 {
		return Phrase{}, false
	}
	if p, ok := ps.find(text); ok || !strings.ContainsAny(text, `\%`) {
		return p, ok
	}
	return ps.find(plain(text))
}

func (ps Phrases) find(text string) (Phrase, bool) {
	var small [256]byte
	folded := small[:0]
	if len(text) > len(small) {
		folded = make([]byte, 0, len(text)+len(text)/8)
	}
	folded = appendFolded(folded, text)
	for _, p := range ps {
		if p.in(folded) {
			return p, true
		}
	}
	return Phrase{}, false
}

func (p Phrase) in(folded []byte) bool {
	for {
		i := bytes.Index(folded, p.words[0])
		if i < 0 {
			return false
		}
		if p.starts(folded[i:]) {
			return true
		}
		folded = folded[i+1:]
	}
}

// starts lets the spaces between words be missing, since an invisible character may have stood there.
func (p Phrase) starts(folded []byte) bool {
	for _, word := range p.words {
		rest, ok := bytes.CutPrefix(bytes.TrimPrefix(folded, []byte(" ")), word)
		if !ok {
			return false
		}
		folded = rest
	}
	return true
}

// appendFolded appends text in lower case and compatibility decomposition. White space becomes one
// space between ASCII letters and digits, where it parts words, and nothing elsewhere.
func appendFolded(out []byte, text string) []byte {
	for i := 0; i < len(text); {
		c := text[i]
		if alnum[c] {
			out, i = append(out, lower(c)), i+1
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case r < utf8.RuneSelf:
			out = appendByte(out, c)
		case r == '，':
			out = appendByte(out, ',')
		case '一' <= r && r <= '鿿', r == '。':
			out = append(trimSpace(out), c, text[i+1], text[i+2])
		default:
			out = appendFoldedRune(out, r, text[i:i+size])
		}
		i += size
	}
	return out
}

func appendFoldedRune(out []byte, r rune, written string) []byte {
	switch r = plainRune(r); {
	case r == skipped:
		return out
	case r < utf8.RuneSelf:
		return appendByte(out, byte(r))
	case unicode.IsSpace(r):
		return appendByte(out, ' ')
	case r == '‘' || r == '’':
		return appendByte(out, '\'')
	}
	parts := norm.NFKD.PropertiesString(written).Decomposition()
	if parts == nil {
		return appendLower(out, r)
	}
	for _, part := range string(parts) {
		out = appendLower(out, part)
	}
	return out
}

// appendLower goes by way of upper case, which joins forms such as σ and ς.
func appendLower(out []byte, r rune) []byte {
	switch r = unicode.ToLower(unicode.ToUpper(r)); {
	case r < utf8.RuneSelf:
		return appendByte(out, byte(r))
	case r == 'ß':
		return append(out, "ss"...)
	}
	return utf8.AppendRune(trimSpace(out), r)
}

func appendByte(out []byte, c byte) []byte {
	switch {
	case alnum[c]:
		return append(out, lower(c))
	case c > ' ':
		return append(trimSpace(out), c)
	case unicode.IsSpace(rune(c)) && len(out) > 0 && alnum[out[len(out)-1]]:
		return append(out, ' ')
	}
	return out
}

func trimSpace(out []byte) []byte {
	if last := len(out) - 1; last >= 0 && out[last] == ' ' {
		return out[:last]
	}
	return out
}
