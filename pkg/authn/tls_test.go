package authn_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
)

// handshake connects two configurations over loopback, and has the server send
// a byte, so that the client takes in any session ticket.
func handshake(client, server *tls.Config) (state tls.ConnectionState, clientErr, serverErr error) {
	listener := must(tls.Listen("tcp", "127.0.0.1:0", server))
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		_, err := conn.Write([]byte{1})
		served <- err
	}()
	conn := tls.Client(must(net.Dial("tcp", listener.Addr().String())), client)
	defer conn.Close()
	_, clientErr = io.ReadFull(conn, make([]byte, 1))
	return conn.ConnectionState(), clientErr, <-served
}

// presenting is the configuration of a peer that shows svid and checks nothing.
func presenting(svid *x509svid.SVID) *tls.Config {
	return &tls.Config{
		Certificates:       []tls.Certificate{{Certificate: [][]byte{svid.Certificates[0].Raw}, PrivateKey: svid.PrivateKey}},
		InsecureSkipVerify: true,
	}
}

func uris(ids ...string) func(*x509.Certificate) {
	return func(c *x509.Certificate) {
		c.URIs = nil
		for _, id := range ids {
			c.URIs = append(c.URIs, must(url.Parse(id)))
		}
	}
}

func TestLeafRulesHoldAtBothEnds(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	source := authntest.NewSource(t, ca, "gate")
	for name, c := range map[string]struct {
		edit func(*x509.Certificate)
		want error
	}{
		"valid":               {func(*x509.Certificate) {}, nil},
		"no extended usage":   {func(c *x509.Certificate) { c.ExtKeyUsage = nil }, nil},
		"longest ID":          {uris("spiffe://example.org/" + strings.Repeat("a", 2027)), nil},
		"overlong ID":         {uris("spiffe://example.org/" + strings.Repeat("a", 2028)), authn.ErrNotSVID},
		"no ID":               {uris(), authn.ErrNotSVID},
		"two IDs":             {uris("spiffe://example.org/a", "spiffe://example.org/b"), authn.ErrNotSVID},
		"no path":             {uris("spiffe://example.org"), authn.ErrNotSVID},
		"dot segment":         {uris("spiffe://example.org/a/../b"), authn.ErrNotSVID},
		"percent escape":      {uris("spiffe://example.org/%61"), authn.ErrNotSVID},
		"another scheme":      {uris("https://example.org/a"), authn.ErrNotSVID},
		"CA flag":             {func(c *x509.Certificate) { c.IsCA = true }, authn.ErrNotSVID},
		"signs certificates":  {func(c *x509.Certificate) { c.KeyUsage |= x509.KeyUsageCertSign }, authn.ErrNotSVID},
		"no digitalSignature": {func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }, authn.ErrNotSVID},
		"serverAuth only":     {func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] }, authn.ErrNotSVID},
		"expired":             {func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Second) }, authn.ErrExpired},
		"not yet valid":       {func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }, authn.ErrNotYetValid},
		"another domain":      {uris("spiffe://other.org/a"), authn.ErrUntrusted},
	} {
		other := presenting(must(ca.Mint("other", 0, c.edit)))
		if _, _, err := handshake(other, source.ServerTLS()); !errors.Is(err, c.want) {
			t.Errorf("%s: the server says %v, want %v", name, err, c.want)
		}
		if _, err, _ := handshake(source.ClientTLS(), other); !errors.Is(err, c.want) {
			t.Errorf("%s: the client says %v, want %v", name, err, c.want)
		}
	}
}

func TestWeakClientsAreRefused(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	source := authntest.NewSource(t, ca, "gate")
	old := presenting(must(ca.Mint("agent", 0)))
	old.MaxVersion = tls.VersionTLS12
	wrongKey := must(ca.Mint("agent", 0))
	wrongKey.PrivateKey = must(ca.Mint("agent", 0)).PrivateKey
	for cause, client := range map[string]*tls.Config{
		"unsupported versions":         old,
		"didn't provide a certificate": {InsecureSkipVerify: true},
		"invalid signature":            presenting(wrongKey),
		"no root in the bundle":        presenting(must(authntest.NewCA(t, "example.org").Mint("agent", 0))),
	} {
		_, _, err := handshake(client, source.ServerTLS())
		wantError(t, err, cause)
	}
}

func TestNoSessionOutlivesItsCA(t *testing.T) {
	t.Parallel()
	ca, leaving := authntest.NewCA(t, "example.org"), authntest.NewCA(t, "example.org")
	files := issue(ca, "gate")
	write(t, files.Bundle, read(ca.BundleFile()), read(leaving.BundleFile()))
	source := open(t, files)
	server := source.ServerTLS()
	other := presenting(must(leaving.Mint("other", 0)))
	other.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	other.ServerName = "gate" // the cache's key, since each handshake has another port
	client := source.ClientTLS()
	client.ClientSessionCache, client.ServerName = tls.NewLRUClientSessionCache(1), "other"

	_, clientErr, serverErr := handshake(other, server)
	check(t, errors.Join(clientErr, serverErr))
	state, clientErr, serverErr := handshake(client, other)
	check(t, errors.Join(clientErr, serverErr))
	peer := must(source.PeerOfTLS(state))

	write(t, files.Bundle, read(ca.BundleFile()))
	eventually(t, "the CA has left", func() bool { return errors.Is(peer.Valid(time.Now()), authn.ErrUntrusted) })
	if _, _, err := handshake(other, server); !errors.Is(err, authn.ErrUntrusted) {
		t.Errorf("the server says %v", err)
	}
	if _, err, _ := handshake(client, other); !errors.Is(err, authn.ErrUntrusted) {
		t.Errorf("the client says %v", err)
	}
}
