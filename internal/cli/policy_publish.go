package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/policysource"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/policy/cases"
)

// publishTime bounds the requests to the API server, but not a credential plugin's sign-in.
const publishTime = 2 * time.Minute

type publishOptions struct {
	ref                          kube.Ref
	ifMatch, kubeconfig, context string
	dryRun                       bool
}

// publishReport is what policy publish did, or with --dry-run would do.
type publishReport struct {
	// Outcome is "published", "unchanged" or "dry-run".
	Outcome   string              `json:"outcome"`
	Server    string              `json:"server"`
	ConfigMap string              `json:"configmap"`
	Previous  string              `json:"previous"`
	Version   string              `json:"version"`
	Passed    int                 `json:"passed"`
	Warnings  []policy.Warning    `json:"warnings"`
	Access    []cases.Shift       `json:"access"`
	Edits     []policysource.Edit `json:"edits"`
}

func policyPublishCommand() *cobra.Command {
	var o publishOptions
	cmd := &cobra.Command{
		Use: "publish POLICY [CASES...]", Short: "Check and test a policy, and put it in the ConfigMap that sidecars watch", Args: cobra.MinimumNArgs(1),
		Example: `  sidecar policy publish policy.yaml cases.yaml --configmap postern/policy --dry-run
  sidecar policy publish policy.yaml cases.yaml --configmap postern/policy --if-match sha256:…`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.checkIfMatch(); err != nil {
				return err
			}
			next, passed, err := provePolicy(cmd, args[0], args[1:])
			if err != nil {
				return err
			}
			report, err := o.publish(cmd.Context(), next)
			if err != nil {
				return err
			}
			report.Passed, report.Warnings = passed, slices.Concat(issuerWarnings(next.Policy), keyFileWarnings(next.Policy), next.Policy.Warnings())
			return printPublishReport(cmd, report)
		},
	}
	flags := cmd.Flags()
	flags.Func("configmap", "the ConfigMap, as `NAMESPACE/NAME`", func(text string) error { return o.ref.UnmarshalText([]byte(text)) })
	flags.StringVar(&o.ifMatch, "if-match", "", "the `VERSION` that this replaces: its hash, or none")
	flags.BoolVar(&o.dryRun, "dry-run", false, "show the current version and what would change, and write nothing")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default $KUBECONFIG, ~/.kube/config, or the pod's service account)")
	flags.StringVar(&o.context, "context", "", "the `NAME` of the kubeconfig's context (default its current one)")
	_ = cmd.MarkFlagRequired("configmap") // it fails only for an unknown flag
	return cmd
}

// checkIfMatch keeps a mistyped version from reading as someone else's publish.
func (o publishOptions) checkIfMatch() error {
	switch {
	case o.ifMatch == "" && !o.dryRun:
		return usagef("give --if-match with the version that this replaces, which --dry-run prints, or %q for the first", policysource.NoVersion)
	case o.ifMatch != "" && !policysource.IsVersion(o.ifMatch):
		return usagef("%q is not a version; give --if-match sha256: and all 64 digits, as --dry-run prints them, or %q", o.ifMatch, policysource.NoVersion)
	}
	return nil
}

// provePolicy reads the policy once, so that what is published is what was tested.
func provePolicy(cmd *cobra.Command, path string, casesFiles []string) (next policysource.Edition, passed int, err error) {
	files, err := policysource.Read(path)
	if err != nil {
		return next, 0, err
	}
	if next, err = policysource.NewEdition(files); err != nil {
		return next, 0, fmt.Errorf("the policy is not valid, so nothing was published:\n%w", err)
	}
	all, err := loadCases(casesFiles...)
	if err != nil {
		return next, 0, err
	}
	verdicts, err := cases.NewRunner(next.Policy, time.Now()).Test(all)
	if err == nil && slices.ContainsFunc(verdicts, func(v cases.Verdict) bool { return !v.Passed }) {
		_ = printVerdicts(cmd, verdicts) // it says only that some failed
		err = fmt.Errorf("%s fails its cases, so nothing was published", path)
	}
	return next, len(verdicts), err
}

func keyFileWarnings(p *policy.Policy) (warnings []policy.Warning) {
	for _, u := range p.UserIssuers() {
		if u.JWKS != "" && !strings.Contains(u.JWKS, "://") && !filepath.IsAbs(u.JWKS) {
			warnings = append(warnings, policy.Warning{File: u.File, Line: u.Line,
				Message: u.JWKS + " is not published with the policy; use a URL, or set jwks in each serving sidecar's settings"})
		}
	}
	return warnings
}

func (o *publishOptions) publish(ctx context.Context, next policysource.Edition) (*publishReport, error) {
	client, err := kube.FromKubeconfig(ctx, o.kubeconfig, o.context)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, publishTime)
	defer cancel()
	release, err := policysource.Prepare(ctx, client, o.ref, next)
	if err != nil {
		return nil, err
	}
	report := &publishReport{Outcome: "published", Server: client.Server, ConfigMap: o.ref.String(), Version: next.Version}
	if o.dryRun {
		report.Outcome, err = "dry-run", release.Match(cmp.Or(o.ifMatch, release.Old.Version))
	} else {
		err = release.Publish(ctx, o.ifMatch)
	}
	if err != nil {
		return nil, err
	}
	report.compare(release) // only now, so that a revocation does not wait for it
	return report, nil
}

func (r *publishReport) compare(release *policysource.Release) {
	if r.Previous = release.Old.Version; release.Needless() {
		r.Outcome = "unchanged"
		return
	}
	r.Access = cases.Compare(release.Old.Policy, release.New.Policy, time.Now())
	r.Edits = policysource.Edits(release.Old.Files, release.New.Files)
}
