package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	maxListed    = 24  // the most candidates that a hint spells out
	maxSuggested = 256 // longer words are not typing mistakes, and are slow to compare
)

// Suggest returns the candidate that word is most likely a misspelling of, or "" if none is close.
// The answer does not depend on the order of the candidates.
func Suggest(word string, candidates []string) string {
	if len(word) > maxSuggested {
		return ""
	}
	word = strings.ToLower(word)
	best, least := "", min(max(len(word)/3, 2), len(word)/2, 4)
	for _, candidate := range candidates {
		if gap := len(candidate) - len(word); gap > least || -gap > least {
			continue
		}
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if distance < least || distance == least && (best == "" || candidate < best) {
			best, least = candidate, distance
		}
	}
	return best
}

// Hint returns the remedy for a word that is not among the candidates:
// `did you mean "x"?`, or else `use one of a, b, c`.
func Hint(word string, candidates []string) string {
	if match := Suggest(word, candidates); match != "" {
		return fmt.Sprintf("did you mean %q?", match)
	}
	if len(candidates) == 0 || len(candidates) > maxListed {
		return "define it, or remove it"
	}
	return "use one of " + strings.Join(slices.Sorted(slices.Values(candidates)), ", ")
}
