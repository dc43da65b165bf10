package web

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

// Events reads server-sent events, and remembers what resuming them takes.
type Events struct {
	LastID string
	Retry  time.Duration
	reader *bufio.Reader
}

var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// Attach reads from body until the returned function is called.
func (e *Events) Attach(body io.Reader) (detach func()) {
	e.reader = readers.Get().(*bufio.Reader)
	e.reader.Reset(body)
	return func() {
		e.reader.Reset(nil)
		readers.Put(e.reader)
	}
}

// Next returns the data of the next event that has any.
func (e *Events) Next() ([]byte, error) {
	var data []byte
	for id := e.LastID; ; {
		line, err := mcpwire.ReadLine(e.reader)
		if err != nil {
			return nil, err
		}
		if len(line) == 0 {
			if e.LastID = id; len(data) > 0 {
				return data, nil
			}
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\ufeff")), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
		case "data":
			if len(data) == 0 {
				data = value
			} else if data = append(append(data, '\n'), value...); len(data) > call.MaxMessage {
				return nil, mcpwire.ErrTooLarge
			}
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				e.Retry = max(time.Duration(ms)*time.Millisecond, 10*time.Millisecond)
			}
		}
	}
}
