package cli

import (
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/credential"
	a2adoor "github.com/postern/postern/internal/door/a2a"
	"github.com/postern/postern/internal/store"
	a2aupstream "github.com/postern/postern/internal/upstream/a2a"
	"github.com/postern/postern/pkg/policy"
)

// a2aDoor is the door for the agent's HTTP port. Its cards also offer the gRPC
// port, unless that is one whose address is of no use to an A2A client.
func (s *sidecar) a2aDoor() *a2adoor.Door {
	network, address := config.Network(s.config.Agent.Listen)
	if network == "unix" || strings.HasSuffix(address, ":0") {
		address = ""
	}
	return a2adoor.New(s.outbound, address)
}

func (s *sidecar) openA2A(u config.Upstream, credentials *credential.Set, db *store.Store) (toolServer, error) {
	return a2aupstream.New(u, a2aupstream.Options{
		Credentials: credentials.Headers, Store: db, Policy: a2aPolicy{s}, Log: credentials.Logger(s.log),
	})
}

// a2aPolicy answers an A2A upstream from the policy in force.
type a2aPolicy struct{ *sidecar }

func (p a2aPolicy) OwnKey() jose.JSONWebKey { return a2awire.ChainKey(p.identity.Self().Chain()) }

func (p a2aPolicy) CheckCard(signers a2awire.Signers) error {
	if p.policy == nil { // one is being drafted
		return nil
	}
	// That the service is unregistered or disabled is for the gate to say.
	_, denial := p.policy.Current().CheckCardSigners(p.name(), signers.Identities(p.identity.Bundles()))
	if denial != nil && denial.Reason == policy.SubjectMismatch {
		return denial
	}
	return nil
}

func (p a2aPolicy) Rules(tool string) a2aupstream.Rules {
	rules := p.policy.Current().ResultRules(p.name(), tool)
	if rules == nil {
		return a2aupstream.Rules{}
	}
	return a2aupstream.Rules{Shaped: rules.ChecksShape(), Scrub: func(text []byte) ([]byte, error) {
		out, denial := rules.Scrub(policy.Output{Structured: text})
		if denial != nil {
			refused := call.Deny(denial)
			refused.Executed = true
			return nil, refused
		}
		return out.Structured, nil
	}}
}
