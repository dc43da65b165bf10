package authn

import (
	"crypto/tls"
	"errors"

	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// ServerTLS returns a TLS 1.3 configuration that presents the current SVID and
// requires a valid SVID of any trusted domain. Sessions are never resumed.
// Authorise the client afterwards, with [Source.PeerOfTLS].
func (s *Source) ServerTLS() *tls.Config { return s.tlsConfig(func(*Peer) {}) }

// ClientTLS is the client's counterpart of [Source.ServerTLS]. It does not
// check which workload the server is: do that before sending anything.
func (s *Source) ClientTLS() *tls.Config { return s.tlsConfig(func(*Peer) {}) }

// PeerOfTLS verifies the other end of an established connection. Keep the
// result for as long as the connection lasts.
func (s *Source) PeerOfTLS(state tls.ConnectionState) (*Peer, error) {
	if !state.HandshakeComplete {
		return nil, errors.New("the TLS handshake is not complete")
	}
	return s.verify(state.PeerCertificates)
}

// tlsConfig serves both ends. It calls verified before the peer has proved that
// it holds the key, so that Peer counts only once the handshake has succeeded.
func (s *Source) tlsConfig(verified func(*Peer)) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // VerifyConnection checks a SPIFFE ID in place of a host name
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate() },
		GetClientCertificate:   func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return s.certificate() },
		VerifyConnection: func(state tls.ConnectionState) error {
			peer, err := s.verify(state.PeerCertificates)
			if err == nil {
				verified(peer)
			}
			return err
		},
	}
}

func (s *Source) certificate() (*tls.Certificate, error) {
	id, err := s.validIdentity()
	if err != nil {
		return nil, err
	}
	return id.cert, nil
}

func tlsCertificate(svid *x509svid.SVID) *tls.Certificate {
	cert := &tls.Certificate{PrivateKey: svid.PrivateKey, Leaf: svid.Certificates[0]}
	for _, c := range svid.Certificates {
		cert.Certificate = append(cert.Certificate, c.Raw)
	}
	return cert
}
