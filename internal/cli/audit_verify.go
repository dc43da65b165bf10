package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
)

func auditVerifyCommand() *cobra.Command {
	var (
		options           audit.VerifyOptions
		bundles, receipts []string
	)
	cmd := &cobra.Command{
		Use:   "verify DIR...",
		Short: "Check that audit logs are whole, unaltered and signed",
		Long: "Check each log's hash chain, signatures and end. Receipts in one log are checked against the others,\n" +
			"so give a service's log together with its callers' logs, and with the logs of all its replicas.",
		Example: "  sidecar audit verify refund/data/audit agent/data/audit --bundle certs/audit_bundle.pem",
		Args:    needAuditDirs,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if err := addAuditEvidence(&options, bundles, receipts); err != nil {
				return err
			}
			result, err := audit.Verify(dirs, options)
			if err == nil {
				err = printVerification(cmd, result)
			}
			if err == nil && !result.OK {
				return exitFailed
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&bundles, "bundle", nil, "`file` of CA roots that signers must chain to, retired ones included (repeatable)")
	cmd.Flags().StringArrayVar(&receipts, "receipt", nil, "a call's `receipt`, which must be in the logs (repeatable)")
	cmd.Flags().BoolVar(&options.WithoutHead, "without-head", false, "accept a log whose head.json is missing, so that its end is not proven")
	return cmd
}

func addAuditEvidence(options *audit.VerifyOptions, bundles, receipts []string) error {
	for _, text := range receipts {
		receipt, err := audit.ParseReceipt(text)
		if err != nil {
			return usagef("--receipt: %w", err)
		}
		options.Receipts = append(options.Receipts, receipt)
	}
	for _, path := range bundles {
		roots, err := authn.ReadCertificates(path)
		if err != nil {
			return err
		}
		options.Roots = append(options.Roots, roots...)
	}
	return nil
}

func printVerification(cmd *cobra.Command, result *audit.Verification) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, result)
	}
	for _, report := range result.Logs {
		printAuditReport(cmd, report)
	}
	for _, problem := range result.Problems {
		printLine(cmd, "FAILED  %s", problem)
	}
	for _, service := range slices.Sorted(maps.Keys(result.Unchecked)) {
		printLine(cmd, "Not checked: %s from %s, whose log was not given.", auditCount(result.Unchecked[service], "receipt"), service)
	}
	return nil
}

func printAuditReport(cmd *cobra.Command, r *audit.Report) {
	say := func(when bool, format string, args ...any) {
		if when {
			printLine(cmd, "        "+format, args...)
		}
	}
	if len(r.Problems) > 0 {
		printLine(cmd, "FAILED  %s", r.Dir)
		for _, problem := range r.Problems {
			say(true, "%s", problem)
		}
		say(r.ReceiptsRefuted > 1, "In all, %d receipts do not match.", r.ReceiptsRefuted)
		return
	}
	printLine(cmd, "OK      %s", r.Dir)
	say(true, "%s and an unbroken chain, in log %s of %s.", auditCount(r.Records, "record"), r.Log, r.Service)
	say(r.SignersChecked, "%s signed by %s, whom the bundle vouches for.", auditCount(r.Checkpoints, "checkpoint"), r.Subject)
	say(!r.SignersChecked, "Signers were NOT checked: anyone could have signed as %s. Pass --bundle.", r.Subject)
	say(r.Unsigned == 0, "Every record is covered by a checkpoint.")
	say(r.Unsigned > 0, "No checkpoint covers the last %s.", auditCount(r.Unsigned, "record"))
	say(!r.HeadChecked, "The end of the log was NOT checked: it has no head.json.")
	say(r.PartialBytes > 0, "The last line is unfinished (%d bytes): it is being written, or the sidecar crashed.", r.PartialBytes)
	say(r.SignedLate > 0, "%s had no signature until a restart, as after a crash.", auditCount(r.SignedLate, "record"))
	say(r.Recoveries > 0, "%s of something lost: see `sidecar audit show --kind recovery`.", auditCount(r.Recoveries, "report"))
	say(r.First > 1, "Records before %d were deleted by retention, under a signed anchor.", r.First)
	say(r.ReceiptsConfirmed > 0, "%s from this log matched.", auditCount(r.ReceiptsConfirmed, "receipt"))
	say(r.ReceiptsPruned > 0, "%s for deleted records could not be checked.", auditCount(r.ReceiptsPruned, "receipt"))
}
