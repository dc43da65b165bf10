package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// clipped returns at most limit bytes of s, ending on a whole character and marking any cut.
func clipped(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit] + "…"
}

// quoted makes text from a peer fit for a message.
func quoted(s string) string { return strconv.Quote(clipped(s, 120)) }

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// folded is equal for strings that a decoder or file system that ignores case may take as equal.
func folded(s string) string {
	if isASCII(s) {
		return strings.ToLower(s)
	}
	// Changing case twice also joins the Turkish dotted and dotless i, which folding keeps apart.
	return norm.NFC.String(cases.Fold().String(strings.ToLower(strings.ToUpper(s))))
}

// digest returns the SHA-256 of data as "sha256:" and hex.
func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// sortedSet sorts values in place and removes repeats.
func sortedSet(values []string) []string {
	slices.Sort(values)
	return slices.Compact(values)
}

// sharesAny reports whether two short lists have an element in common.
func sharesAny(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}
