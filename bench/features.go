package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/bench/internal/h2"
	"github.com/postern/postern/bench/internal/order"
	"github.com/postern/postern/bench/internal/report"
	"github.com/postern/postern/bench/internal/rig"
	"github.com/postern/postern/bench/internal/tool"
	"github.com/postern/postern/pkg/authn/devca"
	pb "github.com/postern/postern/proto/postern/v1"
)

const (
	syncedWrite  = "Write, audit synced first"
	keyedWrite   = "Write with an idempotency key"
	contractRead = "Read under a contract"
)

const task = "read-orders"

var usual = order.Sized(small)

func features(s *session) error {
	return s.withPostern(tool.ToolService, func(r *rig.Rig, clerk rig.Contestant) error {
		portal, noPortal := r.Agent("portal")
		manager, noManager := r.Agent("manager")
		token, noToken := r.CA.Token(devca.Token{User: "ann", Roles: []string{"clerk"}, Claims: map[string]any{"shops": []string{"north"}}})
		if err := errors.Join(noPortal, noManager, noToken); err != nil {
			return err
		}
		judge, err := tool.DialGRPC(manager.Target.Address)
		if err != nil {
			return err
		}
		defer judge.Close()
		if err := delegate(judge); err != nil {
			return err
		}
		withManager := clerk
		withManager.PIDs = append([]int{manager.PIDs[0]}, clerk.PIDs...)
		return s.compareFeatures([]entry{
			calling("Read", clerk, busy, callOf("read", nil)),
			calling("Read with a user token", portal, busy, callOf("read", &pb.CallOptions{UserToken: token})),
			calling("Read with a fact", clerk, busy, callOf("informed", nil)),
			calling("Read with redaction", clerk, busy, redacted),
			calling(contractRead, clerk, busy, callOf("read", &pb.CallOptions{Task: task})),
			calling(syncedWrite, clerk, busy, callOf("write", nil)),
			calling(keyedWrite, clerk, busy, keyed),
			calling("Ask, approve and resume", withManager, busy, func(c *h2.Client) error { return approved(c, judge) }),
		})
	})
}

// compareFeatures gives each entry's rate as a share of the first's.
func (s *session) compareFeatures(entries []entry) error {
	scores, err := s.race(entries, s.cell)
	if err != nil {
		return err
	}
	base := scores[0].PerSecond
	s.show(scoreTable("Postern: kinds of call, 256 B, 64 in flight", scores, column{"Of reads", func(o score) string { return report.Ratio(o.PerSecond, base) }}))
	goals := map[string]float64{contractRead: 0.8, syncedWrite: 0.5, keyedWrite: 0.25}
	for _, o := range scores {
		if goal, ok := goals[o.name]; ok {
			s.atLeast(o.name+", against reads", o.PerSecond/base, goal, "x")
		}
	}
	return nil
}

func callOf(name string, options *pb.CallOptions) func(*h2.Client) error {
	return func(c *h2.Client) error { return tool.CallTool(c, "shop/"+name, usual.Fresh(), options) }
}

// delegate gives the clerk a contract with a budget, which each call then draws on.
func delegate(manager *h2.Client) error {
	terms := &pb.Terms{Task: task, Goal: "Read orders", Holder: "clerk", Tools: []string{"shop/read"}, MaxCalls: 100_000_000}
	return tool.Invoke(manager, pb.ContractService_CreateContract_FullMethodName, &pb.CreateContractRequest{Terms: terms}, &pb.CreateContractResponse{})
}

func keyed(c *h2.Client) error {
	o := usual.Fresh()
	return tool.CallTool(c, "shop/write", o, &pb.CallOptions{IdempotencyKey: o.ID})
}

func redacted(c *h2.Client) error {
	const address = "ann@example.com"
	o, response := usual.Fresh(), &pb.CallToolResponse{}
	o.Note = address + " " + o.Note[len(address)+1:]
	if err := tool.Invoke(c, pb.ToolService_CallTool_FullMethodName, &pb.CallToolRequest{Tool: "shop/redacted", ArgumentsJson: o.JSON()}, response); err != nil {
		return err
	}
	return order.Check(response.GetResultJson(), strings.Replace(o.JSON(), address, "[REDACTED:email]", 1))
}

func approved(agent, judge *h2.Client) error {
	o, resumed := usual.Fresh(), &pb.ResumeCallResponse{}
	id, err := approvalID(tool.CallTool(agent, "shop/asked", o, nil))
	if err != nil {
		return err
	}
	if err := tool.Invoke(judge, pb.ApprovalService_Judge_FullMethodName, &pb.JudgeRequest{Id: id, Kind: pb.VerdictKind_VERDICT_KIND_APPROVE}, &pb.JudgeResponse{}); err != nil {
		return err
	}
	if err := tool.Invoke(agent, pb.ToolService_ResumeCall_FullMethodName, &pb.ResumeCallRequest{ApprovalId: id}, resumed); err != nil {
		return err
	}
	return order.Check(resumed.GetResult().GetResultJson(), o.JSON())
}

// approvalID reads it from the outcome of a call that has to wait.
func approvalID(outcome error) (string, error) {
	if outcome == nil {
		return "", errors.New("a call ran without approval")
	}
	refusal, _ := errors.AsType[h2.Status](outcome)
	var details status.Status
	var info errdetails.ErrorInfo
	encoded, err := base64.RawStdEncoding.DecodeString(refusal.Details)
	if err != nil || proto.Unmarshal(encoded, &details) != nil || len(details.GetDetails()) == 0 ||
		details.GetDetails()[0].UnmarshalTo(&info) != nil || info.GetReason() != "APPROVAL_PENDING" {
		return "", fmt.Errorf("a call was not held for approval: %w", outcome)
	}
	return info.GetMetadata()["approval_id"], nil
}
