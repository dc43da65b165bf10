package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/call"
)

// optionFlags is the flags for what a call may carry.
type optionFlags struct {
	options   call.Options
	tokenFile string
}

// addUserFlag adds the one flag that says for whom a command acts.
func (f *optionFlags) addUserFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&f.tokenFile, "token-file", "", "`FILE` with the end user's token (default: the token in $POSTERN_USER_TOKEN)")
}

// addListFlags adds the flags that change which tools are visible.
func (f *optionFlags) addListFlags(cmd *cobra.Command) {
	f.addUserFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.options.Task, "task", "", "the contract to act under")
	flags.StringVar(&f.options.Intent, "intent", "", "what the user is taken to want")
	flags.Float64Var(&f.options.Confidence, "confidence", 1, "how sure the intent is, from 0 to 1")
	flags.BoolVar(&f.options.ReadOnly, "read-only", false, "use only read-only tools")
}

// addCallFlags adds all of them.
func (f *optionFlags) addCallFlags(cmd *cobra.Command) {
	f.addListFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.options.Key, "key", "", "idempotency key: a repeat returns the first result")
	flags.StringVar(&f.options.Session, "session", "", "the conversation that the call belongs to")
	flags.StringVar(&f.options.CorrelationID, "correlation-id", "", "ties audit records together")
	flags.DurationVar(&f.options.Wait, "wait", 0, "how long to wait for approval")
	flags.BoolVar(&f.options.DontAsk, "dont-ask", false, "be denied rather than ask for approval")
}

// read returns the options. The token is never a flag's value, which other users could see.
func (f *optionFlags) read() (call.Options, error) {
	options, token := f.options, os.Getenv("POSTERN_USER_TOKEN")
	if options.Intent == "" {
		options.Confidence = 0
	}
	if f.tokenFile != "" {
		text, err := os.ReadFile(f.tokenFile)
		if err != nil {
			return options, err
		}
		token = string(text)
	}
	options.UserToken = strings.Trim(token, "\uFEFF \t\r\n")
	return options, nil
}
