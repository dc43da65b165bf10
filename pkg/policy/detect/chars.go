package detect

// charset is a set of bytes.
type charset [256]bool

func charsOf(chars string) *charset {
	var set charset
	for i := range len(chars) {
		set[chars[i]] = true
	}
	return &set
}

const (
	digitChars = "0123456789"
	alnumChars = digitChars + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

var (
	digits    = charsOf(digitChars)
	hexDigits = charsOf(digitChars + "abcdefABCDEF")
	alnum     = charsOf(alnumChars)
)

// skip returns the first position from i on whose byte is not in the set.
func (set *charset) skip(text string, i int) int {
	for i < len(text) && set[text[i]] {
		i++
	}
	return i
}

// seek returns the first position from i on whose byte is in the set, or the text's length.
func (set *charset) seek(text string, i int) int {
	for ; i+4 <= len(text); i += 4 { // most of a text is passed over here
		if four := text[i : i+4]; set[four[0]] || set[four[1]] || set[four[2]] || set[four[3]] {
			break
		}
	}
	for i < len(text) && !set[text[i]] {
		i++
	}
	return i
}

// at returns the byte at i, or zero outside the text.
func at(text string, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

func lower(c byte) byte {
	if isUpper(c) {
		return c + 'a' - 'A'
	}
	return c
}
