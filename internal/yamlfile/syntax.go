package yamlfile

import (
	"bytes"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"
)

const quoteIt = "put the value in quotes"

// syntaxAdvice rewords the parser's complaints. The first entry that matches is used.
var syntaxAdvice = []struct{ complaint, advice string }{
	{"UTF-8", "this is not UTF-8 text; save the file as UTF-8"},
	{"invalid Unicode character", "this is not UTF-8 text; save the file as UTF-8"},
	{"control characters", "there is a control character here; remove it, and save the file as UTF-8"},
	{"tab character", "a tab is used to indent; use spaces"},
	{"cannot start any token", "a value cannot start with a tab, @, ` or %; " + quoteIt},
	{"mapping values are not allowed", `": " is not allowed here; line this key up with its neighbours, or ` + quoteIt},
	{"expected ',' or ']'", "a list lacks a comma or its closing ]; add it, or quote a value that has any of ?[]{} in it"},
	{"expected ',' or '}'", "a mapping lacks a comma or its closing }; add it, or quote a value that has any of ?[]{} in it"},
	{"unexpected end of stream", "a quote is never closed; close it"},
	{"unknown escape", `a backslash in double quotes starts an escape; use single quotes, or write \\`},
	{"expected hexdecimal", `a backslash in double quotes starts an escape; use single quotes, or write \\`},
	{"alphabetic or numeric", "a value that starts with *, & or ! means something else in YAML; " + quoteIt},
	{"unknown anchor", "a value that starts with * names an anchor, and there is no such anchor above; define it, or " + quoteIt},
	{"expected ':'", `a key lacks its ": "; write key: value, with a space after the colon`},
	{"exceeded max depth", tooDeep},
}

func syntaxError(file string, text []byte, err error) error {
	at := Pos{file, faultyLine(text, err)}
	if err := typingError(at, text); err != nil {
		return err
	}
	for _, entry := range syntaxAdvice {
		if strings.Contains(err.Error(), entry.complaint) {
			return at.Errorf("%s", entry.advice)
		}
	}
	complaint := regexp.MustCompile(`^yaml: (line \d+: )?`).ReplaceAllString(err.Error(), "")
	return at.Errorf("invalid YAML (%s); check the indentation, or put the whole value in quotes", complaint)
}

// typingError looks for what pasting and input methods leave on the faulty line, or on the one
// above, whose fault the parser may notice only here.
func typingError(at Pos, text []byte) error {
	lines := strings.SplitN(string(text), "\n", at.Line+1)
	for number := at.Line; number > 0; number-- {
		line := lines[number-1]
		content, here := strings.TrimLeft(line, " "), Pos{at.File, number}
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == "" || trimmed[0] == '#':
			continue
		case strings.HasPrefix(content, "```"):
			return here.Errorf("this is a Markdown code fence; remove both ``` lines")
		case strings.HasPrefix(content, "\t"):
			return here.Errorf("a tab is used to indent; use spaces")
		case hasFalseSpace(content):
			return here.Errorf(falseSpace)
		case strings.Contains(content, "：") && !strings.Contains(content, ":"):
			return here.Errorf("the colon is a full-width one; write key: value with an ASCII colon and a space")
		case number < at.Line:
			return nil
		}
	}
	return nil
}

const falseSpace = "there is a no-break or full-width space where YAML needs a plain one; type the spaces again"

// hasFalseSpace reports whether what only looks like a space starts text, or follows its first colon.
func hasFalseSpace(text string) bool {
	_, value, _ := strings.Cut(text, ":")
	isFalse := func(s string) bool { return strings.HasPrefix(s, "\u00a0") || strings.HasPrefix(s, "\u3000") }
	return isFalse(strings.TrimPrefix(text, "-")) || isFalse(value)
}

// faultyLine returns the first line at which the text fails with err. The parser's own line is
// often missing, or is the start of the enclosing block, which may be thousands of lines above.
func faultyLine(text []byte, err error) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, again := documents(text[:ends[i]])
		return again != nil && (again.Error() == err.Error() || !utf8.Valid(text[:ends[i]]))
	})
}
