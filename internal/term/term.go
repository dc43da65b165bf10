// Package term makes untrusted text safe to show to a person.
package term

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Line spells out control, invisible and direction-changing characters as
// \uXXXX. JSON on one line keeps its meaning, since the escapes are JSON's own.
func Line(s string) string {
	var b strings.Builder
	for _, r := range s {
		if visible(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// Lines is Line for text whose line breaks should stay.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// blankBraille counts as a symbol, but looks like a space.
const blankBraille = '\u2800'

func visible(r rune) bool {
	return unicode.IsPrint(r) && r != blankBraille && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}
