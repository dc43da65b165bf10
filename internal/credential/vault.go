package credential

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxRotating is how many of the credentials that come and go are remembered.
const maxRotating = 2 * maxUsers

// A spelling of at least minIndexed bytes covers one whole word at a multiple of
// the word size, wherever it stands in a text. So a search looks up one word in
// eight bytes, and costs the same however many users' tokens are known.
const (
	word       = 8
	minIndexed = 2*word - 1
)

// vault remembers the credentials that were sent, and finds them in text.
type vault struct {
	mu       sync.RWMutex
	rotating *simplelru.LRU[string, []*spelling]
	short    []*spelling
	anchors  map[uint64][]anchor
}

type spelling struct{ text []byte }

// anchor is a word of a spelling, at that offset.
type anchor struct {
	*spelling
	offset int
}

func newVault() *vault {
	v := &vault{anchors: map[uint64][]anchor{}}
	v.rotating, _ = simplelru.NewLRU(maxRotating, v.forget) // fails only for a size below one
	return v
}

// keep remembers a secret for good.
func (v *vault) keep(secret string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.index(secret)
}

// use remembers a secret until maxRotating others have been used since.
func (v *vault) use(secret string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, known := v.rotating.Get(secret); !known {
		v.rotating.Add(secret, v.index(secret))
	}
}

func (v *vault) index(secret string) (added []*spelling) {
	for _, text := range spellings(secret) {
		s := &spelling{[]byte(text)}
		if added = append(added, s); len(text) < minIndexed {
			v.short = append(v.short, s)
		}
		for key, offset := range s.words {
			v.anchors[key] = append(v.anchors[key], anchor{s, offset})
		}
	}
	return added
}

func (v *vault) forget(_ string, gone []*spelling) {
	for _, s := range gone {
		v.short = slices.DeleteFunc(v.short, func(other *spelling) bool { return other == s })
		for key := range s.words {
			if v.anchors[key] = slices.DeleteFunc(v.anchors[key], func(a anchor) bool { return a.spelling == s }); len(v.anchors[key]) == 0 {
				delete(v.anchors, key)
			}
		}
	}
}

// words yields a word for each alignment. They come from the end, where tokens differ.
func (s *spelling) words(yield func(key uint64, offset int) bool) {
	for offset := len(s.text) - minIndexed; offset >= 0 && offset+word <= len(s.text); offset++ {
		if !yield(binary.LittleEndian.Uint64(s.text[offset:]), offset) {
			return
		}
	}
}

// spellings returns the ways in which a server may echo a secret: as it is,
// escaped for JSON or a URL, and in base64 at each of the three alignments. In
// base64 only the end of a long secret is sought, without which it is useless.
func spellings(secret string) []string {
	if secret == "" {
		return nil
	}
	quoted, _ := jsontext.AppendQuote(nil, secret) // invalid UTF-8 is replaced, as a server would
	escaped := string(quoted[1 : len(quoted)-1])
	all := []string{secret, escaped, strings.ReplaceAll(escaped, "/", `\/`), url.QueryEscape(secret), url.PathEscape(secret)}
	const soughtInBase64 = 64
	for skip, end := 0, secret[max(0, len(secret)-soughtInBase64):]; skip < 3 && len(end) >= word; skip++ {
		groups := []byte(end[skip : skip+(len(end)-skip)/3*3])
		all = append(all, base64.StdEncoding.EncodeToString(groups), base64.URLEncoding.EncodeToString(groups))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// span is the place of a secret in a text.
type span struct{ start, end int }

// find returns where secrets stand in text, in order, with overlaps joined.
func (v *vault) find(text []byte) []span {
	v.mu.RLock()
	found := append(v.findShort(text), v.findIndexed(text)...)
	v.mu.RUnlock()
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	joined := found[:0]
	for _, s := range found {
		if n := len(joined); n > 0 && s.start < joined[n-1].end {
			joined[n-1].end = max(joined[n-1].end, s.end)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

func (v *vault) findShort(text []byte) (found []span) {
	for _, s := range v.short {
		for at := 0; ; {
			i := bytes.Index(text[at:], s.text)
			if i < 0 {
				break
			}
			found = append(found, span{at + i, at + i + len(s.text)})
			at += i + len(s.text)
		}
	}
	return found
}

func (v *vault) findIndexed(text []byte) (found []span) {
	for at := 0; at+word <= len(text) && len(v.anchors) > 0; at += word {
		for _, a := range v.anchors[binary.LittleEndian.Uint64(text[at:])] {
			if start := at - a.offset; start >= 0 && bytes.HasPrefix(text[start:], a.text) {
				found = append(found, span{start, start + len(a.text)})
			}
		}
	}
	return found
}
