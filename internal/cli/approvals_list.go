package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/term"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func (a *approvals) listCommand() *cobra.Command {
	request := &pb.ListApprovalsRequest{PageSize: 200}
	var states []string
	var limit uint
	cmd := a.command("list", "List the calls that wait for a verdict, newest first", func(cmd *cobra.Command, _ []string) error {
		var all []*pb.Approval
		request.UserToken = a.token
		problems, err := eachPage(func(token string) (pageOfAll, bool, error) {
			request.PageToken = token
			response, err := a.api().ListApprovals(cmd.Context(), request)
			all = append(all, response.GetApprovals()...)
			return response, limit > 0 && uint(len(all)) > limit, err
		})
		if err != nil {
			return err
		}
		more := limit > 0 && uint(len(all)) > limit
		if more {
			all = all[:limit]
		}
		return printApprovals(cmd, all, more, problems)
	})
	cmd.PreRunE = func(*cobra.Command, []string) (err error) { request.States, err = parseStates(states); return err }
	cmd.Flags().StringVar(&request.Service, "service", "", "only this service's")
	cmd.Flags().StringSliceVar(&states, "state", nil, "states to list, or all (default pending,needs-info)")
	cmd.Flags().UintVar(&limit, "limit", 1000, "the most to list, or 0 for no limit")
	return cmd
}

func parseStates(names []string) (states []approval.State, err error) {
	for _, name := range names {
		var known []string
		before := len(states)
		for state := approval.State(1); pb.ApprovalState_name[int32(state)] != ""; state++ {
			if known = append(known, approval.StateName(state)); strings.EqualFold(name, "all") || strings.EqualFold(name, approval.StateName(state)) {
				states = append(states, state)
			}
		}
		if len(states) == before {
			return nil, usagef("%q is not a state; use all, %s", name, strings.Join(known, ", "))
		}
	}
	return states, nil
}

type pageOfAll interface {
	GetNextPageToken() string
	GetProblems() []*pb.ServiceProblem
}

// unlisted says, for each service that is missing from a list, why.
type unlisted map[string]string

// eachPage calls fetch until it has had enough or there is no more.
func eachPage(fetch func(token string) (page pageOfAll, enough bool, err error)) (unlisted, error) {
	problems := unlisted{}
	for token := ""; ; {
		page, enough, err := fetch(token)
		if err != nil {
			return nil, err
		}
		for _, p := range page.GetProblems() {
			problems[p.GetService()] = problemText(p)
		}
		if token = page.GetNextPageToken(); token == "" || enough {
			return problems, nil
		}
	}
}

func problemText(p *pb.ServiceProblem) string {
	return cmp.Or(p.GetReason(), "unreachable") + ": " + p.GetMessage()
}

// printListed prints a table, or else the words for an empty one, and then what is missing from it.
func printListed(cmd *cobra.Command, rows [][]string, none string, problems unlisted) error {
	for service, why := range problems {
		defer cmd.PrintErrln(term.Line(fmt.Sprintf("%s is not listed (%s)", service, why)))
	}
	if len(rows) > 1 {
		return printTable(cmd, rows)
	}
	if err := problems.failIfEmpty(0); err != nil {
		cmd.PrintErrln("Nothing was found, but these services may have some:")
		return err
	}
	printLine(cmd, "%s", none)
	return nil
}

// failIfEmpty keeps a list from passing for empty while a service that is in use is missing from it.
func (u unlisted) failIfEmpty(found int) error {
	for _, why := range u {
		if found == 0 && !strings.HasPrefix(why, string(policy.ServiceDisabled)+":") {
			return exitFailed
		}
	}
	return nil
}

func printApprovals(cmd *cobra.Command, all []*pb.Approval, more bool, problems unlisted) error {
	if wantsJSON(cmd) {
		listed := map[string]any{"approvals": convert(all, newApprovalJSON), "more": more, "problems": problems}
		return cmp.Or(printJSON(cmd, listed), problems.failIfEmpty(len(all)))
	}
	rows := [][]string{{"ID", "STATE", "TOOL", "REQUESTER", "RISK", "APPROVALS", "EXPIRES"}}
	for _, m := range all {
		rows = append(rows, []string{m.GetId(), approval.StateName(m.GetState()), m.GetTool(), partyName(m.GetRequester()),
			riskText(m), progress(m), timeText(m.GetExpires())})
	}
	if more {
		defer cmd.PrintErrln("There are more. Raise --limit to see them.")
	}
	return printListed(cmd, rows, "No approvals.", problems)
}

func (a *approvals) rulesCommand() *cobra.Command {
	request := &pb.ListRememberedRulesRequest{}
	cmd := a.command("rules", "List the remembered rules that are in force", func(cmd *cobra.Command, _ []string) error {
		var all []*pb.RememberedRule
		problems, err := eachPage(func(token string) (pageOfAll, bool, error) {
			request.UserToken, request.PageToken = a.token, token
			response, err := a.api().ListRememberedRules(cmd.Context(), request)
			all = append(all, response.GetRules()...)
			return response, false, err
		})
		if err != nil {
			return err
		}
		return printRules(cmd, all, problems)
	})
	cmd.Flags().StringVar(&request.Service, "service", "", "only this service's")
	return cmd
}

func printRules(cmd *cobra.Command, all []*pb.RememberedRule, problems unlisted) error {
	if wantsJSON(cmd) {
		return cmp.Or(printJSON(cmd, map[string]any{"rules": convert(all, newRuleJSON), "problems": problems}), problems.failIfEmpty(len(all)))
	}
	rows := [][]string{{"ID", "RULE", "TOOL", "REQUESTER", "SESSION", "USES LEFT", "EXPIRES", "FIXED"}}
	for _, m := range all {
		rows = append(rows, []string{m.GetId(), m.GetRule(), m.GetTool(), partyName(m.GetRequester()), m.GetSession(),
			strconv.Itoa(int(m.GetUsesLeft())), timeText(m.GetExpires()), m.GetSuggestion().GetFixedJson()})
	}
	return printListed(cmd, rows, "No remembered rules.", problems)
}

func (a *approvals) watchCommand() *cobra.Command {
	request := &pb.WatchApprovalsRequest{}
	cmd := a.command("watch", "Print each approval as it is made or changes", func(cmd *cobra.Command, _ []string) error {
		request.UserToken = a.token
		stream, err := a.api().WatchApprovals(cmd.Context(), request)
		for err == nil {
			var event *pb.WatchApprovalsResponse
			if event, err = stream.Recv(); err == nil {
				err = printWatched(cmd, event)
			}
		}
		if cmd.Context().Err() != nil {
			err = nil // an interrupt is how a watch ends
		}
		return err
	})
	cmd.Flags().StringVar(&request.Service, "service", "", "only this service's")
	return cmd
}

func printWatched(cmd *cobra.Command, event *pb.WatchApprovalsResponse) error {
	if m := event.GetApproval(); m != nil {
		return printChange(cmd, m)
	}
	if p := event.GetProblem(); p != nil {
		cmd.PrintErrln(term.Line(fmt.Sprintf("%s is not being watched (%s)", p.GetService(), problemText(p))))
	} else {
		cmd.PrintErrln(term.Line("watching " + event.GetWatching()))
	}
	return nil
}
