package call

import "github.com/postern/postern/pkg/authn"

// Report keeps apart what is known about one service.
type Report struct {
	Service string
	// Claims is what it says, less the tools hidden from the caller; nil if it said nothing.
	Claims *Catalog
	// Identity is who it proved to be; nil if there was no handshake.
	Identity *authn.Peer
	// Granted names the claimed tools that the registry grants.
	Granted []string
	Record  TrackRecord
	// Problem is why it is not trusted or not reachable.
	Problem error
}

// TrackRecord counts how calls to a service ended.
type TrackRecord struct {
	Succeeded, Failed, Denied, ResultsRefused, Distrusted uint64
}
