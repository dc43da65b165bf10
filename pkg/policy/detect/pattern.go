package detect

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

type pattern struct {
	expr    *regexp.Regexp
	literal string // in every match; text without it is not searched
}

// Pattern makes a detector from a regular expression in RE2 syntax. The name is up to 32 letters,
// digits, "_" and "-", and not that of a built-in detector.
func Pattern(name, expr string) (Detector, error) {
	if name == "" || len(name) > 32 || tokenChars.skip(name, 0) < len(name) {
		return Detector{}, fmt.Errorf("the name %q is not 1 to 32 letters, digits, _ and -", name)
	}
	if _, taken := Builtin(name); taken {
		return Detector{}, fmt.Errorf("%q is a built-in detector; choose another name", name)
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return Detector{}, err
	}
	compiled, err := regexp.Compile(expr)
	if err != nil {
		return Detector{}, err
	}
	if compiled.MatchString("") {
		return Detector{}, errors.New("the pattern matches empty text; make it require at least one character")
	}
	return Detector{name: name, pattern: &pattern{compiled, requiredLiteral(tree)}}, nil
}

// requiredLiteral returns the longest literal that it can prove to be in every match.
func requiredLiteral(tree *syntax.Regexp) string {
	longest := ""
	switch tree.Op {
	case syntax.OpLiteral:
		if tree.Flags&syntax.FoldCase == 0 {
			return string(tree.Rune)
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, part := range tree.Sub {
			if literal := requiredLiteral(part); len(literal) > len(longest) {
				longest = literal
			}
		}
	}
	return longest
}

func (p *pattern) findAll(text string) [][]int {
	if !strings.Contains(text, p.literal) {
		return nil
	}
	return slices.DeleteFunc(p.expr.FindAllStringIndex(text, -1), func(m []int) bool { return m[0] == m[1] })
}
