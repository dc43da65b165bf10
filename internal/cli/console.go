package cli

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/console"
	"github.com/postern/postern/pkg/audit"
)

func init() { commands = append(commands, consoleCommand) }

type consoleFlags struct {
	connection        connection
	listen, url       string
	agentLogs         []string
	provider          console.Provider
	secretFile        string
	certFile, keyFile string
	behindProxy       bool
}

func consoleCommand() *cobra.Command {
	var f consoleFlags
	cmd := &cobra.Command{
		Use: "console", Short: "Serve the web page where people judge calls and see what agents did", Args: cobra.NoArgs,
		Long: "Serve the web console. Alone, it listens on loopback, acts as the identity that it holds and prints a one-time link.\n" +
			"With --oidc-issuer, a team signs in over https and it relays each user's token.",
		RunE: f.connection.run(f.serve),
	}
	f.connection.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "", "`HOST:PORT` to listen at (default: a free port on loopback)")
	flags.StringArrayVar(&f.agentLogs, "agent-log", nil, "also show a call's records from this audit `DIR` of an agent's sidecar (may be repeated)")
	flags.StringVar(&f.url, "url", "", "the https `URL` at which a team reaches the console")
	flags.StringVar(&f.provider.Issuer, "oidc-issuer", "", "`URL` of the team's OpenID provider")
	flags.StringVar(&f.provider.ClientID, "oidc-client-id", "", "the console's client `ID`, which is also its relays_approvals")
	flags.StringVar(&f.secretFile, "oidc-secret-file", "", "`FILE` with the client secret, unless the client is public")
	flags.StringSliceVar(&f.provider.Scopes, "oidc-scopes", []string{"profile", "email"}, "scopes to ask for besides openid")
	flags.StringVar(&f.certFile, "tls-cert", "", "`FILE` with the certificate for --url")
	flags.StringVar(&f.keyFile, "tls-key", "", "`FILE` with its key")
	flags.BoolVar(&f.behindProxy, "behind-proxy", false, "speak plain HTTP to a proxy that serves --url over https")
	cmd.MarkFlagsRequiredTogether("oidc-issuer", "oidc-client-id", "url")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsMutuallyExclusive("tls-cert", "behind-proxy")
	return cmd
}

func (f *consoleFlags) serve(cmd *cobra.Command, conn *grpc.ClientConn, _ []string) error {
	for _, dir := range f.agentLogs {
		if _, err := audit.Newest(dir, audit.Filter{}, 0, 1); err != nil {
			return fmt.Errorf("--agent-log: %w", err)
		}
	}
	options := console.Options{Conn: conn, AgentLogs: f.agentLogs}
	switch {
	case cmd.Flags().Changed("oidc-issuer"):
		return f.serveTeam(cmd, options)
	case f.behindProxy || f.certFile != "" || f.secretFile != "":
		return usagef("those flags are for a team's console; give --oidc-issuer, --oidc-client-id and --url too")
	}
	return console.ServePersonal(cmd.Context(), cmp.Or(f.listen, "127.0.0.1:0"), options, func(link string) {
		printConsoleLink(cmd, "Open the console with this link, which works once:", link)
	})
}

func printConsoleLink(cmd *cobra.Command, label, link string) {
	if wantsJSON(cmd) {
		_ = printJSON(cmd, map[string]string{"url": link}) // the console goes on without its terminal
		return
	}
	printLine(cmd, "%s %s", label, link)
}

func (f *consoleFlags) serveTeam(cmd *cobra.Command, options console.Options) (err error) {
	if options.URL, err = f.checkTeam(); err != nil {
		return err
	}
	if f.secretFile != "" {
		secret, err := os.ReadFile(f.secretFile)
		if err != nil {
			return fmt.Errorf("--oidc-secret-file: %w", err)
		}
		f.provider.ClientSecret = string(bytes.TrimSpace(bytes.TrimPrefix(secret, []byte("\uFEFF"))))
	}
	c, err := console.NewTeam(cmd.Context(), options, f.provider)
	if err != nil {
		return err
	}
	listener, err := f.listenTeam()
	if err != nil {
		return err
	}
	printConsoleLink(cmd, "The console is at", options.URL.String())
	return c.Serve(listener)
}

// checkTeam returns the console's origin.
func (f *consoleFlags) checkTeam() (*url.URL, error) {
	origin, err := url.Parse(strings.TrimSuffix(f.url, "/"))
	if err != nil || origin.Host == "" || *origin != (url.URL{Scheme: "https", Host: origin.Host}) {
		return nil, usagef("--url must be https://HOST[:PORT], with no path")
	}
	issuer, err := url.Parse(f.provider.Issuer)
	switch {
	case err != nil || issuer.Scheme != "https" && !config.IsLocal(issuer.Host):
		return nil, usagef("--oidc-issuer must be an https URL, or on loopback")
	case f.listen == "":
		return nil, usagef("a team's console needs --listen HOST:PORT")
	case f.certFile == "" && !f.behindProxy:
		return nil, usagef("a team's console needs https; give --tls-cert and --tls-key, or --behind-proxy if a proxy in front has the certificate")
	}
	return origin, nil
}

// listenTeam reads the certificate for each connection, so that a renewed one needs no restart.
func (f *consoleFlags) listenTeam() (net.Listener, error) {
	if f.behindProxy {
		return net.Listen("tcp", f.listen)
	}
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		return &certificate, err
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return tls.Listen("tcp", f.listen, &tls.Config{GetCertificate: load, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}})
}
