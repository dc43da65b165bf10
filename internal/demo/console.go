package demo

import (
	"github.com/postern/postern/internal/console"
	"github.com/postern/postern/internal/wire"
)

// serveConsole acts as finance, which approves payouts and audits both services, until the demo is interrupted.
func (d *demo) serveConsole() error {
	conn, err := wire.DialLocal(d.sidecars["finance"].Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	options := console.Options{Conn: conn, AgentLogs: []string{d.sidecars["support"].AuditDir(), d.sidecars["worker"].AuditDir()}}
	return console.ServePersonal(d.ctx, "127.0.0.1:0", options, func(link string) {
		d.say("Or judge that payout in the console. This link works once:\n\n  %s", link)
	})
}
