package mcpwire

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/postern/postern/internal/call"
)

func TestReadLineGoesOnAfterALongLine(t *testing.T) {
	reader := bufio.NewReader(strings.NewReader("one\r\n" + strings.Repeat("x", call.MaxMessage+1) + "\n\nlast"))
	for _, want := range []struct {
		line string
		err  error
	}{{"one", nil}, {"", ErrTooLarge}, {"", nil}, {"last", nil}, {"", io.EOF}} {
		if line, err := ReadLine(reader); string(line) != want.line || !errors.Is(err, want.err) {
			t.Fatalf("got %.20q, %v; want %+v", line, err, want)
		}
	}
}

func TestHeaderValues(t *testing.T) {
	for text, want := range map[string]string{
		"a b": "a b", "é": "=?base64?w6k=?=", " a": "=?base64?IGE=?=", "a\nb": "=?base64?YQpi?=",
	} {
		if got := EncodeHeader(text); got != want || !HeaderSays(got, text) || HeaderSays(got, text+"x") {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
