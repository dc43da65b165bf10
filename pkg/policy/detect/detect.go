// Package detect finds personal data, credentials and forbidden phrases in text.
//
// Detectors read text as a person would: full-width and other Unicode digits count as ASCII ones,
// invisible characters are skipped, and JSON and URL escapes stand for their characters. They catch
// what an honest server lets slip; a server that sets out to encode a value can always get it past.
// The built-in detectors take time linear in the text. Everything is safe for concurrent use.
package detect

import (
	"cmp"
	"slices"
	"strings"
)

// Masked stands for a value that was removed because of where it was, not what it was.
const Masked = "[REDACTED]"

const markerPrefix = "[REDACTED:"

// Detector finds one kind of value. It comes from Builtin or Pattern.
type Detector struct {
	name    string
	kind    kind
	pattern *pattern
}

type kind uint8

const (
	phone kind = 1 << iota
	email
	idCard
	bankCard
	secret
)

var builtins = []Detector{
	{name: "phone", kind: phone},
	{name: "email", kind: email},
	{name: "id_card", kind: idCard},
	{name: "bank_card", kind: bankCard},
	{name: "secret", kind: secret},
}

// Builtins returns every built-in detector.
func Builtins() []Detector { return slices.Clone(builtins) }

// Builtin returns the built-in detector of that name.
func Builtin(name string) (Detector, bool) {
	for _, d := range builtins {
		if d.name == name {
			return d, true
		}
	}
	return Detector{}, false
}

// Name is what the detector's marker shows.
func (d Detector) Name() string { return d.name }

// Marker is what stands in for a finding.
func (d Detector) Marker() string { return markerPrefix + d.name + "]" }

// Redactor replaces what its detectors find by "[REDACTED:name]".
type Redactor struct {
	kinds    kind
	patterns []Detector
	markers  []string
}

// NewRedactor combines detectors. Their order and repeats make no difference.
func NewRedactor(detectors ...Detector) *Redactor {
	r := &Redactor{markers: []string{Masked}}
	for _, d := range detectors {
		r.kinds |= d.kind
		r.markers = append(r.markers, d.Marker())
		if d.pattern != nil {
			r.patterns = append(r.patterns, d)
		}
	}
	return r
}

// Redact returns text with every finding replaced and every other byte unchanged. Findings that
// overlap become one marker. Redacting the result again changes nothing.
func (r *Redactor) Redact(text string) string { return r.RedactField("", text) }

// maxRounds bounds the work on text in which each replacement uncovers a further finding.
const maxRounds = 4

// RedactField is Redact for the value of a named field. The name counts as a label written before
// the value, so that "5550123" is a phone number under "mobile" and "hunter2" a secret under "password".
func (r *Redactor) RedactField(name, text string) string {
	for round := 1; ; round++ {
		found := r.find(name, text)
		if len(found) == 0 {
			return text
		}
		if round == maxRounds {
			return markerPrefix + found[0].name + "]"
		}
		if text = replace(text, found); r.settled(name, text, len(found)) {
			return text
		}
	}
}

// reach is more than any built-in detector looks at to either side of a finding.
const reach = 128

// settled spares a long text with few markers a second search: only next to a marker can a
// replacement have uncovered something. A pattern has no such bound.
func (r *Redactor) settled(field, text string, markers int) bool {
	if len(r.patterns) > 0 || 4*reach*markers > len(text) {
		return false
	}
	for i := 0; ; i += len(markerPrefix) {
		next := strings.Index(text[i:], markerPrefix)
		if next < 0 {
			return true
		}
		i += next
		if len(r.find(field, text[max(0, i-reach):min(len(text), i+reach)])) > 0 {
			return false
		}
	}
}

// finding is the bytes [start, end) of a text, and the name of the detector that found them.
type finding struct {
	start, end int
	name       string
}

// scan is one search of a plain text.
type scan struct {
	field, text string
	kinds       kind
	found       []finding
}

func (s *scan) report(start, end int, k kind) {
	i := slices.IndexFunc(builtins, func(d Detector) bool { return d.kind == k })
	s.found = append(s.found, finding{start, end, builtins[i].name})
}

// find returns ordered findings that do not overlap.
func (r *Redactor) find(field, text string) []finding {
	s := scan{field: field, text: plain(text), kinds: r.kinds}
	if r.kinds&(phone|idCard|bankCard) != 0 {
		s.numbers()
		s.found = slices.DeleteFunc(s.found, s.insideUUID)
	}
	if r.kinds&email != 0 {
		s.emails()
	}
	if r.kinds&secret != 0 {
		s.secrets()
	}
	found := merge(r.appendPatterns(s.found, s.text))
	if len(s.text) != len(text) {
		locate(found, text)
		found = merge(r.appendPatterns(found, text)) // a pattern may itself name full-width characters
	}
	return slices.DeleteFunc(found, func(f finding) bool { return r.insideMarker(text, f) })
}

func (r *Redactor) appendPatterns(found []finding, text string) []finding {
	for _, d := range r.patterns {
		for _, m := range d.pattern.findAll(text) {
			found = append(found, finding{m[0], m[1], d.name})
		}
	}
	return found
}

// insideMarker reports whether f is only part of a marker that this redactor writes.
func (r *Redactor) insideMarker(text string, f finding) bool {
	return slices.ContainsFunc(r.markers, func(marker string) bool {
		from, to := max(0, f.end-len(marker)), min(len(text), f.start+len(marker))
		return from < to && strings.Contains(text[from:to], marker)
	})
}

// merge sorts findings and joins those that overlap, under the name of the first and longest.
func merge(found []finding) []finding {
	if len(found) < 2 {
		return found
	}
	slices.SortFunc(found, func(a, b finding) int {
		return cmp.Or(a.start-b.start, b.end-a.end, strings.Compare(b.name, a.name))
	})
	merged := found[:1]
	for _, f := range found[1:] {
		if last := &merged[len(merged)-1]; f.start < last.end {
			last.end = max(last.end, f.end)
		} else {
			merged = append(merged, f)
		}
	}
	return merged
}

func replace(text string, found []finding) string {
	var out strings.Builder
	out.Grow(len(text) + 8*len(found))
	done := 0
	for _, f := range found {
		out.WriteString(text[done:f.start])
		out.WriteString(markerPrefix)
		out.WriteString(f.name)
		out.WriteByte(']')
		done = f.end
	}
	out.WriteString(text[done:])
	return out.String()
}
