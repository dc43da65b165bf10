package detect

import "strings"

const uuidShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

// insideUUID reports whether f is part of a UUID. About one in a thousand has
// digits that read as a phone number, and a redacted ID names nothing.
func (s *scan) insideUUID(f finding) bool {
	for start := max(0, f.end-len(uuidShape)); start <= min(f.start, len(s.text)-len(uuidShape)); start++ {
		if startsWithUUID(s.text[start:]) {
			return true
		}
	}
	return false
}

func startsWithUUID(text string) bool {
	for i := range len(uuidShape) {
		if hex := strings.IndexByte("0123456789abcdefABCDEF", text[i]) >= 0; uuidShape[i] == 'x' && !hex || uuidShape[i] == '-' && text[i] != '-' {
			return false
		}
	}
	return true
}
