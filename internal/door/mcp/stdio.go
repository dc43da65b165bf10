package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

const maxStdioRequests = 256

// ServeStdio serves one client that writes to in and reads from out. base gives
// the service (none means all, with names as service__tool) and the postern-*
// headers of every request, which the client cannot change.
//
// When in ends, ServeStdio answers the calls in flight and returns nil. When
// ctx ends, it cancels them, and may leave a goroutine waiting in a read of in.
func ServeStdio(ctx context.Context, gate Gate, base call.Headers, in io.Reader, out io.Writer) error {
	c := &stdioClient{door: New(gate), headers: http.Header{}, out: out}
	for name, values := range base {
		c.headers[http.CanonicalHeaderKey(name)] = values
	}
	if err := new(call.Call).ReadHeaders(base); err != nil {
		return err
	}
	ctx, c.stop = context.WithCancelCause(ctx)
	defer c.stop(nil)
	c.requests.SetLimit(maxStdioRequests)

	err := c.serve(ctx, in)
	c.door.EndSubscriptions()
	_ = c.requests.Wait() // they return no errors
	if errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

type stdioClient struct {
	door      *Door
	headers   http.Header
	requests  errgroup.Group
	following sync.Once
	stop      context.CancelCauseFunc

	writing sync.Mutex
	out     io.Writer
}

func (c *stdioClient) serve(ctx context.Context, in io.Reader) error {
	type line struct {
		text []byte
		err  error
	}
	lines := make(chan line)
	go func() {
		for reader, more := bufio.NewReaderSize(in, 64<<10), true; more; {
			text, err := mcpwire.ReadLine(reader)
			select {
			case lines <- line{text, err}:
				more = err == nil || errors.Is(err, mcpwire.ErrTooLarge)
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case l := <-lines:
			switch {
			case errors.Is(l.err, mcpwire.ErrTooLarge):
				c.reply(c.door.refuse(&request{}, mcpwire.Errorf(mcpwire.CodeInvalidRequest, "%v", l.err)))
			case l.err != nil:
				return l.err
			case len(bytes.TrimSpace(l.text)) > 0:
				c.receive(ctx, l.text)
			}
		}
	}
}

func (c *stdioClient) receive(ctx context.Context, text []byte) {
	r, why := decode(text, c.headers.Get(call.HeaderService), c.headers)
	switch {
	case why != nil:
		c.reply(c.door.refuse(r, why))
	case !r.wantsAnswer():
		c.door.running.notice("", r)
	default:
		c.start(ctx, r)
	}
}

func (c *stdioClient) start(ctx context.Context, r *request) {
	ctx, done := c.door.running.start(ctx, "", r.ID)
	started := c.requests.TryGo(func() error {
		defer done()
		if r.Method == "initialize" {
			c.initialize(ctx, r)
		} else if answer := c.door.answer(ctx, r, c.send); ctx.Err() == nil {
			c.reply(answer)
		}
		return nil
	})
	if !started {
		done()
		c.reply(c.door.refuse(r, mcpwire.Errorf(mcpwire.CodeInternal, "%d requests are in flight already", maxStdioRequests)))
	}
}

// initialize answers the handshake. The first one also starts the change notices that it promises.
func (c *stdioClient) initialize(ctx context.Context, r *request) {
	var s *subscription
	c.following.Do(func() { s, _ = c.door.subscribe(ctx, r) })
	c.reply(c.door.answer(ctx, r, nil))
	if s != nil {
		s.follow(ctx, topics, nil, c.send)
	}
}

func (c *stdioClient) reply(m mcpwire.Outgoing) { _ = c.write(encodeAnswer(m)) }

func (c *stdioClient) send(m mcpwire.Outgoing) error {
	text, err := m.Encode()
	if err != nil {
		return err
	}
	return c.write(text)
}

// write stops the service of a client that cannot be written to.
func (c *stdioClient) write(line []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.out.Write(line)
	if err != nil {
		c.stop(err)
	}
	return err
}
