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
	{"cannot start any token", "a tab, @, ` or % cannot start a value; indent with spaces, or " + quoteIt},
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
	for _, entry := range syntaxAdvice {
		if strings.Contains(err.Error(), entry.complaint) {
			return at.Errorf("%s", entry.advice)
		}
	}
	complaint := regexp.MustCompile(`^yaml: (line \d+: )?`).ReplaceAllString(err.Error(), "")
	return at.Errorf("invalid YAML (%s); check the indentation, or put the whole value in quotes", complaint)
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
