package policy

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxScopedValue bounds a scoped value, in bytes. It is the longest path that Linux accepts.
const maxScopedValue = 4096

// Dimension says how the values of one kind of data scope compare.
type Dimension struct {
	Name string
	// IsPath is set if a value also stands for everything below it.
	IsPath bool
	// Exclusive is set if writes to overlapping values must not run together.
	Exclusive bool
	// except holds the folded globs that nobody gets.
	except []string
}

// Clean returns the form of one value in which it is compared, or says why it is no valid value.
func (d Dimension) Clean(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("it is empty")
	case len(text) > maxScopedValue:
		return "", fmt.Errorf("it is longer than %d bytes", maxScopedValue)
	}
	if d.IsPath {
		if strings.ContainsAny(text, "\\\x00") || climbs(text) {
			return "", errors.New("a path must not have a .. segment, a backslash or a NUL")
		}
		if text = path.Clean(text); text[0] == '~' {
			return "", errors.New("a path must not start with ~")
		}
	}
	if text == Everything {
		return "", errors.New("* is not a value")
	}
	return text, nil
}

func climbs(text string) bool {
	for segment := range strings.SplitSeq(text, "/") {
		if strings.TrimRight(segment, " ") == ".." {
			return true
		}
	}
	return false
}

// Overlap reports whether two values, either of which may be Everything, share any data.
// An invalid value overlaps nothing.
func (d Dimension) Overlap(a, b string) bool {
	return len(d.intersect(d.set([]string{a}), d.set([]string{b}))) > 0
}

// valueSet is a sorted list of clean values, or just Everything.
type valueSet = []string

var everything = valueSet{Everything}

func isEverything(s valueSet) bool { return len(s) == 1 && s[0] == Everything }

// set returns the valid ones among values. It may return values itself.
func (d Dimension) set(values []string) valueSet {
	if slices.Contains(values, Everything) {
		return everything
	}
	if slices.IsSorted(values) && all(values, d.isClean) {
		return values
	}
	set := make(valueSet, 0, len(values))
	for _, text := range values {
		if clean, err := d.Clean(text); err == nil {
			set = append(set, clean)
		}
	}
	return sortedSet(set)
}

func (d Dimension) isClean(text string) bool {
	clean, err := d.Clean(text)
	return err == nil && clean == text
}

// contains reports whether a clean value is in s or, for a path, below a value in s.
func (d Dimension) contains(s valueSet, text string) bool {
	if isEverything(s) {
		return true
	}
	for more := true; more; text, more = parentPath(text) {
		if _, found := slices.BinarySearch(s, text); found || !d.IsPath {
			return found
		}
	}
	return false
}

// parentPath returns the directory of a clean path. Relative paths end at ".", absolute ones at "/",
// and Windows ones at their drive.
func parentPath(text string) (string, bool) {
	switch slash := strings.LastIndexByte(text, '/'); {
	case text == "/" || text == ".":
		return "", false
	case slash < 0:
		return ".", len(text) < 2 || text[1] != ':'
	default:
		return text[:max(slash, 1)], true
	}
}

func (d Dimension) intersect(a, b valueSet) valueSet {
	if isEverything(a) {
		return b
	}
	if isEverything(b) {
		return a
	}
	return sortedSet(d.appendWithin(d.appendWithin(nil, a, b), b, a))
}

func (d Dimension) appendWithin(out, values, s valueSet) valueSet {
	for _, text := range values {
		if d.contains(s, text) {
			out = append(out, text)
		}
	}
	return out
}

// excepts reports whether a clean value is one that nobody gets.
func (d Dimension) excepts(text string) bool {
	if len(d.except) == 0 {
		return false
	}
	text = folded(text)
	return d.exceptsFolded(text) || d.IsPath && hasWindowsAlias(text) && d.exceptsFolded(asOnWindows(text))
}

func (d Dimension) exceptsFolded(text string) bool {
	return slices.ContainsFunc(d.except, func(glob string) bool { return doublestar.MatchUnvalidated(glob, text) })
}

func hasWindowsAlias(text string) bool {
	return strings.ContainsAny(text, " :") || strings.Contains(text, "./") || strings.HasSuffix(text, ".")
}

// asOnWindows returns the file that Windows opens for a clean path: each segment loses the name
// of a stream (.env::$DATA) and its trailing spaces and dots.
func asOnWindows(text string) string {
	segments := strings.Split(text, "/")
	for i, segment := range segments {
		if isDrive := i == 0 && len(segment) == 2; !isDrive {
			segment, _, _ = strings.Cut(segment, ":")
		}
		if segments[i] = strings.TrimRight(segment, " ."); segments[i] == "" && segment != "" {
			segments[i] = "."
		}
	}
	return path.Clean(strings.Join(segments, "/"))
}

var errOutside = errors.New("it is outside your scope")

// admit returns the clean form of a JSON value if it lies in s, and else says why it does not.
func (d Dimension) admit(s valueSet, v *value) (string, error) {
	if v.kind != stringKind && (v.kind != numberKind || !isDigits(v.text)) {
		return "", errors.New("it must be a string, or an integer in plain digits")
	}
	text, err := d.Clean(v.text)
	if err == nil && (!d.contains(s, text) || d.excepts(text)) {
		err = errOutside
	}
	return text, err
}
