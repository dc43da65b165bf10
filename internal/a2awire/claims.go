package a2awire

import (
	"cmp"
	"crypto/x509"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// Claims returns the card as an announcement of service or, for "", of the service in the card's name.
func (c *Card) Claims(service string) *call.Catalog {
	service = cmp.Or(service, c.GetName())
	tools := c.Tools(true)
	for _, t := range tools {
		t.Service = service
	}
	claims := call.NewCatalog(service, c.Endpoints()[0], "", tools, nil)
	claims.Card = c
	return claims
}

// Endpoints returns the URL of each interface. One for gRPC may be given as host:port, which stands for https.
func (c *Card) Endpoints() (urls []string) {
	for _, i := range c.GetSupportedInterfaces() {
		url := i.GetUrl()
		if i.GetProtocolBinding() == string(a2a.TransportProtocolGRPC) && !strings.Contains(url, "/") {
			url = "https://" + url
		}
		urls = append(urls, url)
	}
	return urls
}

// SignedBy returns those whose signatures hold, with the keys that the card carries or that of server.
func (c *Card) SignedBy(server []*x509.Certificate, bundles x509bundle.Source) []policy.Identity {
	return c.Signers(ChainKey(server)).Identities(bundles)
}
