package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/pkg/authn/devca"
)

func init() { commands = append(commands, certsCommand) }

func certsCommand() *cobra.Command {
	return group("certs", "Make certificates and user tokens for development, and inspect certificates",
		certsInitCommand(), certsIssueCommand(), certsTokenCommand(), certsRotateCommand(), certsShowCommand())
}

func caDirFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("dir", "certs", "directory of the development CA")
}

// runWithCA gives cmd the --dir flag, and runs it with the CA found there.
func runWithCA(cmd *cobra.Command, run func(ca *devca.CA, args []string) error) *cobra.Command {
	dir := caDirFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		ca, err := devca.Open(*dir)
		if err != nil {
			return err
		}
		return run(ca, args)
	}
	return cmd
}

func certsInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init", Short: "Create a development CA and token issuer", Args: cobra.NoArgs,
		Example: "  sidecar certs init --trust-domain example.org --dir certs",
	}
	dir := caDirFlag(cmd)
	domain := cmd.Flags().String("trust-domain", "example.org", "SPIFFE trust domain")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ca, err := devca.Init(*dir, *domain)
		if err != nil {
			return err
		}
		if wantsJSON(cmd) {
			return printJSON(cmd, map[string]string{"trust_domain": ca.TrustDomain(), "dir": ca.Dir(), "bundle": ca.BundleFile(), "jwks": ca.JWKSFile()})
		}
		printLine(cmd, "Created a development CA for %s in %s.", ca.TrustDomain(), ca.Dir())
		return nil
	}
	return cmd
}

func certsIssueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "issue NAME", Short: "Write or replace DIR/NAME/ with a key and certificate for spiffe://DOMAIN/NAME", Args: cobra.ExactArgs(1),
		Example: "  sidecar certs issue refund-reader --dir certs --ttl 1h",
	}
	ttl := lifetime(devca.DefaultTTL)
	cmd.Flags().Var(&ttl, "ttl", "how long the certificate lasts")
	return runWithCA(cmd, func(ca *devca.CA, args []string) error {
		dir, err := ca.Issue(args[0], time.Duration(ttl))
		if err != nil {
			return err
		}
		return printIssued(cmd, dir)
	})
}

func printIssued(cmd *cobra.Command, dir string) error {
	certs, err := describeCertificates(dir)
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(cmd, certs[0])
	}
	printLine(cmd, "Issued %s in %s, valid until %s.", certs[0].Subject, dir, certs[0].NotAfter.Format(time.RFC3339))
	return nil
}

func certsRotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rotate-ca add|switch|retire", Short: "Take one step in replacing the development CA's root",
		Long: `Replace the root in three steps. Leave a second between them, so that running
sidecars read their files; then no call fails.

  add      add a new root to every bundle
  switch   sign every certificate again with the new root, keeping its key and expiry
  retire   remove the old root from every bundle; it stays in DIR/audit_bundle.pem`,
		ValidArgs: []string{string(devca.AddRoot), string(devca.SwitchRoot), string(devca.RetireRoot)},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	return runWithCA(cmd, func(ca *devca.CA, args []string) error {
		step := devca.Step(args[0])
		if err := ca.Rotate(step); err != nil {
			return err
		}
		return printRotated(cmd, ca, step)
	})
}

func printRotated(cmd *cobra.Command, ca *devca.CA, step devca.Step) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, map[string]string{"step": string(step), "bundle": ca.BundleFile(), "audit_bundle": ca.AuditBundleFile()})
	}
	switch step {
	case devca.AddRoot:
		printLine(cmd, "Every bundle now has the new root. The next step is: switch")
	case devca.SwitchRoot:
		printLine(cmd, "Every certificate is now signed by the new root. The next step is: retire")
	case devca.RetireRoot:
		printLine(cmd, "The old root is retired. To verify older audit logs, use --bundle %s", ca.AuditBundleFile())
	}
	return nil
}
