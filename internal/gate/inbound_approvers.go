package gate

import (
	"context"
	"errors"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
)

// Identify runs checks 1 and 2 on the peer of ctx, for the other APIs on the
// mTLS port. A user token must be for the peer's relays_approvals audience, or
// else from a peer that acts for users. A refusal is recorded.
func (g *Inbound) Identify(ctx context.Context, userToken string) (approval.Party, error) {
	c := &call.Call{Options: call.Options{UserToken: userToken}}
	c.Peer, _ = authn.PeerFrom(ctx)
	a := g.arrive(c)
	if denial := a.checkParties(); denial != nil {
		return approval.Party{}, a.deny(denial)
	}
	party := a.party(nil)
	if userToken == "" {
		return party, nil
	}
	entry := a.policy.Entry(party.Name)
	if party.Relayed = entry.RelaysApprovals != ""; !party.Relayed && entry.ActsFor == nil {
		return party, a.deny(policy.Deny(policy.UserNotAllowed, "%s neither relays approvals nor acts for users. Leave out the user token.", party.Name))
	}
	var err error
	if party.User, err = a.view.verify(ctx, userToken, entry.RelaysApprovals); errors.Is(err, authn.ErrProviderUnreachable) {
		return party, unchecked{a.deny(invalidToken(err))}
	} else if err != nil {
		return party, a.deny(invalidToken(err))
	}
	return party, nil
}

// unchecked is the refusal of a token whose identity provider is unreachable.
type unchecked struct{ error }

func (u unchecked) Unwrap() error { return u.error }

func invalidToken(err error) *policy.Denial {
	return policy.Deny(policy.UserRequired, "The user token is not valid here, or cannot be checked now. Sign in again, or try later.").Because("%v", err)
}

// RefuseApprover records that by's verdict, answer or withdrawal was refused.
func (g *Inbound) RefuseApprover(by approval.Party, id string, why *call.Denial) {
	why.Receipt, _ = g.Audit.AppendDenial(&audit.Record{
		Kind: audit.KindApproval, Event: "refused", Gate: audit.Inbound, Caller: by.Name, Subject: by.Identity.Subject,
		Service: g.Name(), ApprovalID: id, Approver: by.String(), Reason: string(why.Reason), PolicyHash: g.Policy().Hash(),
	})
}

// Name returns the service's name in the registry, or "" if it has none.
func (g *Inbound) Name() string { return g.view(g.Policy()).catalog.Name }

// Serves reports whether the service has a tool of this bare name, and grants it.
func (g *Inbound) Serves(tool string) bool {
	v := g.view(g.Policy())
	entry := v.policy.Entry(v.catalog.Name)
	return entry != nil && entry.Granted(tool) && v.catalog.Tool(tool) != nil
}
