package detect

import "strings"

var (
	tokenChars  = charsOf(alnumChars + "_-")
	dottedChars = charsOf(alnumChars + "_-.")
	base64Chars = charsOf(alnumChars + "_-.+/=~")
	upperChars  = charsOf(digitChars + "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
)

// keyFormat is a family of credentials: a prefix, then at least so many characters of a set.
type keyFormat struct {
	prefixes string // separated by spaces
	chars    *charset
	shortest int
	wordlike bool // prose can start so too, and the rest must look random
}

var keyFormats = []keyFormat{
	{"AKIA ASIA ABIA ACCA", upperChars, 16, false},                      // AWS
	{"LTAI AKID AKLT", alnum, 12, true},                                 // Alibaba, Tencent, Volcengine
	{"AIza GOCSPX-", tokenChars, 28, false},                             // Google
	{"ya29. SG. hvs. pypi-", dottedChars, 24, true},                     // Google, SendGrid, Vault, PyPI
	{"ghp_ gho_ ghu_ ghs_ ghr_ npm_ hf_ gsk_ r8_", alnum, 30, false},    // GitHub, npm, Hugging Face, Groq, Replicate
	{"github_pat_ glpat- glrt- gldt- dckr_pat_", tokenChars, 20, false}, // GitHub, GitLab, Docker
	{"sk- xai- pplx-", tokenChars, 20, true},                            // OpenAI, Anthropic and other model APIs
	{"sk_live_ sk_test_ rk_live_ rk_test_ whsec_", alnum, 16, false},    // Stripe
	{"xoxb- xoxp- xoxa- xoxr- xoxs- xapp-", tokenChars, 16, false},      // Slack
	{"hooks.slack.com/services/", base64Chars, 24, false},
	{"shpat_ shpss_ dop_v1_ dapi lin_api_", alnum, 32, false}, // Shopify, DigitalOcean, Databricks, Linear
	{"AGE-SECRET-KEY-", upperChars, 40, false},
}

type keyPrefix struct {
	text   string
	format *keyFormat
}

// keyPrefixes indexes the formats by first byte. startsSecret is a filter, by pairOf, of the places
// where any secret can start; it lets the scan pass over ordinary words at one look-up a byte.
var keyPrefixes, startsSecret = indexSecrets()

func pairOf(first, second byte) uint16 { return uint16(first) | uint16(second)<<8 }

func indexSecrets() (byFirst *[256][]keyPrefix, starts *[1 << 16]bool) {
	byFirst, starts = new([256][]keyPrefix), new([1 << 16]bool)
	for i := range keyFormats {
		for p := range strings.FieldsSeq(keyFormats[i].prefixes) {
			byFirst[p[0]] = append(byFirst[p[0]], keyPrefix{p, &keyFormats[i]})
			starts[pairOf(p[0], p[1])] = true
		}
	}
	for _, p := range []string{"--", "ey", "Be", "be", "Ba", "是", "为"} {
		starts[pairOf(p[0], p[1])] = true
	}
	for c := range 256 {
		starts[pairOf(':', byte(c))], starts[pairOf('=', byte(c))] = true, true
	}
	return byFirst, starts
}

// secrets reports credentials, known by their form or by their label.
func (s *scan) secrets() {
	if s.isSecretField() {
		s.report(0, len(s.text), secret)
		return
	}
	for i := nextCandidate(s.text, 0); i < len(s.text); i = nextCandidate(s.text, i+1) {
		if start, end := s.secretAt(i); end > start {
			s.report(start, end, secret)
			i = end - 1
		}
	}
}

func nextCandidate(text string, i int) int {
	for starts := startsSecret; i+1 < len(text); i++ {
		if starts[pairOf(text[i], text[i+1])] {
			return i
		}
	}
	return len(text)
}

// secretAt returns the secret that starts at i or is announced there, or an empty range.
func (s *scan) secretAt(i int) (start, end int) {
	switch c, rest := s.text[i], s.text[i:]; {
	case strings.HasPrefix(rest, "://"):
		return s.urlPassword(i + len("://"))
	case c == ':' || c == '=':
		return s.assignedSecret(i, 1)
	case strings.HasPrefix(rest, "是"), strings.HasPrefix(rest, "为"):
		return s.assignedSecret(i, len("是"))
	case c == '-':
		return i, i + privateKeyLength(rest)
	case alnum[at(s.text, i-1)]:
		return 0, 0
	case strings.HasPrefix(rest, "Bearer "), strings.HasPrefix(rest, "bearer "), strings.HasPrefix(rest, "Basic "):
		start = i + strings.IndexByte(rest, ' ') + 1
		return start, start + keyFormat{chars: base64Chars, shortest: 12, wordlike: true}.length(s.text[start:])
	case strings.HasPrefix(rest, "eyJ") && !tokenChars[at(s.text, i-1)]:
		return i, i + jwtLength(rest)
	default:
		return i, i + keyLength(rest)
	}
}

func keyLength(text string) int {
	for _, p := range keyPrefixes[text[0]] {
		if rest, ok := strings.CutPrefix(text, p.text); ok {
			if n := p.format.length(rest); n > 0 {
				return len(p.text) + n
			}
		}
	}
	return 0
}

// sampleLength is how much of a candidate decides whether it is a key. It bounds the cost of a miss.
const sampleLength = 64

// length measures the part of a key after its prefix, or returns 0.
func (f keyFormat) length(text string) int {
	n := f.chars.skip(text[:min(len(text), sampleLength)], 0)
	if n < f.shortest || f.wordlike && !looksRandom(text[:n]) {
		return 0
	}
	return len(strings.TrimRight(text[:f.chars.skip(text, n)], "."))
}

// looksRandom tells generated text from words and names: it often turns from small letters to
// capitals, or between letters and digits.
func looksRandom(text string) bool {
	turns := 0
	for i := 1; i < len(text); i++ {
		a, b := text[i-1], text[i]
		if alnum[a] && alnum[b] && (digits[a] != digits[b] || !isUpper(a) && isUpper(b)) {
			turns++
		}
	}
	return turns >= 3 || longestWord(text) >= 24
}

func longestWord(text string) int {
	longest := 0
	for i := 0; i < len(text); i++ {
		end := alnum.skip(text, i)
		longest, i = max(longest, end-i), end
	}
	return longest
}

// jwtLength measures a JSON Web Token: three or more base64url parts.
func jwtLength(text string) int {
	header := tokenChars.skip(text, 0)
	if header < 10 || at(text, header) != '.' {
		return 0
	}
	if payload := tokenChars.skip(text, header+1); at(text, payload) == '.' {
		return len(strings.TrimRight(text[:dottedChars.skip(text, payload)], "."))
	}
	return 0
}

// privateKeyLength measures a PEM or PGP private key. One that was cut short runs to the end of the text.
func privateKeyLength(text string) int {
	const begin, end, dashes = "-----BEGIN ", "-----END ", "-----"
	if !strings.HasPrefix(text, begin) {
		return 0
	}
	title, _, _ := strings.Cut(text[len(begin):min(len(text), sampleLength)], dashes)
	if !strings.Contains(title, "PRIVATE KEY") {
		return 0
	}
	_, after, _ := strings.Cut(text, end+title+dashes)
	return len(text) - len(after)
}
