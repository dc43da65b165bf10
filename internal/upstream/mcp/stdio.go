package mcp

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

const (
	// restartPause keeps a server that crashes as it starts from using up a processor.
	restartPause = time.Second
	// progressBacklog is how far a caller may fall behind before it misses
	// progress. Waiting for it would hold up the child's other calls.
	progressBacklog = 256
)

// child is a session with a process of its own.
type child struct {
	process *process
	changed func()
	// outbox takes lines for the child. notes takes those that nobody waits for.
	outbox chan outgoing
	notes  chan []byte
	// silent is closed once all that the child wrote has been read.
	silent   chan struct{}
	waiting  sync.Map // of *waiter, by request ID
	watchdog watchdog
}

// outgoing is a line, and where to report that none of it could be written.
type outgoing struct {
	line []byte
	to   *waiter
}

type waiter struct {
	progress chan *call.Progress // nil if not wanted
	done     chan outcome
	deadline time.Time // zero if it has none
}

type outcome struct {
	result jsontext.Value
	err    error
}

func (w *waiter) finish(result jsontext.Value, err error) {
	select {
	case w.done <- outcome{result, err}:
	default:
	}
}

func startChild(cfg Config, changed func()) (*child, error) {
	p, err := startProcess(cfg)
	if err != nil {
		return nil, err
	}
	c := &child{
		process: p, changed: changed, watchdog: watchdog{limit: cmp.Or(cfg.hangLimit, hangLimit)},
		outbox: make(chan outgoing), notes: make(chan []byte, 256), silent: make(chan struct{}),
	}
	go c.read()
	go c.write()
	return c, nil
}

func (c *child) stateful() bool { return true }

func (c *child) listen(context.Context, *request) error { return errNoStream }

func (c *child) health() health {
	select {
	case <-c.silent:
		return gone
	case <-c.process.exited:
		return gone
	default:
		return alive
	}
}

func (c *child) close() {
	c.process.stop()
	<-c.silent
}

func (c *child) exchange(ctx context.Context, r *request) (jsontext.Value, error) {
	r.params.Meta.Headers = metaHeaders(r, r.headers)
	line, err := r.encode()
	if err != nil {
		return nil, err
	}
	w := &waiter{done: make(chan outcome, 1)}
	w.deadline, _ = ctx.Deadline()
	if r.emit != nil {
		w.progress = make(chan *call.Progress, progressBacklog)
	}
	if r.id != nil {
		c.waiting.Store(string(r.id), w)
		defer c.waiting.Delete(string(r.id))
	}
	if ctx.Err() != nil {
		return nil, unsent(ctx.Err())
	}
	select {
	case c.outbox <- outgoing{line, w}:
	case <-c.silent:
		return nil, exitedBefore()
	case <-ctx.Done():
		return nil, unsent(ctx.Err())
	}
	if r.id == nil {
		return nil, nil
	}
	return c.await(ctx, r, w)
}

// metaHeaders returns headers as members of r's _meta. The handshake has none, as it belongs to no call.
func metaHeaders(r *request, headers call.Headers) map[string]string {
	if len(headers) == 0 || r.params.Name == "" && r.params.URI == "" {
		return nil
	}
	values := make(map[string]string, len(headers))
	for name, v := range headers {
		values[name] = strings.Join(v, ", ")
	}
	return values
}

func exitedBefore() error { return call.Unsentf("the MCP server has exited; the call did not run") }

func (c *child) await(ctx context.Context, r *request, w *waiter) (jsontext.Value, error) {
	for silent := c.silent; ; {
		select {
		case progress := <-w.progress:
			if r.emit(call.Event{Progress: progress}) != nil {
				return nil, c.cancel(r, context.Canceled)
			}
		case o := <-w.done:
			for len(w.progress) > 0 {
				_ = r.emit(call.Event{Progress: <-w.progress}) // the call is over either way
			}
			return o.result, o.err
		case <-silent:
			silent = nil
			w.finish(nil, call.Failf(codes.Unavailable, "the MCP server exited before it answered; the log of its sidecar has its output"))
		case <-ctx.Done():
			return nil, c.cancel(r, ctx.Err())
		}
	}
}

func (c *child) cancel(r *request, why error) error {
	line, _ := r.cancellation().encode() // it has only an ID
	c.note(line)
	c.suspect(r.revision)
	return why
}

// note queues a line, or drops it if the child has stopped reading.
func (c *child) note(line []byte) {
	select {
	case c.notes <- line:
	default:
	}
}

func (c *child) write() {
	for {
		var out outgoing
		select {
		case out = <-c.outbox:
		case out.line = <-c.notes:
		case <-c.silent:
			return
		}
		if n, err := c.process.stdin.Write(out.line); err != nil {
			if n == 0 && out.to != nil {
				out.to.finish(nil, exitedBefore())
			}
			c.process.stop()
		}
	}
}

func (c *child) read() {
	defer c.changed() // the next listing starts another
	defer close(c.silent)
	for reader := bufio.NewReaderSize(c.process.stdout, 64<<10); ; {
		line, err := mcpwire.ReadLine(reader)
		switch {
		case errors.Is(err, mcpwire.ErrTooLarge):
			// Whose answer it was is unknown, so none is left waiting for it.
			for _, w := range c.waiting.Range {
				w.(*waiter).finish(nil, call.Failf(codes.ResourceExhausted, "the MCP server sent a message of over %d MiB", call.MaxMessage>>20))
			}
		case err != nil:
			return
		default:
			c.receive(line)
		}
	}
}

// receive ignores lines that are not JSON-RPC, such as a banner.
func (c *child) receive(line []byte) {
	m, ok := parse(line)
	if !ok {
		return
	}
	c.watchdog.heard.Store(true)
	if token, progress := m.progress(); progress != nil {
		if w, ok := c.waiting.Load(token); ok {
			select {
			case w.(*waiter).progress <- progress:
			default:
			}
		}
	} else if reply := m.reply(); reply != nil {
		c.note(reply)
	} else if m.saysListChanged() {
		c.changed()
	} else if w, ok := c.waiting.Load(string(m.ID)); ok && m.Method == "" {
		w.(*waiter).finish(m.outcome())
	}
}
