package cli

import (
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/pkg/authn/devca"
)

func certsTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token USER", Short: "Print an end user's OIDC token, which DIR/jwks.json verifies", Args: cobra.ExactArgs(1),
		Example: "  sidecar certs token u-2 --role regional-manager --claim regions=east-1 --claim regions=east-3",
	}
	token := devca.Token{TTL: devca.DefaultTokenTTL}
	flags := cmd.Flags()
	flags.StringVar(&token.Issuer, "issuer", devca.DefaultIssuer, "the iss claim")
	flags.StringVar(&token.Audience, "audience", devca.DefaultAudience, "the aud claim")
	flags.StringArrayVar(&token.Roles, "role", nil, "a value of the roles claim; may be repeated")
	flags.StringVar(&token.Portal, "portal", "", "the portal claim")
	flags.Var((*lifetime)(&token.TTL), "ttl", "how long the token lasts")
	claims := flags.StringArray("claim", nil, "NAME=TEXT or NAME:=JSON; repeating a name makes a list")
	return runWithCA(cmd, func(ca *devca.CA, args []string) (err error) {
		if token.Claims, err = parseClaimFlags(*claims); err != nil {
			return err
		}
		token.User = args[0]
		return printUserToken(cmd, ca, token)
	})
}

func printUserToken(cmd *cobra.Command, ca *devca.CA, token devca.Token) error {
	signed, err := ca.Token(token)
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(cmd, map[string]string{"token": signed})
	}
	printLine(cmd, "%s", signed)
	return nil
}

func parseClaimFlags(flags []string) (map[string]any, error) {
	claims, lists := map[string]any{}, map[string][]any{}
	for _, flag := range flags {
		name, value, err := parseClaimFlag(flag)
		if err != nil {
			return nil, err
		}
		claims[name], lists[name] = value, append(lists[name], value)
		if len(lists[name]) > 1 {
			claims[name] = lists[name]
		}
	}
	return claims, nil
}

func parseClaimFlag(flag string) (name string, value any, err error) {
	name, text, found := strings.Cut(flag, "=")
	name, isJSON := strings.CutSuffix(name, ":")
	switch {
	case !found || name == "":
		return "", nil, usagef("--claim %q: write NAME=TEXT or NAME:=JSON", flag)
	case isJSON && !json.Valid([]byte(text)):
		return "", nil, usagef("--claim %q: what follows := is not JSON; for text, write %s=TEXT", flag, name)
	case isJSON:
		return name, json.RawMessage(text), nil
	case strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{"):
		return "", nil, usagef("--claim %q looks like JSON; write %s:=JSON, with a JSON string if you mean text", flag, name)
	}
	return name, text, nil
}
