package policy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/pkg/policy/detect"
)

// scrubber applies redact and forbid to text, and to every key, string and number of JSON.
type scrubber struct {
	redactor *detect.Redactor // nil if nothing is redacted
	phrases  detect.Phrases
	// echoes, if set, collects values for a second pass, in which known replaces them.
	echoes *echoes
	known  *strings.Replacer
}

// forbiddenError names the phrase as the policy has it.
type forbiddenError struct{ phrase detect.Phrase }

func (e forbiddenError) Error() string {
	return fmt.Sprintf("it contains the forbidden phrase %q", e.phrase)
}

// place is where a value stands.
type place struct {
	field string // the nearest key above
	// embedded counts the strings around the value that themselves hold JSON.
	embedded int
	// block is set while the value is part of a content block's own structure.
	block *contentBlock
}

// maxEmbedded bounds the rereading of JSON within strings. Anything deeper is searched as text.
const maxEmbedded = 4

// text scrubs a string. If that is a JSON object or list, it is still valid JSON afterwards.
func (s scrubber) text(at place, text string) (string, error) {
	if at.embedded < maxEmbedded && startsAsJSON(text) {
		scrubbed, err := s.json(place{field: at.field, embedded: at.embedded + 1}, []byte(text))
		if !errors.Is(err, errNotJSON) {
			return string(scrubbed), err
		}
	}
	return s.prose(at.field, text)
}

func startsAsJSON(text string) bool {
	text = strings.TrimLeft(text, " \t\r\n")
	return text != "" && (text[0] == '{' || text[0] == '[')
}

func (s scrubber) prose(field, text string) (string, error) {
	if phrase, found := s.phrases.Find(text); found {
		return "", forbiddenError{phrase}
	}
	if s.redactor == nil {
		return text, nil
	}
	if s.known != nil {
		text = s.known.Replace(text)
	}
	redacted := s.redactor.RedactField(field, text)
	s.echoes.note(s.redactor, text, redacted)
	return redacted, nil
}

func (s scrubber) parts(out Output) (_ Output, err error) {
	if len(out.Structured) > 0 {
		out.Structured, err = s.json(place{}, out.Structured)
	}
	out.Content = slices.Clone(out.Content)
	for i := 0; i < len(out.Content) && err == nil; i++ {
		out.Content[i], err = s.block(out.Content[i])
	}
	return out, err
}

func (s scrubber) json(at place, source []byte) ([]byte, error) {
	return editJSON(source, func(e *jsonEditor) error { return s.value(e, at) })
}

func (s scrubber) value(e *jsonEditor, at place) error {
	switch e.PeekKind() {
	case '{':
		return s.object(e, at)
	case '[':
		return e.each(func() error { return s.value(e, at) })
	}
	value, err := e.next()
	if err != nil {
		return err
	}
	var text, scrubbed string
	switch value.Kind() {
	case '"':
		text = unquoted(value)
		scrubbed, err = s.stringAt(at, text)
	case '0':
		text = withoutExponent(string(value))
		scrubbed, err = s.prose(at.field, text)
	}
	if err == nil && scrubbed != text {
		e.replace(value, scrubbed)
	}
	return err
}

// withoutExponent spells 1.3800138e10 as the phone number that it is.
func withoutExponent(number string) string {
	if strings.ContainsAny(number, "eE") {
		if f, err := strconv.ParseFloat(number, 64); err == nil && 1 <= f && f < 1e21 {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	}
	return number
}

func (s scrubber) object(e *jsonEditor, at place) error {
	var renamed keyCounts
	return e.each(func() error {
		raw, err := e.next()
		if err != nil {
			return err
		}
		key := unquoted(raw)
		inner := at.under(key)
		if inner.block != nil {
			return s.value(e, inner)
		}
		if inner.field, err = s.prose("", key); err != nil {
			return err
		}
		if inner.field != key {
			e.replace(raw, renamed.distinct(inner.field))
		}
		return s.value(e, inner)
	})
}

// keyCounts keeps apart the keys of an object that redaction has made equal.
type keyCounts map[string]int

func (counts *keyCounts) distinct(key string) string {
	if *counts == nil {
		*counts = keyCounts{}
	}
	(*counts)[key]++
	if n := (*counts)[key]; n > 1 {
		return key + "#" + strconv.Itoa(n)
	}
	return key
}
