package cli

import (
	"context"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/console"
	"github.com/postern/postern/internal/wrap"
)

// startWrapConsole serves the developer's console until stop is called. Its link goes
// to the log and never to the model, which could approve its own calls with it.
func startWrapConsole(ctx context.Context, home *wrap.Home, clientData string, log *zap.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		conn, hangUp, err := (&connection{identity: filepath.Join(home.Dir, "certs", wrap.Developer), policy: home.PolicyFile()}).open(ctx)
		if err == nil {
			defer hangUp()
			options := console.Options{Conn: conn, AgentLogs: []string{filepath.Join(clientData, "audit")}}
			err = console.ServePersonal(ctx, "127.0.0.1:0", options, func(link string) {
				log.Info("the console opens with this link, once", zap.String("url", link))
			})
		}
		if ctx.Err() == nil {
			log.Warn("there is no console; `sidecar approvals` still works", zap.Error(err))
		}
	})
	return func() { cancel(); serving.Wait() }
}
