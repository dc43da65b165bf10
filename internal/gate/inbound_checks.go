package gate

import (
	"bytes"
	"context"
	"errors"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
)

var noArguments = []byte("{}")

// checkParties runs checks 1 and 2, and holds the call to be for this service.
func (a *arrival) checkParties() *policy.Denial {
	if denial := a.checkCaller(); denial != nil {
		return denial
	}
	own := a.view.catalog.Name
	if own == "" {
		return policy.Deny(policy.ServiceNotRegistered, "This sidecar is not in the registry as a service. Tell its owner.")
	}
	if _, denial := a.policy.Route(&a.request); denial != nil {
		return denial
	}
	if a.request.Service != own {
		return policy.Deny(policy.SubjectMismatch, "This is the service %s. Send the call to the origin of the one that it names.", own)
	}
	if a.policy.Revoked(a.Identity.Self().KeyHash()) {
		return policy.Deny(policy.ServiceDisabled, "The key of %s's certificate is revoked. Its owner must replace the key.", own)
	}
	return nil
}

// identify adds the user whom the call brings to the request.
func (a *arrival) identify(ctx context.Context) *policy.Denial {
	if a.call.UserToken == "" {
		return nil
	}
	a.request.User, a.request.UserError = a.view.verify(ctx, a.call.UserToken, "")
	if err := a.request.UserError; errors.Is(err, authn.ErrProviderUnreachable) {
		return policy.Deny(policy.UserRequired, "The user token cannot be checked while its identity provider is unreachable. Try again later.").Because("%v", err)
	}
	return nil
}

// reach runs checks 5 to 9.
func (a *arrival) reach(ctx context.Context) (denial *policy.Denial) {
	if denial = a.identify(ctx); denial != nil {
		return denial
	}
	if denial = a.findContract(ctx); denial != nil {
		return denial
	}
	a.refreshIfMissing(ctx)
	if a.access, denial = a.policy.Reach(&a.request, a.view.catalog.Announcement); denial != nil {
		return denial
	}
	a.tool = a.view.catalog.Tool(a.request.Tool)
	return nil
}

// refreshIfMissing asks the tool servers again for a tool that the caller could
// use if only they had it.
func (a *arrival) refreshIfMissing(ctx context.Context) {
	tool := a.request.Tool
	if t := a.view.catalog.Tool(tool); t == nil && a.policy.Entry(a.request.Service).Granted(tool) && a.policy.Offerable(&a.request, nil) == nil {
		a.inbound.service.Tools.Refresh(ctx)
		a.view = a.inbound.view(a.policy)
	}
}

// takeArguments holds a call to the shape of its tool. Of a client stream it
// takes the first message, unless the decision would be the same for any: such a
// tool may speak first. Its errors are fit for the caller.
func (a *arrival) takeArguments(ctx context.Context) error {
	method, c := a.tool.Method, a.call
	if (c.More != nil) != (method != nil && method.ClientStreams) || c.Emit == nil && method != nil && method.ServerStreams {
		return a.refuse(malformed(errors.New("a streaming method can only be called as plain gRPC, in the way that its descriptor says")))
	}
	if a.messages = c.More; c.More == nil {
		return nil
	}
	if _, err := method.Canonical(noArguments); err == nil && !a.access.Settings.ReadsArguments && !a.asksAnyway() {
		return nil
	}
	return a.takeFirstMessage(ctx)
}

// asksAnyway reports whether a tool whose rules read no arguments asks for
// approval, which can then only be of its first message.
func (a *arrival) asksAnyway() bool {
	admitted, denial := a.access.Admit(noArguments)
	return denial == nil && (len(admitted.Facts()) > 0 || admitted.Decide(nil).Effect == policy.EffectAsk)
}

// admit runs checks 10 and 11 on the arguments as the tool server will read them.
func (a *arrival) admit() (denial *policy.Denial) {
	if len(bytes.TrimSpace(a.request.Args)) == 0 {
		a.request.Args = noArguments
	}
	if method := a.tool.Method; method != nil {
		canonical, err := method.Canonical(a.request.Args)
		if err != nil {
			return policy.Deny(policy.InvalidArguments, "The arguments are not valid: %v. Correct them and call again.", err)
		}
		a.request.Args = canonical
	}
	a.admitted, denial = a.access.Admit(a.request.Args)
	return denial
}

// limit is the part of check 12 about rates.
func (a *arrival) limit() *policy.Denial {
	limit := a.access.Settings.Limit
	if limit.Calls == 0 || a.call.Approval != "" { // a resumed call was counted when it asked
		return nil
	}
	return a.inbound.rates.take(rateKey{a.verified().Owner(), a.request.Tool}, limit, a.request.Now)
}

// decide runs checks 13 to 15.
func (a *arrival) decide(ctx context.Context) {
	a.facts = a.admitted.Facts()
	a.fetchFacts(ctx)
	a.decision = a.admitted.Decide(a.facts)
}

// cannotRun is the denial of a decision that is not an allow.
func (a *arrival) cannotRun() *policy.Denial {
	if a.decision.Denial != nil {
		return a.decision.Denial
	}
	denial := policy.Deny(policy.CannotAsk, "This needs approval, which cannot be asked for here. Make it a call of its own.")
	denial.Rule = a.decision.Rule
	return denial
}

func (a *arrival) verified() *call.Verified {
	v := &call.Verified{Caller: a.access.Caller.Name, Subject: a.request.Caller.Subject, Scope: a.access.Scope, Sight: a}
	if user := a.access.User; user != nil {
		v.UserIssuer, v.UserID = user.Issuer, user.ID
	}
	return v
}

// Sees reports whether another tool passes checks 1 to 9 for this call. What a
// write gave may be read by a call that is read-only.
func (a *arrival) Sees(tool string) bool {
	other := a.request
	other.Tool, other.ReadOnly, other.Trace = tool, false, nil
	_, denial := a.policy.Reach(&other, a.view.catalog.Announcement)
	return denial == nil
}
