package mcpwire

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/postern/postern/internal/call"
)

// The headers and media types of Streamable HTTP.
const (
	HeaderRevision = "Mcp-Protocol-Version"
	HeaderSession  = "Mcp-Session-Id"
	HeaderMethod   = "Mcp-Method"
	HeaderName     = "Mcp-Name"

	TypeJSON   = "application/json"
	TypeEvents = "text/event-stream"
)

// ErrTooLarge says that a message is longer than call.MaxMessage.
var ErrTooLarge = fmt.Errorf("the message is larger than %d MiB", call.MaxMessage>>20)

// ReadLine returns the next line without its ending, in memory of its own. It
// skips a line that is too long and returns ErrTooLarge; reading may then go on.
func ReadLine(r *bufio.Reader) ([]byte, error) {
	var line []byte
	for size := 0; ; {
		part, err := r.ReadSlice('\n')
		if size += len(part); size <= call.MaxMessage {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil && (size == 0 || !errors.Is(err, io.EOF)):
			return nil, err
		case size > call.MaxMessage:
			return nil, ErrTooLarge
		default:
			return bytes.TrimRight(line, "\r\n"), nil
		}
	}
}

// ReadBody returns an HTTP body of the given length, which is negative if unknown.
func ReadBody(body io.Reader, length int64) ([]byte, error) {
	if length > call.MaxMessage {
		return nil, ErrTooLarge
	}
	if 0 <= length && length <= 64<<10 { // a larger claim is not trusted with memory
		text := make([]byte, length)
		_, err := io.ReadFull(body, text)
		return text, err
	}
	text, err := io.ReadAll(io.LimitReader(body, call.MaxMessage+1))
	if len(text) > call.MaxMessage {
		return nil, ErrTooLarge
	}
	return text, err
}

// MediaType returns a Content-Type without its parameters.
func MediaType(contentType string) string {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

const base64Start, base64End = "=?base64?", "?="

// EncodeHeader gives s the form that it has in an Mcp-Name or Mcp-Param-* header.
func EncodeHeader(s string) string {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if strings.ContainsFunc(s, unprintable) || strings.TrimSpace(s) != s || strings.HasPrefix(s, base64Start) {
		return base64Start + base64.StdEncoding.EncodeToString([]byte(s)) + base64End
	}
	return s
}

// HeaderSays reports whether the value of an Mcp-Name header stands for s.
func HeaderSays(value, s string) bool {
	return value == s || value == base64Start+base64.StdEncoding.EncodeToString([]byte(s))+base64End
}

// stallLimit is how long a client may leave an event unread.
const stallLimit = 30 * time.Second

// WriteEvent formats one server-sent event and sends it. A client that
// stops reading must not hold its call, and what that has reserved, for ever.
func WriteEvent(w http.ResponseWriter, format string, args ...any) error {
	conn := http.NewResponseController(w)
	_ = conn.SetWriteDeadline(time.Now().Add(stallLimit))
	defer func() { _ = conn.SetWriteDeadline(time.Time{}) }()
	if _, err := fmt.Fprintf(w, format, args...); err != nil {
		return err
	}
	return conn.Flush()
}
