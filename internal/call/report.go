package call

import (
	"crypto/x509"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
)

// Report keeps apart what is known about one service.
type Report struct {
	Service string
	// Claims is what it says, less the tools hidden from the caller; nil if it said nothing.
	Claims *Catalog
	// Identity is who it proved to be; nil if there was no handshake.
	Identity *authn.Peer
	// CardSigner is who signed the card that Claims came from, if the registry trusts it.
	CardSigner *policy.Identity
	// Granted names the claimed tools that the registry grants.
	Granted []string
	Record  TrackRecord
	// Problem is why it is not trusted or not reachable.
	Problem error
}

// Card is what an A2A Agent Card claims beyond a Catalog.
type Card interface {
	// Endpoints returns the URL of each of its interfaces.
	Endpoints() []string
	// SignedBy returns those whose signatures hold. The key of server's chain is tried too.
	SignedBy(server []*x509.Certificate, bundles x509bundle.Source) []policy.Identity
}

// TrackRecord counts how calls to a service ended.
type TrackRecord struct {
	Succeeded, Failed, Denied, ResultsRefused, Distrusted uint64
}
