package console

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"
)

// Serve answers on a listener until the console's context ends.
func (c *Console) Serve(listener net.Listener) error {
	server := &http.Server{Handler: c, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(c.ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// ServePersonal serves NewPersonal at a loopback address until ctx ends. It sets options.URL.
func ServePersonal(ctx context.Context, address string, options Options, announce func(link string)) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		return errors.New("a console that acts as its own identity listens only on loopback; for a team, give it an OpenID provider")
	}
	options.URL = &url.URL{Scheme: "http", Host: listener.Addr().String()}
	c, err := NewPersonal(ctx, options, announce)
	if err != nil {
		return err
	}
	return c.Serve(listener)
}
