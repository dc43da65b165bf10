package policy

import (
	"slices"
	"strings"

	"github.com/postern/postern/pkg/policy/detect"
)

// A shorter value turns up by chance, and a longer one would make the search costly.
const shortestEcho, longestEcho = 6, 256

// echoes are values that only their key gave away, such as a password, each followed by its marker.
// A result often repeats them without the key, in text meant for the model.
type echoes []string

// note keeps a value that was redacted whole, unless detectors would find it anywhere.
func (e *echoes) note(r *detect.Redactor, text, redacted string) {
	if e == nil || redacted == text || len(text) < shortestEcho || len(text) > longestEcho {
		return
	}
	whole := slices.ContainsFunc(detect.Builtins(), func(d detect.Detector) bool { return d.Marker() == redacted })
	if whole && r.Redact(text) != redacted {
		*e = append(*e, text, redacted)
	}
}

// replacer leaves markers alone, even if a value such as "secret" is part of one.
func (e echoes) replacer() *strings.Replacer {
	pairs := []string{detect.Masked, detect.Masked}
	for _, d := range detect.Builtins() {
		pairs = append(pairs, d.Marker(), d.Marker())
	}
	return strings.NewReplacer(append(pairs, e...)...)
}

// output scrubs all parts of out, and then does so again if there are echoes to remove.
func (s scrubber) output(out Output) (Output, error) {
	s.echoes = new(echoes)
	out, err := s.parts(out)
	if err != nil || len(*s.echoes) == 0 {
		return out, err
	}
	return scrubber{redactor: s.redactor, known: s.echoes.replacer()}.parts(out)
}
