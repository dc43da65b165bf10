package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/config"
)

// port is a gRPC or HTTP server with its listener.
type port struct {
	server   server
	listener net.Listener
}

type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// listen binds the address of the setting named key. The server answers once the whole sidecar is open.
func (s *sidecar) listen(key, address string, server server) error {
	listener, err := bind(config.Network(address))
	if err != nil {
		return fmt.Errorf("%s: %w; stop what is using the address, or choose another", key, err)
	}
	s.ports = append(s.ports, port{server, listener})
	s.log.Info("listening", zap.String("port", key), zap.Stringer("address", listener.Addr()))
	return nil
}

// bind takes over a Unix socket that a crash left behind, and opens it to the owner's group alone.
func bind(network, address string) (net.Listener, error) {
	if network != "unix" {
		return net.Listen(network, address)
	}
	if conn, err := net.Dial(network, address); err == nil {
		_ = conn.Close()
	} else if info, err := os.Lstat(address); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(address) // if it stays, Listen says so
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(address, 0o660); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func (s *sidecar) serve(p port) {
	go func() {
		err := p.server.Serve(p.listener)
		if err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
			select {
			case s.failed <- fmt.Errorf("port %s: %w", p.listener.Addr(), err):
			default:
			}
		}
	}()
}

func (s *sidecar) httpServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: zap.NewStdLog(s.log),
	}
}

func (s *sidecar) openAdmin(context.Context) error {
	if s.config.Admin == "" {
		return nil
	}
	return s.listen("admin", s.config.Admin, s.httpServer(s.adminHandler()))
}
