package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/term"
	"github.com/postern/postern/internal/trail"
)

func functions() template.FuncMap {
	return template.FuncMap{
		"t": revealed, "plain": term.Line, "join": strings.Join, "fields": fields, "preview": preview,
		"left": left, "seconds": secondsLeft, "clock": clock, "stamp": stamp, "span": func(seconds uint32) string { return span(int(seconds)) },
		"number": number, "word": word, "cause": cause,
		"state": approval.StateName, "version": version, "changed": trail.Changed, "nearExpiry": nearExpiry, "list": func(items ...any) []any { return items },
	}
}

// revealed is how every untrusted text reaches a page. It spells out and marks what would be
// invisible or would turn text around, and keeps right-to-left script from moving its neighbours.
func revealed(text string) template.HTML {
	var b strings.Builder
	b.WriteString("<bdi>")
	for text = strings.ToValidUTF8(text, "\uFFFD"); text != ""; {
		var shown, hidden string
		shown, text = cutAt(text, invisible)
		hidden, text = cutAt(text, func(r rune) bool { return !invisible(r) })
		if b.WriteString(template.HTMLEscapeString(shown)); hidden != "" {
			b.WriteString("<mark>" + spelling.Replace(term.Line(hidden)) + "</mark>")
		}
	}
	return template.HTML(b.String() + "</bdi>")
}

var spelling = strings.NewReplacer(`\u000a`, "\\n\n", `\u000d`, `\r`, `\u0009`, `\t`)

func invisible(r rune) bool {
	return r < ' ' || r > '~' && term.Line(string(r)) != string(r)
}

func cutAt(text string, found func(rune) bool) (before, rest string) {
	if i := strings.IndexFunc(text, found); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}

func secondsLeft(t *timestamppb.Timestamp) int { return int(time.Until(t.AsTime()).Seconds()) }

func left(t *timestamppb.Timestamp) string {
	if seconds := secondsLeft(t); seconds > 0 {
		return span(seconds) + " left"
	}
	return "expired"
}

// span rounds down. assets/console.js counts down in the same words.
func span(seconds int) string {
	switch {
	case seconds < 120:
		return fmt.Sprint(seconds, " s")
	case seconds < 120*60:
		return fmt.Sprint(seconds/60, " min")
	case seconds < 48*3600:
		return fmt.Sprint(seconds/3600, " h")
	}
	return fmt.Sprint(seconds/86400, " days")
}

func clock(t time.Time) string { return t.UTC().Format("Jan 2 15:04:05") }

func stamp(t *timestamppb.Timestamp) string { return clock(t.AsTime()) + " UTC" }

func number(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// word returns the last word of an enum's name: "open" for CONTRACT_STATE_OPEN.
func word(enum fmt.Stringer) string {
	name := enum.String()
	return strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])
}
