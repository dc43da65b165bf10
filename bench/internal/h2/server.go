package h2

import (
	"net"

	"golang.org/x/net/http2"
)

// Handler answers one message at once. Calls on one connection wait for each other.
type Handler func(request []byte) (response []byte, err error)

// Serve answers calls by their paths until the listener is closed.
func Serve(listener net.Listener, handlers map[string]Handler) error {
	for {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		s := &server{conn: newConn(socket, ""), handlers: handlers}
		s.side = s
		go func() {
			_, _ = s.reader.Discard(len(http2.ClientPreface)) // if this fails, so does the next read
			_ = s.run()                                       // clients leave by closing
		}()
	}
}

type server struct {
	*conn
	handlers map[string]Handler
}

func (v *server) headers(f *http2.MetaHeadersFrame) {
	s := v.open(f.StreamID)
	if s.path = f.PseudoValue("path"); v.handlers[s.path] == nil {
		v.refuse(s, "12", "no such method")
	}
}

func (v *server) ended(s *stream) {
	response, err := v.handlers[s.path](s.message())
	if err != nil {
		v.refuse(s, "3", err.Error())
		return
	}
	v.writeHeaders(s, false, ":status", "200", "content-type", "application/grpc")
	s.unsent = prefixed(response)
	v.send(s)
}

func (v *server) refuse(s *stream, code, message string) {
	v.writeHeaders(s, true, ":status", "200", "content-type", "application/grpc", "grpc-status", code, "grpc-message", message)
	v.forget(s)
}

func (v *server) sent(s *stream) {
	v.writeHeaders(s, true, "grpc-status", "0")
	v.forget(s)
}

func (v *server) reset(s *stream, _ http2.ErrCode) { v.forget(s) }
