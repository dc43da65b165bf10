package cli

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/term"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

// answer is what `call --json` and `resume --json` print.
type answer struct {
	Decision   string           `json:"decision,omitzero"`
	Result     jsontext.Value   `json:"result,omitzero"`
	Content    []jsontext.Value `json:"content,omitzero"`
	IsError    bool             `json:"is_error,omitzero"`
	Degraded   bool             `json:"degraded,omitzero"`
	Reason     string           `json:"reason,omitzero"`
	Rule       string           `json:"rule,omitzero"`
	Code       string           `json:"code,omitzero"`
	Message    string           `json:"message,omitzero"`
	Executed   bool             `json:"executed,omitzero"`
	ApprovalID string           `json:"approval_id,omitzero"`
	Receipt    string           `json:"receipt,omitzero"`
}

// printAnswer prints how a call ended, and returns the exit code for it. Only
// the result goes to standard output, so that it can be piped.
func printAnswer(cmd *cobra.Command, response *pb.CallToolResponse, status error) error {
	if status != nil {
		return printRefusal(cmd, wire.ParseStatus(status))
	}
	r := wire.ParseResult(response)
	a := answer{Decision: audit.Allow, Result: r.Structured, IsError: r.IsError, Degraded: r.Degraded, Receipt: receiptText(r.Receipt)}
	for _, block := range r.Content {
		a.Content = append(a.Content, block)
	}
	show := a.printResult
	if wantsJSON(cmd) {
		show = func(cmd *cobra.Command) error { return printJSON(cmd, a) }
	}
	if err := show(cmd); err != nil || !r.IsError {
		return err
	}
	return exitFailed
}

func (a answer) printResult(cmd *cobra.Command) error {
	if a.Degraded {
		cmd.PrintErrln("The tool is down. This is its last good result.")
	}
	defer cmd.PrintErrln("receipt", term.Line(a.Receipt))
	if a.Result != nil {
		return printJSON(cmd, a.Result)
	}
	for _, block := range a.Content {
		var text struct {
			Type string `json:"type"`
			Text string `json:"text"`
		}
		if json.Unmarshal(block, &text) == nil && text.Type == "text" {
			fmt.Fprintln(cmd.OutOrStdout(), term.Lines(text.Text))
		} else if err := printJSON(cmd, block); err != nil {
			return err
		}
	}
	return nil
}

// printRefusal prints a *call.Denial or *call.Failure, and returns the exit code for it.
func printRefusal(cmd *cobra.Command, err error) error {
	a, text, code := refusal(err)
	if !wantsJSON(cmd) {
		cmd.PrintErrln(term.Lines(text))
	} else if err := printJSON(cmd, a); err != nil {
		return err
	}
	return code
}

func refusal(err error) (a answer, text string, code exitCode) {
	d, denied := errors.AsType[*call.Denial](err)
	if !denied {
		f := call.AsFailure(err)
		return answer{Code: f.Code.String(), Message: f.Message}, fmt.Sprintf("failed (%s): %s", f.Code, f.Message), exitFailed
	}
	a = answer{
		Decision: audit.Deny, Reason: string(d.Reason), Rule: d.Rule, Message: d.Message,
		Executed: d.Executed, ApprovalID: d.ApprovalID, Receipt: receiptText(d.Receipt),
	}
	why := a.Reason
	if d.Rule != "" {
		why += ", rule " + d.Rule
	}
	if d.Pending() {
		a.Decision = audit.Ask
		next := "Once it is approved: sidecar resume " + d.ApprovalID
		if approval.AwaitsAnswer(d) {
			next = "To answer: sidecar approvals answer " + d.ApprovalID + " TEXT"
		}
		return a, fmt.Sprintf("pending (%s): %s\n%s", why, d.Message, next), exitPending
	}
	if d.Executed {
		why += ", after the tool ran"
	}
	return a, fmt.Sprintf("denied (%s): %s", why, d.Message), exitDenied
}

func receiptText(r audit.Receipt) string {
	if r == (audit.Receipt{}) {
		return ""
	}
	return r.String()
}
