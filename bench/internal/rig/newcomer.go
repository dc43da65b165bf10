package rig

import (
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"

	"github.com/postern/postern/bench/internal/h2"
	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/order"
	"github.com/postern/postern/bench/internal/tool"
	"github.com/postern/postern/internal/fleet"
)

// Newcomer makes each call on a new connection to a pair's mTLS port, with a full handshake.
func (r *Rig) Newcomer(c Contestant, size int) (load.Caller, error) {
	domain := spiffeid.RequireTrustDomainFromString(fleet.TrustDomain)
	svid, noSVID := r.CA.Mint("clerk", time.Hour)
	bundle, noBundle := x509bundle.Load(domain, r.path("certs/bundle.pem"))
	if err := errors.Join(noSVID, noBundle); err != nil {
		return load.Caller{}, err
	}
	config, o := tlsconfig.MTLSClientConfig(svid, bundle, tlsconfig.AuthorizeMemberOf(domain)), order.Sized(size)
	// Not every peer has the post-quantum exchange, so none is offered it.
	config.NextProtos, config.CurvePreferences = []string{"h2"}, []tls.CurveID{tls.X25519}
	return load.Caller{Close: func() {}, Call: func() error {
		socket, err := tls.DialWithDialer(&net.Dialer{Timeout: patience}, "tcp", c.Inbound, config)
		if err != nil {
			return err
		}
		client := h2.NewClient(socket)
		defer client.Close()
		return tool.CallTool(client, "shop/read", o.Fresh(), nil)
	}}, nil
}
