package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/policy/cases"
)

func policyExplainCommand() *cobra.Command {
	var call cases.Call
	var casesFile string
	cmd := &cobra.Command{
		Use:   "explain POLICY CALLER [TOOL [JSON]]",
		Short: "Show each check for one call, or everything that a caller can reach and why",
		Example: `  sidecar policy explain policy.yaml support
  sidecar policy explain policy.yaml support refund-reader/refund.read '{"shop":"shop-B"}'
  sidecar policy explain policy.yaml --cases cases.yaml "another shop's order"`,
		Args: cobra.RangeArgs(2, 4),
	}
	callFlags := addExplainFlags(cmd, &call)
	cmd.Flags().StringVar(&casesFile, "cases", "", "explain the case of this `FILE` that is named in place of CALLER")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flag := firstChanged(callFlags); casesFile != "" && (flag != "" || len(args) > 2) {
			return usagef("with --cases, the case describes the whole call; give only POLICY and the case's name")
		} else if flag != "" && len(args) == 2 {
			return usagef("--%s describes one call; name its TOOL too", flag)
		}
		runner, err := loadRunner(args[0])
		switch {
		case err != nil:
			return err
		case casesFile != "":
			return explainCase(cmd, runner, casesFile, args[1])
		case len(args) == 2:
			return explainReach(cmd, runner, args[1])
		case len(args) == 4:
			call.Args = []byte(args[3])
		}
		call.Caller, call.Tool = args[1], args[2]
		return explainCall(cmd, runner, &call)
	}
	return cmd
}

func addExplainFlags(cmd *cobra.Command, call *cases.Call) *pflag.FlagSet {
	flags := pflag.NewFlagSet("call", pflag.ContinueOnError)
	asInACase := func(name string, into any, usage string) {
		flags.Func(name, usage, func(text string) error { return yamlfile.Decode("--"+name, []byte(text), into) })
	}
	asInACase("user", &call.User, "the end user, in `YAML` or JSON: {id: u-1, roles: [admin], scope: {region: east-1}}")
	asInACase("contract", &call.Contract, "the contract, in `YAML` or JSON: {task: T-1, issuer: lead, holder: worker, tools: [repo/*]}")
	asInACase("facts", &call.Facts, "the result of each fact, in `YAML` or JSON: {part: {locked: false}}")
	asInACase("now", &call.Now, "the `TIME` of the call, such as 2027-01-02T15:04:05Z")
	flags.StringVar(&call.Intent, "intent", "", "what the user is taken to want")
	flags.Float64Var(&call.Confidence, "confidence", 1, "how sure the intent is, from 0 to 1")
	flags.StringVar(&call.Key, "key", "", "the call's idempotency key")
	flags.BoolVar(&call.ReadOnly, "read-only", false, "use only read-only tools")
	flags.BoolVar(&call.DontAsk, "dont-ask", false, "be denied rather than ask for approval")
	cmd.Flags().AddFlagSet(flags)
	return flags
}

func firstChanged(flags *pflag.FlagSet) (name string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			name = cmp.Or(name, f.Name)
		}
	})
	return name
}

func explainCase(cmd *cobra.Command, runner *cases.Runner, file, name string) error {
	all, err := loadCases(file)
	if err != nil {
		return err
	}
	var names []string
	for _, c := range all {
		names = append(names, c.Name)
	}
	switch named := slices.DeleteFunc(all, func(c cases.Case) bool { return c.Name != name }); len(named) {
	case 0:
		return usagef("%s has no case %q; %s", file, name, yamlfile.Hint(name, names))
	case 1:
		return explainCall(cmd, runner, &named[0].Call)
	default:
		return named[1].Pos.Errorf("the case on line %d has this name too; rename one", named[0].Pos.Line)
	}
}

func explainCall(cmd *cobra.Command, runner *cases.Runner, call *cases.Call) error {
	out, err := runner.Run(call)
	if err != nil {
		return usageError{err}
	}
	if wantsJSON(cmd) {
		return printJSON(cmd, struct {
			*cases.Outcome
			policy.Trace
		}{out, out.Trace})
	}
	for _, step := range out.Trace.Steps {
		if step.Denial == nil {
			printLine(cmd, "%2d  %-16s ok", step.Check, step.Name)
		} else {
			printLine(cmd, "%2d  %-16s %s", step.Check, step.Name, step.Denial.Reason)
		}
		if step.Name == "rules" {
			printRuleOutcomes(cmd, out.Trace.Rules)
		}
	}
	printLine(cmd, "")
	return printTable(cmd, outcomeRows(out))
}

func printRuleOutcomes(cmd *cobra.Command, rules []policy.RuleOutcome) {
	for _, r := range rules {
		outcome := "does not match"
		if r.Error != "" {
			outcome = "fails (" + r.Error + ")"
		} else if r.Matched {
			outcome = "matches"
		}
		printLine(cmd, "      %s %s (%s) %s%s", r.Effect, r.Rule, r.Source, outcome, labelled(": ", oneLine(r.When)))
	}
}

func outcomeRows(out *cases.Outcome) [][]string {
	rows := [][]string{
		{"decision", out.Decision}, {"reason", out.Reason}, {"rule", out.Rule}, {"approvers", strings.Join(out.Approvers, ", ")},
		{"caller is told", out.Message}, {"log is told", out.Detail}, {"scope", scopeText(out.Scope)}, {"result", string(out.Result)},
	}
	if out.Risk != 0 {
		rows = append(rows, []string{"risk", fmt.Sprint(out.Risk)})
	}
	if out.Visible != nil {
		rows = append(rows, []string{"visible", cmp.Or(strings.Join(out.Visible, ", "), "nothing")})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

func explainReach(cmd *cobra.Command, runner *cases.Runner, caller string) error {
	survey, err := runner.Survey(caller)
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(cmd, survey)
	}
	printLine(cmd, "%s has the roles: %s; and at most the scope: %s", survey.Caller,
		cmp.Or(strings.Join(survey.Roles, ", "), "none"), cmp.Or(scopeText(survey.Scope), "none"))
	hidden := [][]string{{"OUT OF REACH", "WHY"}}
	for _, reach := range survey.Tools {
		if reach.Visible {
			printReach(cmd, reach)
		} else {
			hidden = append(hidden, []string{reach.Tool, reach.WhyNot})
		}
	}
	if len(hidden) == 1 {
		return nil
	}
	printLine(cmd, "")
	return printTable(cmd, hidden)
}

func printReach(cmd *cobra.Command, r cases.Reach) {
	line := func(label, text string) {
		if text != "" {
			printLine(cmd, "  %-19s %s", label, text)
		}
	}
	printLine(cmd, "")
	printLine(cmd, "%s", r.Tool)
	line("by its role", strings.Join(r.Roles, ", "))
	line("for a user who is", strings.Join(r.UserRoles, " or "))
	line("for one who is also", strings.Join(r.FurtherUserRoles, " or "))
	line("with the intent", strings.Join(r.Intents, " or "))
	line("by contract from", strings.Join(r.Issuers, " or "))
	line("within its scope of", strings.Join(r.Scoped, ", "))
	for _, rule := range r.Rules {
		line("rule", rule.ID+": "+rule.Effect+labelled(" ", strings.Join(rule.Approvers, " or "))+
			labelled(", for ", strings.Join(rule.Roles, " or "))+labelled(", when ", oneLine(rule.When)))
	}
	line("if no rule matches", r.Otherwise)
	if r.DontAsk {
		line("dont_ask", "every ask is a denial")
	}
}

func scopeText(scope policy.Scope) string {
	var parts []string
	for _, dimension := range slices.Sorted(maps.Keys(scope)) {
		parts = append(parts, dimension+" = "+strings.Join(scope[dimension], ", "))
	}
	return strings.Join(parts, "; ")
}

// labelled puts a label before text, unless the text is empty.
func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}

func oneLine(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", " ") }
