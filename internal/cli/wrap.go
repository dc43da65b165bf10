package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/call"
	mcpdoor "github.com/postern/postern/internal/door/mcp"
	"github.com/postern/postern/internal/wrap"
)

func init() { commands = append(commands, wrapCommand) }

type wrapFlags struct {
	dir       string
	env       []string
	wait      time.Duration
	onlyDraft bool
}

func wrapCommand() *cobra.Command {
	var f wrapFlags
	cmd := &cobra.Command{
		Use: "wrap [flags] -- COMMAND...", Short: "Put one MCP server behind both gates, over stdio",
		Long: "Put one MCP server behind both gates, for the MCP client that runs this command.\n" +
			"The first run makes certificates and a policy that pins the server's tools and asks before every call.",
		Example: "  sidecar wrap -- npx @modelcontextprotocol/server-filesystem ~/notes",
		RunE:    f.run,
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&f.dir, "dir", "", "`DIR` for the policy, certificates and audit logs (default: one for this command under ~/.postern/wrap)")
	cmd.Flags().StringSliceVar(&f.env, "env", nil, "pass the variable `NAME` on to the server (may be repeated)")
	cmd.Flags().DurationVar(&f.wait, "wait", 0, "how long each call waits for approval")
	cmd.Flags().BoolVar(&f.onlyDraft, "draft", false, "print a new draft policy for the server as it is now, and exit")
	return cmd
}

func (f *wrapFlags) run(cmd *cobra.Command, command []string) error {
	home, err := f.home(command)
	if err != nil {
		return err
	}
	log := newLogger(wantsJSON(cmd))
	if f.onlyDraft {
		return printDraft(cmd, home, log)
	}
	if err := home.EnsurePolicy(cmd.Context(), log); err != nil {
		return err
	}
	log.Info("wrapping", zap.String("policy", home.PolicyFile()), zap.String("approve", "sidecar approvals list "+home.ApprovalsFlags()))
	return f.serve(cmd, home, log)
}

func (f *wrapFlags) home(command []string) (_ *wrap.Home, err error) {
	if len(command) == 0 {
		return nil, usagef("give the server's command after --")
	}
	server := wrap.Server{Command: command, Env: map[string]string{}}
	for i, name := range f.env {
		value, set := os.LookupEnv(name)
		if !set { // the word is not quoted, as it may be NAME=SECRET
			return nil, usagef("--env number %d is not the name of a variable that is set; set it in the client's \"env\"", i+1)
		}
		server.Env[name] = value
	}
	if server.Dir, err = os.Getwd(); err == nil && f.dir == "" {
		f.dir, err = wrap.DefaultDir(server)
	}
	if err != nil {
		return nil, err
	}
	return wrap.Open(f.dir, server)
}

func printDraft(cmd *cobra.Command, home *wrap.Home, log *zap.Logger) error {
	text, err := home.Draft(cmd.Context(), log)
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(cmd, map[string]string{"file": home.PolicyFile(), "draft": string(text)})
	}
	_, err = cmd.OutOrStdout().Write(text)
	return err
}

// serve runs until the client leaves. The server's sidecar stops last, so that calls in flight finish.
func (f *wrapFlags) serve(cmd *cobra.Command, home *wrap.Home, log *zap.Logger) error {
	ctx, leave := context.WithCancel(cmd.Context())
	defer leave()
	parts, ctx := errgroup.WithContext(ctx)
	if err := startWrapped(ctx, parts, home, log.Named(wrap.Service)); err != nil {
		return err
	}
	parts.Go(func() error { home.Renew(ctx, log); return nil })
	parts.Go(func() error {
		defer leave()
		return f.serveClient(ctx, cmd, home, log.Named(wrap.Client))
	})
	if err := parts.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// startWrapped runs the server's sidecar now or, if another process has it, when that one ends.
func startWrapped(ctx context.Context, parts *errgroup.Group, home *wrap.Home, log *zap.Logger) error {
	c, lock, err := home.TryServe(ctx)
	if err != nil {
		return err
	}
	parts.Go(func() (err error) {
		if c == nil {
			if c, lock, err = home.AwaitServe(ctx); err != nil {
				return err
			}
		}
		defer lock.Close()
		return run(ctx, c, log)
	})
	return nil
}

func (f *wrapFlags) serveClient(ctx context.Context, cmd *cobra.Command, home *wrap.Home, log *zap.Logger) error {
	c, lock, err := home.ClientConfig()
	if err != nil {
		return err
	}
	defer lock.Close()
	s, err := openSidecar(ctx, c, log)
	if err != nil {
		return err
	}
	defer s.close()
	defer startWrapConsole(ctx, home, c.DataDir, log)()
	// A session lets an approver accept a rule's suggestion to remember.
	headers := fixedHeaders(wrap.Service, call.Options{Session: "wrap", Wait: f.wait})
	return mcpdoor.ServeStdio(ctx, home.NewGate(ctx, s.outbound), headers, cmd.InOrStdin(), cmd.OutOrStdout())
}
