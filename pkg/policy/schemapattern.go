package policy

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Schemas write their patterns for JavaScript, and Postern matches in linear time with RE2. This file
// translates what real schemas use and RE2 lacks: \u escapes, and look-aheads right after a leading ^.

// schemaPattern matches text that all of required match and none of refused.
type schemaPattern struct {
	source            string
	required, refused []*regexp.Regexp
}

func (p *schemaPattern) String() string { return p.source }

func (p *schemaPattern) MatchString(text string) bool {
	matches := func(re *regexp.Regexp) bool { return re.MatchString(text) }
	return all(p.required, matches) && !slices.ContainsFunc(p.refused, matches)
}

// compilePattern fails for a pattern that it cannot match exactly.
func compilePattern(source string) (jsonschema.Regexp, error) {
	p := &schemaPattern{source: source}
	for _, part := range splitLookAheads(withRE2Escapes(source)) {
		re, err := regexp.Compile(part.pattern)
		switch {
		case err != nil:
			return nil, err
		case part.refuses:
			p.refused = append(p.refused, re)
		default:
			p.required = append(p.required, re)
		}
	}
	return p, nil
}

// withRE2Escapes respells \u0041 and \u{41}. It leaves halves of surrogate pairs, which RE2 then refuses.
func withRE2Escapes(source string) string {
	if !strings.Contains(source, `\u`) {
		return source
	}
	escape := regexp.MustCompile(`\\u[dD][89a-fA-F]|\\u[[:xdigit:]]{4}|\\u\{[[:xdigit:]]+\}|\\.`)
	return escape.ReplaceAllStringFunc(source, func(e string) string {
		if len(e) <= len(`\ud8`) && !strings.HasSuffix(e, "}") || e[1] != 'u' {
			return e
		}
		return `\x{` + strings.Trim(e[2:], "{}") + "}"
	})
}

type patternPart struct {
	pattern string
	refuses bool
}

// splitLookAheads turns ^(?=A)(?!B)C into ^A, not ^B, and ^C. Any other pattern stays whole.
func splitLookAheads(source string) (parts []patternPart) {
	rest, anchored := strings.CutPrefix(source, "^")
	for anchored && (strings.HasPrefix(rest, "(?=") || strings.HasPrefix(rest, "(?!")) {
		body := rest[len("(?="):]
		end := indexOutsideGroups(body, ")")
		if end < 0 {
			break
		}
		parts, rest = append(parts, patternPart{"^(?:" + body[:end] + ")", rest[2] == '!'}), body[end+1:]
	}
	if parts == nil || indexOutsideGroups(rest, "|)") >= 0 { // The look-aheads would hold for the first alternative alone.
		return []patternPart{{pattern: source}}
	}
	return append(parts, patternPart{pattern: "^(?:" + rest + ")"})
}

// indexOutsideGroups finds the first of chars that is not escaped, in a class or in a group, or returns -1.
func indexOutsideGroups(pattern, chars string) int {
	for i, depth, inClass := 0, 0, false; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case depth == 0 && strings.IndexByte(chars, c) >= 0:
			return i
		case c == '(':
			depth++
		case c == ')':
			depth--
		}
	}
	return -1
}

// beyondRE2 are the errors of patterns that JavaScript may well accept.
var beyondRE2 = []syntax.ErrorCode{
	syntax.ErrInvalidPerlOp, syntax.ErrInvalidNamedCapture, syntax.ErrInvalidEscape, syntax.ErrInvalidRepeatSize, syntax.ErrInvalidCharRange,
}

// compileAnnouncedPattern puts off the failure for a pattern beyond RE2 until some text has to match
// it. The policy's owner cannot mend a service's schema, and most calls may never touch that field.
func compileAnnouncedPattern(source string) (jsonschema.Regexp, error) {
	re, err := compilePattern(source)
	if cause, ok := errors.AsType[*syntax.Error](err); ok && slices.Contains(beyondRE2, cause.Code) {
		return uncheckablePattern(source), nil
	}
	return re, err
}

// uncheckablePattern ends the check that needs it. Under not or oneOf, neither answer would be safe.
type uncheckablePattern string

func (p uncheckablePattern) String() string          { return string(p) }
func (p uncheckablePattern) MatchString(string) bool { panic(p) }

// catchUncheckable is deferred by a check, whose error it sets.
func catchUncheckable(err *error) {
	switch p := recover().(type) {
	case nil:
	case uncheckablePattern:
		*err = fmt.Errorf("the sidecar cannot check the schema's pattern %s; leave out the field that has it, or tell the service's owner", clipped(string(p), 300))
	default:
		panic(p)
	}
}
