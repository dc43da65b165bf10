package authn_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/svid/jwtsvid"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func follow(t *testing.T, agent *authntest.Agent, wantID string) *authn.Source {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	source, err := authn.OpenWorkloadAPI(ctx, agent.Addr(), wantID, nil)
	check(t, err)
	t.Cleanup(source.Close)
	return source
}

func TestWorkloadAPIPicksRotatesAndFederates(t *testing.T) {
	t.Parallel()
	ca, partner := authntest.NewCA(t, "example.org"), authntest.NewCA(t, "partner.org")
	agent := authntest.NewAgent(t, ca, time.Hour, "a", "b")
	a, b := follow(t, agent, ""), follow(t, agent, ca.Subject("b"))
	s := serve(t, b)
	check(t, s.callOnce(a))
	if s.caller.Load().Subject() != ca.Subject("a") || b.Self().Subject() != ca.Subject("b") {
		t.Fatalf("%s called %s", s.caller.Load().Subject(), b.Self().Subject())
	}
	first := b.Self()
	agent.Federate(partner)
	eventually(t, "the SVID rotates", func() bool { return b.Self() != first })
	wantEachSpeaksOnlyForItself(t, b, ca, partner)
	agent.Federate()
	eventually(t, "the federation ends", func() bool { return !admits(b, partner, partner.Subject("a")) })
}

func TestAnSVIDServesUntilItExpiresAndReturnsWithTheAgent(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	s := serve(t, authntest.NewSource(t, ca, "refund"))
	agent := authntest.NewAgent(t, ca, 3*time.Second, "agent")
	source := follow(t, agent, "")
	agent.Stop()
	eventually(t, "the outage shows", hasProblem(source, agent.Addr()))
	check(t, s.callOnce(source))

	time.Sleep(time.Until(source.Self().NotAfter()) + time.Millisecond)
	if _, err := source.SVID(); !errors.Is(err, authn.ErrExpired) {
		t.Errorf("SVID says %v", err)
	}
	wantError(t, s.callOnce(source), "no valid SVID", "check that the agent runs")

	agent.Rotate()
	agent.Start()
	eventually(t, "it recovers", func() bool { return source.Problem() == nil })
	check(t, s.callOnce(source))
}

func TestNoStatusEndsTheWatch(t *testing.T) {
	t.Parallel()
	agent := authntest.NewAgent(t, authntest.NewCA(t, "example.org"), time.Hour, "agent")
	source := follow(t, agent, "")
	for _, code := range []codes.Code{codes.PermissionDenied, codes.InvalidArgument, codes.Canceled} {
		before := source.Self()
		agent.Refuse(code)
		eventually(t, "the refusal shows", hasProblem(source, code.String()))
		agent.Rotate()
		eventually(t, "it recovers", func() bool { return source.Self() != before && source.Problem() == nil })
	}
}

func TestOpeningSaysWhyNoSVIDArrived(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	agent := authntest.NewAgent(t, ca, time.Hour, "a")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	for _, c := range []struct{ socket, id, cause string }{
		{agent.Addr(), ca.Subject("b"), "offers spiffe://example.org/a, but not"},
		{agent.Addr(), "b", "is not a SPIFFE ID"},
		{agent.Addr() + ".missing", "", "agent runs"},
	} {
		_, err := authn.OpenWorkloadAPI(ctx, c.socket, c.id, nil)
		wantError(t, err, c.cause)
	}
}

func TestJWTsAreCachedByAudience(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	agent := authntest.NewAgent(t, ca, time.Hour, "a", "b")
	source := follow(t, agent, ca.Subject("b"))
	token := must(source.JWT(t.Context(), "vault"))
	if id := must(jwtsvid.ParseInsecure(token, []string{"vault"})).ID.String(); id != ca.Subject("b") {
		t.Errorf("the token is for %s", id)
	}
	if must(source.JWT(t.Context(), "vault")) != token {
		t.Error("the token was fetched twice")
	}
	agent.Stop()
	_, err := source.JWT(t.Context(), "billing")
	wantError(t, err, "billing")
	if _, err := authntest.NewSource(t, ca, "c").JWT(t.Context(), "vault"); !errors.Is(err, authn.ErrNoJWT) {
		t.Errorf("a file source says %v", err)
	}
}
