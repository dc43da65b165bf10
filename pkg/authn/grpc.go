package authn

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// ServerCredentials returns [Source.ServerTLS] for a gRPC server. Handlers find
// their caller with [PeerFrom].
func (s *Source) ServerCredentials() credentials.TransportCredentials { return transport{s} }

// ClientCredentials returns [Source.ClientTLS] for a gRPC client. They accept
// any valid SVID of a trusted domain, so open a stream and check [PeerFrom] of
// its context before sending anything.
func (s *Source) ClientCredentials() credentials.TransportCredentials { return transport{s} }

// PeerFrom returns the other end of a call, given the context of a server
// handler or of a client stream. All calls on a connection share one *Peer.
func PeerFrom(ctx context.Context) (*Peer, bool) {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return nil, false
	}
	return PeerOf(p.AuthInfo)
}

// PeerOf returns the peer of a handshake made with a Source's credentials.
func PeerOf(info credentials.AuthInfo) (*Peer, bool) {
	verified, ok := info.(*authInfo)
	if !ok {
		return nil, false
	}
	return verified.peer, true
}

type authInfo struct {
	credentials.CommonAuthInfo
	peer *Peer
}

func (*authInfo) AuthType() string { return "tls" }

// transport gives each handshake a TLS configuration of its own, which is how
// the Peer made during verification reaches that connection's AuthInfo.
type transport struct{ source *Source }

type handshake func(credentials.TransportCredentials) (net.Conn, credentials.AuthInfo, error)

func (t transport) run(shake handshake) (net.Conn, credentials.AuthInfo, error) {
	info := &authInfo{CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}
	conn, _, err := shake(credentials.NewTLS(t.source.tlsConfig(func(p *Peer) { info.peer = p })))
	if err != nil {
		return nil, nil, err
	}
	return conn, info, nil
}

func (t transport) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.run(func(c credentials.TransportCredentials) (net.Conn, credentials.AuthInfo, error) {
		return c.ClientHandshake(ctx, authority, raw)
	})
}

func (t transport) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.run(func(c credentials.TransportCredentials) (net.Conn, credentials.AuthInfo, error) {
		return c.ServerHandshake(raw)
	})
}

func (transport) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func (transport) OverrideServerName(string) error {
	return errors.New("SPIFFE credentials do not use a server name")
}
