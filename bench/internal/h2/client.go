package h2

import (
	"cmp"
	"fmt"
	"net"

	"golang.org/x/net/http2"
)

// Status is how a call ended. Code is the text of grpc-status, and empty if there was none.
// Details is grpc-status-details-bin, still in base64.
type Status struct{ Code, Message, Details string }

func (s Status) Error() string { return fmt.Sprintf("gRPC status %q: %s", s.Code, s.Message) }

// Client makes calls on one connection, from any number of goroutines.
type Client struct {
	*conn
	nextID uint32
	failed error
}

// NewClient takes over a connection.
func NewClient(socket net.Conn) *Client {
	c := &Client{conn: newConn(socket, http2.ClientPreface), nextID: 1}
	c.side = c
	go func() { c.fail(c.run()) }()
	return c
}

// Close ends the connection, and with it every call in flight.
func (c *Client) Close() { c.socket.Close() }

// Call sends one message and returns the answer. A call that is refused returns a Status.
func (c *Client) Call(path string, message []byte) ([]byte, error) {
	s, err := c.start(path, prefixed(message))
	if err != nil {
		return nil, err
	}
	if <-s.done; s.status.Code != "0" {
		return nil, s.status
	}
	return s.message(), nil
}

func (c *Client) start(path string, framed []byte) (*stream, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failed != nil {
		return nil, c.failed
	}
	s := c.open(c.nextID)
	s.unsent, s.done, c.nextID = framed, make(chan struct{}), c.nextID+2
	c.writeHeaders(s, false, ":method", "POST", ":scheme", "http", ":path", path, ":authority", "localhost",
		"content-type", "application/grpc", "te", "trailers")
	c.send(s)
	c.flush()
	return s, nil
}

func (c *Client) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failed = err
	for _, s := range c.streams {
		s.status = Status{Message: err.Error()}
		c.ended(s)
	}
}

func (c *Client) headers(f *http2.MetaHeadersFrame) {
	s := c.streams[f.StreamID]
	if s == nil {
		return
	}
	for _, field := range f.Fields {
		switch field.Name {
		case "grpc-status":
			s.status.Code = field.Value
		case "grpc-status-details-bin":
			s.status.Details = field.Value
		case "grpc-message", ":status":
			s.status.Message = cmp.Or(field.Value, s.status.Message)
		}
	}
	if f.StreamEnded() {
		c.ended(s)
	}
}

func (c *Client) sent(*stream) {}

func (c *Client) ended(s *stream) {
	c.forget(s)
	close(s.done)
}

func (c *Client) reset(s *stream, code http2.ErrCode) {
	s.status = Status{Message: "reset with " + code.String()}
	c.ended(s)
}
