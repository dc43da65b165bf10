package approval

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Gate is what the Service needs of the inbound gate.
type Gate interface {
	// Identify verifies the peer of ctx and its user token, by the policy in
	// force. It records a refusal.
	Identify(ctx context.Context, userToken string) (Party, error)
	// RefuseApprover records that a party's verdict, answer or withdrawal was refused.
	RefuseApprover(by Party, id string, why *call.Denial)
	// Serves reports whether the service has a tool of this bare name.
	Serves(tool string) bool
	// Name returns the service's name in the registry.
	Name() string
}

// Service is the ApprovalService of one service's mTLS port.
type Service struct {
	pb.UnimplementedApprovalServiceServer
	Ledger *Ledger
	Gate   Gate
	// Draining ends watches, so that they do not hold up a shutdown.
	Draining func() bool
}

var errDraining = call.Failf(codes.Unavailable, "the sidecar is stopping; watch again")

func status(err error) error { return wire.Status(Explain(err)) }

func (s *Service) viewer(ctx context.Context, token string) (*viewer, error) {
	party, err := s.Gate.Identify(ctx, token)
	if err != nil {
		return nil, err
	}
	return newViewer(party, s.Ledger.options.Policy()), nil
}

// read answers a request that changes nothing.
func (s *Service) read(ctx context.Context, token string, answer func(*viewer) error) error {
	v, err := s.viewer(ctx, token)
	if err == nil {
		err = answer(v)
	}
	return status(err)
}

// change answers a request to change id, and records it if it is refused.
func (s *Service) change(ctx context.Context, token, id string, answer func(*viewer) error) error {
	return s.read(ctx, token, func(v *viewer) error {
		err := answer(v)
		if refusal, ok := errors.AsType[*call.Denial](err); ok {
			s.Gate.RefuseApprover(v.Party, id, refusal)
		}
		return err
	})
}

// ListApprovals implements pb.ApprovalServiceServer.
func (s *Service) ListApprovals(ctx context.Context, m *pb.ListApprovalsRequest) (*pb.ListApprovalsResponse, error) {
	var p fanout.Page[*pb.Approval]
	err := s.read(ctx, m.GetUserToken(), func(v *viewer) error {
		before, err := fanout.ParseToken(m.GetPageToken())
		if err == nil && s.is(m.GetService()) {
			p, err = s.Ledger.list(ctx, v, m.GetStates(), before, fanout.PageSize(m.GetPageSize()))
		}
		return err
	})
	return &pb.ListApprovalsResponse{Approvals: p.Items, NextPageToken: p.NextToken()}, err
}

func (s *Service) is(service string) bool { return service == "" || service == s.Gate.Name() }

// GetApproval implements pb.ApprovalServiceServer.
func (s *Service) GetApproval(ctx context.Context, m *pb.GetApprovalRequest) (*pb.GetApprovalResponse, error) {
	response := &pb.GetApprovalResponse{}
	return response, s.read(ctx, m.GetUserToken(), func(v *viewer) error {
		return s.Ledger.store.View(ctx, func(tx *store.Tx) error {
			r, err := v.find(tx, m.GetId())
			if err == nil {
				response.Approval, err = v.show(tx, r)
			}
			return err
		})
	})
}

// WatchApprovals implements pb.ApprovalServiceServer.
func (s *Service) WatchApprovals(m *pb.WatchApprovalsRequest, stream grpc.ServerStreamingServer[pb.WatchApprovalsResponse]) error {
	ctx := stream.Context()
	return s.read(ctx, m.GetUserToken(), func(*viewer) error {
		var revision int64
		if err := s.Ledger.store.View(ctx, func(tx *store.Tx) (err error) { revision, err = lastRevision(tx); return err }); err != nil {
			return err
		}
		if err := stream.Send(&pb.WatchApprovalsResponse{Event: &pb.WatchApprovalsResponse_Watching{Watching: s.Gate.Name()}}); err != nil {
			return err
		}
		return s.Ledger.poll(ctx, anyApproval, func() (bool, error) { return false, s.sendChanges(m, stream, &revision) })
	})
}

// sendChanges checks the watcher anew before each batch.
func (s *Service) sendChanges(m *pb.WatchApprovalsRequest, stream grpc.ServerStreamingServer[pb.WatchApprovalsResponse], revision *int64) error {
	for more := true; more; {
		if s.Draining() {
			return errDraining
		}
		v, err := s.viewer(stream.Context(), m.GetUserToken())
		if err != nil {
			return err
		}
		var changed []*pb.Approval
		changed, *revision, more, err = s.Ledger.changedSince(stream.Context(), v, *revision)
		for i := 0; i < len(changed) && err == nil; i++ {
			err = stream.Send(&pb.WatchApprovalsResponse{Event: &pb.WatchApprovalsResponse_Approval{Approval: changed[i]}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Judge implements pb.ApprovalServiceServer.
func (s *Service) Judge(ctx context.Context, m *pb.JudgeRequest) (*pb.JudgeResponse, error) {
	response := &pb.JudgeResponse{}
	return response, s.change(ctx, m.GetUserToken(), m.GetId(), func(by *viewer) error {
		v, err := parseVerdict(m, s.Gate.Name())
		if err == nil {
			response.Approval, err = s.Ledger.judge(ctx, by, m.GetId(), m.GetDigest(), v, s.checkTools(v.Tools))
		}
		return err
	})
}

// checkTools keeps a misspelt name from holding an approval until it expires.
func (s *Service) checkTools(tools []string) error {
	if at := slices.IndexFunc(tools, func(tool string) bool { return !s.Gate.Serves(tool) }); at >= 0 {
		return refuse(policy.InvalidArguments, "%s has no tool %q for the requester to call", s.Gate.Name(), tools[at])
	}
	return nil
}

// Limits on what approvers and requesters write.
const (
	maxVerdictText = 4 << 10
	maxAnswer      = 8 << 10
	maxNeeds       = 20
)

func parseVerdict(m *pb.JudgeRequest, service string) (verdict, error) {
	v := verdict{Kind: m.GetKind(), Comment: m.GetComment(), RuleRef: strings.TrimSpace(m.GetRuleRef()), Remember: m.GetRemember(), Needs: m.GetNeeds()}
	for _, tool := range m.GetNeedsTools() {
		v.Tools = append(v.Tools, strings.TrimPrefix(tool, service+"/"))
	}
	v.Awaited = slices.Clone(v.Tools)
	if problem := v.problem(); problem != "" {
		return v, refuse(policy.InvalidArguments, "%s", problem)
	}
	return v, nil
}

func (v *verdict) problem() string {
	needs := slices.Concat(v.Needs, v.Tools)
	switch {
	case verdictNames[v.Kind] == "":
		return "A verdict must be approve, reject or need-info"
	case v.Kind == reject && v.RuleRef == "":
		return "A rejection needs a rule_ref: the rule or standard that the call breaks"
	case v.Remember && v.Kind != approve:
		return "Only an approval can be remembered"
	case v.Kind == needInfo && len(needs) == 0:
		return "Say what is needed: questions, tools or both"
	case v.Kind != needInfo && len(needs) > 0:
		return "Only need-info lists what is needed"
	case slices.ContainsFunc(needs, func(need string) bool { return strings.TrimSpace(need) == "" }):
		return "Something that is needed is blank"
	case len(needs) > maxNeeds || len(v.Comment)+len(v.RuleRef)+len(strings.Join(needs, "")) > maxVerdictText:
		return "A verdict may hold 4 KiB of text and 20 needs"
	}
	return ""
}

// Answer implements pb.ApprovalServiceServer.
func (s *Service) Answer(ctx context.Context, m *pb.AnswerRequest) (*pb.AnswerResponse, error) {
	response := &pb.AnswerResponse{}
	return response, s.change(ctx, m.GetUserToken(), m.GetId(), func(by *viewer) (err error) {
		if strings.TrimSpace(m.GetAnswer()) == "" || len(m.GetAnswer()) > maxAnswer {
			return refuse(policy.InvalidArguments, "An answer must have some text, and at most 8 KiB")
		}
		response.Approval, err = s.Ledger.answer(ctx, by, m.GetId(), m.GetAnswer())
		return err
	})
}

// ListRememberedRules implements pb.ApprovalServiceServer.
func (s *Service) ListRememberedRules(ctx context.Context, m *pb.ListRememberedRulesRequest) (*pb.ListRememberedRulesResponse, error) {
	var p fanout.Page[*pb.RememberedRule]
	err := s.read(ctx, m.GetUserToken(), func(v *viewer) error {
		before, err := fanout.ParseToken(m.GetPageToken())
		if err == nil && s.is(m.GetService()) {
			p, err = s.Ledger.listRemembered(ctx, v, before)
		}
		return err
	})
	return &pb.ListRememberedRulesResponse{Rules: p.Items, NextPageToken: p.NextToken()}, err
}

// WithdrawRememberedRule implements pb.ApprovalServiceServer.
func (s *Service) WithdrawRememberedRule(ctx context.Context, m *pb.WithdrawRememberedRuleRequest) (*pb.WithdrawRememberedRuleResponse, error) {
	return &pb.WithdrawRememberedRuleResponse{}, s.change(ctx, m.GetUserToken(), m.GetId(), func(by *viewer) error {
		return s.Ledger.withdraw(ctx, by, m.GetId())
	})
}
