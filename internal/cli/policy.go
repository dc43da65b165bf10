package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/policysource"
	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/policy/cases"
)

func init() { commands = append(commands, policyCommand) }

func policyCommand() *cobra.Command {
	return group("policy", "Draft, check, test, explain, replay and publish a policy",
		policyInitCommand(), policyCheckCommand(), policyTestCommand(), policyExplainCommand(), policyReplayCommand(), policyPublishCommand())
}

// policyReport is what policy check finds. An error has a file and a line unless the policy cannot be read.
type policyReport struct {
	Valid    bool             `json:"valid"`
	Hash     string           `json:"hash,omitempty"`
	Errors   []policy.Warning `json:"errors"`
	Warnings []policy.Warning `json:"warnings"`
}

func policyCheckCommand() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use: "check POLICY", Short: "Find the errors in a policy, and what is valid but probably not meant", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report := checkPolicy(args[0])
			if err := printPolicyReport(cmd, args[0], report, strict); err != nil {
				return err
			}
			return failedIf(!report.Valid || strict && len(report.Warnings) > 0)
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	return cmd
}

func failedIf(failed bool) error {
	if failed {
		return exitFailed
	}
	return nil
}

func checkPolicy(path string) policyReport {
	p, err := policysource.Load(path)
	if err == nil {
		return policyReport{Valid: true, Hash: p.Hash(), Warnings: append(issuerWarnings(p), p.Warnings()...)}
	}
	var report policyReport
	faults, _ := errors.AsType[yamlfile.Errors](yamlfile.Join(err))
	for _, fault := range faults {
		at := cmp.Or(locatedError(fault), &yamlfile.Error{Pos: yamlfile.Pos{File: path}, Err: fault})
		report.Errors = append(report.Errors, policy.Warning{File: at.Pos.File, Line: at.Pos.Line, Message: at.Err.Error()})
	}
	return report
}

// issuerWarnings are no errors, because a sidecar's own jwks may stand in for an issuer's URL.
func issuerWarnings(p *policy.Policy) (warnings []policy.Warning) {
	for _, u := range p.UserIssuers() {
		if err := (authn.Issuer{Issuer: u.Issuer, Audience: u.Audience, JWKS: u.JWKS}).Validate(); err != nil {
			warnings = append(warnings, policy.Warning{File: u.File, Line: u.Line, Message: "no user of this issuer can be verified: " + err.Error()})
		}
	}
	return warnings
}

func locatedError(err error) *yamlfile.Error {
	located, _ := errors.AsType[*yamlfile.Error](err)
	return located
}

func printPolicyReport(cmd *cobra.Command, path string, report policyReport, strict bool) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, report)
	}
	for _, e := range report.Errors {
		printLine(cmd, "%s: error: %s", strings.TrimSuffix(fmt.Sprint(e.File, ":", e.Line), ":0"), e.Message)
	}
	printWarnings(cmd, report.Warnings)
	switch warnings := auditCount(uint64(len(report.Warnings)), "warning"); {
	case !report.Valid:
		printLine(cmd, "%s is not valid: %s", path, auditCount(uint64(len(report.Errors)), "error"))
	case strict && len(report.Warnings) > 0:
		printLine(cmd, "%s fails --strict: %s", path, warnings)
	default:
		printLine(cmd, "%s is valid, with %s (%s)", path, warnings, report.Hash)
	}
	return nil
}

func printWarnings(cmd *cobra.Command, warnings []policy.Warning) {
	for _, w := range warnings {
		printLine(cmd, "%s:%d: warning: %s", w.File, w.Line, w.Message)
	}
}

func policyTestCommand() *cobra.Command {
	return &cobra.Command{
		Use: "test POLICY CASES...", Short: "Check that a policy gives the answers in a cases file", Args: cobra.MinimumNArgs(2),
		Example: "  sidecar policy test examples/refund/policy.yaml examples/refund/cases.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			runner, err := loadRunner(args[0])
			if err != nil {
				return err
			}
			all, err := loadCases(args[1:]...)
			if err != nil {
				return err
			}
			verdicts, err := runner.Test(all)
			if err != nil {
				return err
			}
			return printVerdicts(cmd, verdicts)
		},
	}
}

func loadRunner(path string) (*cases.Runner, error) {
	p, err := policysource.Load(path)
	if err != nil {
		return nil, err
	}
	return cases.NewRunner(p, time.Now()), nil
}

func loadCases(files ...string) (all []cases.Case, err error) {
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("%w; give the path of a cases file", err)
		}
		some, err := cases.Parse(file, data)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

func printVerdicts(cmd *cobra.Command, verdicts []cases.Verdict) error {
	failed := 0
	for _, v := range verdicts {
		if !v.Passed {
			failed++
		}
		if !wantsJSON(cmd) {
			printCaseVerdict(cmd, v)
		}
	}
	passed := len(verdicts) - failed
	if wantsJSON(cmd) {
		return cmp.Or(printJSON(cmd, map[string]any{"passed": passed, "failed": failed, "cases": verdicts}), failedIf(failed > 0))
	}
	printLine(cmd, "%d passed, %d failed", passed, failed)
	return failedIf(failed > 0)
}

func printCaseVerdict(cmd *cobra.Command, v cases.Verdict) {
	if v.Passed {
		printLine(cmd, "ok    %s", v.Name)
		return
	}
	printLine(cmd, "FAIL  %s (%s)", v.Name, v.Source)
	for _, m := range v.Mismatches {
		printLine(cmd, "      %s: want %s, got %s", m.Field, cmp.Or(m.Want, "none"), cmp.Or(m.Got, "none"))
	}
	if out := v.Outcome; out.Reason != "" {
		printLine(cmd, "      %s: %s", out.Reason, cmp.Or(out.Detail, out.Message))
	}
}
