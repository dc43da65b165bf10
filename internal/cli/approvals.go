package cli

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/approval"
	pb "github.com/postern/postern/proto/postern/v1"
)

func init() { commands = append(commands, approvalsCommand) }

// approvals holds what the subcommands share.
type approvals struct{ session }

func approvalsCommand() *cobra.Command {
	a := &approvals{}
	cmd := group("approvals", "See and judge calls that wait for approval, across all services",
		a.listCommand(), a.showCommand(), a.approveCommand(), a.rejectCommand(), a.needInfoCommand(), a.answerCommand(),
		a.watchCommand(), a.rulesCommand(), a.withdrawCommand())
	a.addFlags(cmd)
	return cmd
}

func (a *approvals) api() pb.ApprovalServiceClient { return pb.NewApprovalServiceClient(a.conn) }

func (a *approvals) get(ctx context.Context, id string) (*pb.Approval, error) {
	response, err := a.api().GetApproval(ctx, &pb.GetApprovalRequest{UserToken: a.token, Id: id})
	return response.GetApproval(), err
}

func (a *approvals) showCommand() *cobra.Command {
	return a.command("show ID", "Show a call exactly, with its facts, risk, rules and verdicts", func(cmd *cobra.Command, args []string) error {
		m, err := a.get(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if wantsJSON(cmd) {
			return printJSON(cmd, newApprovalJSON(m))
		}
		return printApproval(cmd, m)
	})
}

// verdictCommand makes a command that sends m, once flags have filled it in.
func (a *approvals) verdictCommand(use, short string, m *pb.JudgeRequest) *cobra.Command {
	cmd := a.command(use, short, func(cmd *cobra.Command, args []string) error {
		m.UserToken, m.Id = a.token, args[0]
		response, err := a.api().Judge(cmd.Context(), m)
		if err != nil {
			return err
		}
		return printChange(cmd, response.GetApproval())
	})
	cmd.Flags().StringVar(&m.Digest, "digest", "", "refuse unless the approval is still as `show` printed it")
	cmd.Flags().StringVar(&m.Comment, "comment", "", "a note for the requester and the audit log")
	return cmd
}

func (a *approvals) approveCommand() *cobra.Command {
	m := &pb.JudgeRequest{Kind: pb.VerdictKind_VERDICT_KIND_APPROVE}
	cmd := a.verdictCommand("approve ID", "Let a call run once", m)
	cmd.Flags().BoolVar(&m.Remember, "remember", false, "also accept the suggested rule for later calls of this session")
	return cmd
}

func (a *approvals) rejectCommand() *cobra.Command {
	m := &pb.JudgeRequest{Kind: pb.VerdictKind_VERDICT_KIND_REJECT}
	cmd := a.verdictCommand("reject ID", "Refuse a call", m)
	cmd.Flags().StringVar(&m.RuleRef, "rule-ref", "", "the written rule or standard that the call breaks (required)")
	_ = cmd.MarkFlagRequired("rule-ref") // it was just defined
	return cmd
}

func (a *approvals) needInfoCommand() *cobra.Command {
	m := &pb.JudgeRequest{Kind: pb.VerdictKind_VERDICT_KIND_NEED_INFO}
	cmd := a.verdictCommand("need-info ID", "Ask the requester for more before you judge", m)
	cmd.Flags().StringArrayVar(&m.Needs, "need", nil, "a question (may be repeated)")
	cmd.Flags().StringArrayVar(&m.NeedsTools, "tool", nil, "a tool that the requester must first call with success (may be repeated)")
	cmd.MarkFlagsOneRequired("need", "tool")
	return cmd
}

func (a *approvals) answerCommand() *cobra.Command {
	return a.command("answer ID TEXT", "Give what an approver asked for", func(cmd *cobra.Command, args []string) error {
		response, err := a.api().Answer(cmd.Context(), &pb.AnswerRequest{UserToken: a.token, Id: args[0], Answer: args[1]})
		if err != nil {
			return err
		}
		return printChange(cmd, response.GetApproval())
	})
}

func printChange(cmd *cobra.Command, m *pb.Approval) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, newApprovalJSON(m))
	}
	printLine(cmd, "%s  %s  %s  %s", m.GetId(), approval.StateName(m.GetState()), m.GetTool(), progress(m))
	return nil
}

func (a *approvals) withdrawCommand() *cobra.Command {
	return a.command("withdraw ID", "End a remembered rule", func(cmd *cobra.Command, args []string) error {
		if _, err := a.api().WithdrawRememberedRule(cmd.Context(), &pb.WithdrawRememberedRuleRequest{UserToken: a.token, Id: args[0]}); err != nil {
			return err
		}
		if wantsJSON(cmd) {
			return printJSON(cmd, map[string]string{"withdrawn": args[0]})
		}
		printLine(cmd, "%s is withdrawn", args[0])
		return nil
	})
}

// rawJSON is nil for empty text, and a JSON string for text that is not JSON.
func rawJSON(text string) any {
	if text == "" {
		return nil
	}
	if v := jsontext.Value(text); v.IsValid() {
		return v
	}
	return text
}
