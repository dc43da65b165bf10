// Package h2 speaks unary gRPC on bare HTTP/2 frames. It costs a fraction of
// a full gRPC stack, which leaves the cores to the proxies being measured.
package h2

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"net"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	defaultWindow = 65535
	window        = 1 << 30
	maxData       = 16 << 10
	prefixLength  = 5
)

// stream is one call, from either side.
type stream struct {
	id     uint32
	window int
	unsent []byte
	// received is the other side's message, with its prefix.
	received []byte
	// path is set on a server; status and done on a client.
	path   string
	status Status
	done   chan struct{}
}

// side is what differs between a client and a server. The lock is held.
type side interface {
	headers(f *http2.MetaHeadersFrame)
	// sent and ended tell that this side's message, or the other's, is complete.
	sent(s *stream)
	ended(s *stream)
	reset(s *stream, code http2.ErrCode)
}

// conn frames into memory, where writes cannot fail, and one goroutine sends what has gathered.
type conn struct {
	socket net.Conn
	reader *bufio.Reader
	framer *http2.Framer
	side   side
	wake   chan struct{}

	mu                           sync.Mutex
	out, block                   bytes.Buffer
	encoder                      *hpack.Encoder
	streams                      map[uint32]*stream
	blocked                      []*stream
	window, streamWindow, unpaid int
}

func newConn(socket net.Conn, preface string) *conn {
	c := &conn{
		socket: socket, reader: bufio.NewReaderSize(socket, 256<<10), wake: make(chan struct{}, 1),
		streams: map[uint32]*stream{}, window: defaultWindow, streamWindow: defaultWindow,
	}
	c.encoder, c.framer = hpack.NewEncoder(&c.block), http2.NewFramer(&c.out, c.reader)
	c.framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	c.framer.SetReuseFrames()
	c.out.WriteString(preface)
	_ = c.framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window})
	_ = c.framer.WriteWindowUpdate(0, window)
	c.flush()
	return c
}

// run handles frames until the connection ends.
func (c *conn) run() error {
	stop := make(chan struct{})
	defer close(stop)
	defer c.socket.Close()
	go c.write(stop)
	for {
		frame, err := c.framer.ReadFrame()
		if err != nil {
			return err
		}
		c.mu.Lock()
		c.handle(frame)
		c.flush()
		c.mu.Unlock()
	}
}

func (c *conn) flush() {
	if c.out.Len() > 0 && len(c.wake) == 0 {
		c.wake <- struct{}{}
	}
}

func (c *conn) write(stop <-chan struct{}) {
	var batch bytes.Buffer
	for {
		select {
		case <-stop:
			return
		case <-c.wake:
		}
		runtime.Gosched() // callers that are ready join this write
		c.mu.Lock()
		batch, c.out = c.out, batch
		c.mu.Unlock()
		if _, err := batch.WriteTo(c.socket); err != nil {
			c.socket.Close()
			return
		}
	}
}

func (c *conn) handle(frame http2.Frame) {
	s := c.streams[frame.Header().StreamID]
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		c.side.headers(f)
	case *http2.DataFrame:
		c.receive(s, f)
	case *http2.RSTStreamFrame:
		if s != nil {
			c.side.reset(s, f.ErrCode)
		}
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			c.window += int(f.Increment)
		} else if s != nil {
			s.window += int(f.Increment)
		}
		c.resume()
	case *http2.SettingsFrame:
		c.apply(f)
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = c.framer.WritePing(true, f.Data)
		}
	}
}

func (c *conn) receive(s *stream, f *http2.DataFrame) {
	if c.unpaid += int(f.Length); c.unpaid > window/4 {
		_ = c.framer.WriteWindowUpdate(0, uint32(c.unpaid))
		c.unpaid = 0
	}
	if s == nil {
		return
	}
	if data := f.Data(); s.received == nil && len(data) >= prefixLength {
		s.received = make([]byte, 0, prefixLength+min(binary.BigEndian.Uint32(data[1:]), 16<<20))
	}
	s.received = append(s.received, f.Data()...)
	if f.StreamEnded() {
		c.side.ended(s)
	}
}

func (c *conn) apply(f *http2.SettingsFrame) {
	if f.IsAck() {
		return
	}
	if size, ok := f.Value(http2.SettingHeaderTableSize); ok {
		c.encoder.SetMaxDynamicTableSize(size)
	}
	if size, ok := f.Value(http2.SettingInitialWindowSize); ok {
		for _, s := range c.streams {
			s.window += int(size) - c.streamWindow
		}
		c.streamWindow = int(size)
	}
	_ = c.framer.WriteSettingsAck()
	c.resume()
}

func (c *conn) open(id uint32) *stream {
	c.streams[id] = &stream{id: id, window: c.streamWindow}
	return c.streams[id]
}

func (c *conn) forget(s *stream) {
	delete(c.streams, s.id)
	c.blocked = slices.DeleteFunc(c.blocked, func(b *stream) bool { return b == s })
}

// writeHeaders takes names and values in turn.
func (c *conn) writeHeaders(s *stream, last bool, fields ...string) {
	c.block.Reset()
	for field := range slices.Chunk(fields, 2) {
		_ = c.encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: s.id, BlockFragment: c.block.Bytes(), EndHeaders: true, EndStream: last})
}

// send writes as much of a stream's message as the windows allow.
func (c *conn) send(s *stream) {
	for len(s.unsent) > 0 {
		n := min(len(s.unsent), maxData, s.window, c.window)
		if n <= 0 {
			c.blocked = append(c.blocked, s)
			return
		}
		isClient := s.done != nil
		_ = c.framer.WriteData(s.id, isClient && n == len(s.unsent), s.unsent[:n])
		s.unsent, s.window, c.window = s.unsent[n:], s.window-n, c.window-n
	}
	c.side.sent(s)
}

func (c *conn) resume() {
	blocked := c.blocked
	c.blocked = nil
	for _, s := range blocked {
		c.send(s)
	}
}

func prefixed(message []byte) []byte {
	framed := make([]byte, prefixLength, prefixLength+len(message))
	binary.BigEndian.PutUint32(framed[1:], uint32(len(message)))
	return append(framed, message...)
}

func (s *stream) message() []byte { return s.received[min(prefixLength, len(s.received)):] }
