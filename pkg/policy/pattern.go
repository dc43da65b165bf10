package policy

import (
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Matches reports whether a pattern (a tool, or a prefix that ends in *) matches a tool.
func Matches(pattern, tool string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(tool, prefix)
	}
	return pattern == tool
}

// CheckPattern fails unless pattern has the form service/name or is a prefix that ends in *.
func CheckPattern(pattern string) error {
	prefix, isPrefix := strings.CutSuffix(pattern, "*")
	service, name, _ := strings.Cut(prefix, "/")
	switch {
	case strings.Contains(prefix, "*"):
		return errors.New("* may only come once, at the end")
	case pattern != strings.TrimSpace(pattern):
		return errors.New("it starts or ends with white space")
	case !isPrefix && (service == "" || name == ""):
		return errors.New("write service/tool, or a prefix that ends in *, such as service/*")
	}
	return nil
}

func matchesAny(patterns []string, tool string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Matches(pattern, tool) })
}

// includes reports whether every tool that inner matches is matched by outer too.
func includes(outer, inner string) bool {
	prefix, isPrefix := strings.CutSuffix(inner, "*")
	return Matches(outer, prefix) && (!isPrefix || strings.HasSuffix(outer, "*"))
}

func anyIncludes(outer []string, inner string) bool {
	return slices.ContainsFunc(outer, func(pattern string) bool { return includes(pattern, inner) })
}

// narrower returns the pattern that matches just what both a and b match, if any tool does.
func narrower(a, b string) (string, bool) {
	if includes(a, b) {
		return b, true
	}
	return a, includes(b, a)
}

// patternIndex maps patterns to values. A look-up costs the same however many patterns there are.
type patternIndex[T any] struct {
	exact, prefixes map[string]T
	// lengths are those of the prefixes, in ascending order.
	lengths []int
}

func (x *patternIndex[T]) put(pattern string, v T) {
	prefix, isPrefix := strings.CutSuffix(pattern, "*")
	table := &x.exact
	if isPrefix {
		table = &x.prefixes
		if at, found := slices.BinarySearch(x.lengths, len(prefix)); !found {
			x.lengths = slices.Insert(x.lengths, at, len(prefix))
		}
	}
	if *table == nil {
		*table = map[string]T{}
	}
	(*table)[prefix] = v
}

// best returns the value of the most specific pattern that matches tool.
func (x *patternIndex[T]) best(tool string) (v T, found bool) {
	v, found = x.exact[tool]
	for i := len(x.lengths) - 1; !found && i >= 0; i-- {
		if n := x.lengths[i]; n <= len(tool) {
			v, found = x.prefixes[tool[:n]]
		}
	}
	return v, found
}

func (x *patternIndex[T]) has(tool string) bool {
	_, found := x.best(tool)
	return found
}

// including yields the value of each pattern that includes the given one, least specific first.
func (x *patternIndex[T]) including(pattern string) iter.Seq[T] {
	prefix, isPrefix := strings.CutSuffix(pattern, "*")
	return func(yield func(T) bool) {
		for _, n := range x.lengths {
			if n > len(prefix) {
				break
			}
			if v, found := x.prefixes[prefix[:n]]; found && !yield(v) {
				return
			}
		}
		if v, found := x.exact[prefix]; found && !isPrefix {
			yield(v)
		}
	}
}

// covers reports whether one pattern in x includes the given one.
func (x *patternIndex[T]) covers(pattern string) bool {
	for range x.including(pattern) {
		return true
	}
	return false
}

type patternSet = patternIndex[struct{}]

func newPatternSet(patterns []string) (set patternSet) {
	for _, pattern := range patterns {
		set.put(pattern, struct{}{})
	}
	return set
}

// anyOverlap reports whether some tool is matched both by a pattern in a and by one in b.
func anyOverlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return includes(x, y) || includes(y, x) })
	})
}

func (x *patternIndex[T]) patterns() []string {
	patterns := slices.Collect(maps.Keys(x.exact))
	for prefix := range x.prefixes {
		patterns = append(patterns, prefix+"*")
	}
	return sortedSet(patterns)
}

// patternList is a set of patterns that can be searched for overlaps.
type patternList struct {
	index  patternIndex[string]
	sorted []string
}

func newPatternList(patterns []string) patternList {
	l := patternList{sorted: sortedSet(patterns)}
	for _, pattern := range l.sorted {
		l.index.put(pattern, pattern)
	}
	return l
}

// inside returns the patterns of the list that the given one includes.
func (l patternList) inside(pattern string) []string {
	first, _ := slices.BinarySearch(l.sorted, strings.TrimSuffix(pattern, "*"))
	last := first
	for last < len(l.sorted) && includes(pattern, l.sorted[last]) {
		last++
	}
	return l.sorted[first:last]
}

// overlapping returns the patterns of the list that share a tool with the given one.
func (l patternList) overlapping(pattern string) []string {
	return append(slices.Collect(l.index.including(pattern)), l.inside(pattern)...)
}

// within returns patterns that match just the tools which both the list and the given pattern match.
func (l patternList) within(pattern string) []string {
	if l.index.covers(pattern) {
		return []string{pattern}
	}
	return l.inside(pattern)
}

func (l patternList) withinAny(patterns []string) []string {
	return slices.Concat(mapped(patterns, l.within)...)
}
