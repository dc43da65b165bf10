package grpc_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
)

func TestAnApprovalCoversExactlyOneNumberAndRunsOnce(t *testing.T) {
	s := openShop(t)
	asked, next := order(`shop_id: "large" id: 9007199254740992`), order(`shop_id: "large" id: 9007199254740993`)
	pending := s.call(t, "Place", asked)
	id := testbed.Denied(t, pending.denial(), policy.ApprovalPending).ApprovalID
	if got := pending.trailers[call.HeaderApprovalID]; !slices.Equal(got, []string{id}) {
		t.Errorf("the trailers name %v, want %s", got, id)
	}
	s.approve(t, id)
	testbed.Denied(t, s.call(t, "Place", next).denial(), policy.ApprovalPending)
	if a := s.call(t, "Get", asked, call.HeaderApprovalID, id); a.err == nil {
		t.Error("the approval was resumed through another method")
	}
	s.saw(t, 0)
	for range 2 {
		s.call(t, "Place", asked, call.HeaderApprovalID, id).is(t, asked)
	}
	s.saw(t, 1)
}

func TestAKeyedCallRunsOnceWhateverBecomesOfTheServer(t *testing.T) {
	s := openShop(t)
	place := func(key string) answer { return s.call(t, "Place", order(`id: 1`), "postern-key", key) }

	s.does(says("hi", 0, codes.Unavailable))
	for range 2 {
		if a := place("answered"); status.Code(a.err) != codes.Unavailable || !strings.HasSuffix(a.err.Error(), "hi") {
			t.Errorf("the server's own error became %v", a.err)
		}
	}
	s.saw(t, 1)

	s.does(func(v *visit) error { go s.server.Stop(); <-v.Context().Done(); return nil })
	if a := place("lost"); a.err == nil {
		t.Fatal("a call succeeded on a lost connection")
	}
	s.saw(t, 1)
	if a := place("unsent"); status.Code(a.err) != codes.Unavailable {
		t.Errorf("with the server down: %v", a.err)
	}

	s.does(echo)
	s.serve(t)
	testbed.Eventually(t, "the unsent call runs", func() bool { return place("unsent").err == nil })
	testbed.Denied(t, place("lost").denial(), policy.OutcomeUnknown)
	s.saw(t, 1)
}

func TestAStreamMayAskAboutItsFirstMessage(t *testing.T) {
	s, asked := openShop(t), order(`shop_id: "large"`)
	for _, method := range []string{"Watch", "Upload", "Chat"} {
		s.does(echo)
		id := testbed.Denied(t, s.call(t, method, asked).denial(), policy.ApprovalPending).ApprovalID
		s.approve(t, id)
		s.call(t, method, asked, call.HeaderApprovalID, id).is(t, asked)
		if a := s.call(t, method, asked, call.HeaderApprovalID, id); testbed.Reason(a.denial()) == "" {
			t.Errorf("%s again: %s", method, a)
		}
		s.saw(t, 1)
	}
}

func (s *shop) approve(t *testing.T, id string) {
	t.Helper()
	if out := s.CLI("approvals", "approve", id, "--identity", must(s.Identity("boss")), "--policy", s.PolicyFile()); out.Code != 0 {
		t.Fatal(out)
	}
}
