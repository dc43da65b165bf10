package config

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/yamlfile"
)

// settable are the headers that never pass from a caller, but that an operator may set.
var settable = []string{"authorization", "cookie", "user-agent"}

func (c *checker) forwardedHeader(name *string, n yamlfile.Node) {
	*name = strings.ToLower(*name)
	switch {
	case !isHeaderName(*name):
		c.fail(n, "%q is not the name of a header; list each name in full", *name)
	case call.Reserved(*name):
		c.fail(n, "%s never passes from a caller to a tool server; remove it, and give credentials under the upstream's headers", *name)
	}
}

// headers returns the same headers by their lower-case names.
func (c *checker) headers(headers map[string]Header, id Identity, n yamlfile.Node) map[string]Header {
	if headers == nil {
		return nil
	}
	checked := make(map[string]Header, len(headers))
	for written, header := range headers {
		name, entry := strings.ToLower(written), n.Get(written)
		_, repeated := checked[name]
		switch {
		case !isHeaderName(name):
			c.fail(entry, "this is not the name of a header; use letters, digits and any of _-.")
		case call.Reserved(name) && !slices.Contains(settable, name):
			c.fail(entry, "the sidecar sets this header itself; remove it")
		case repeated:
			c.fail(entry, "the header is given twice, in different case; remove one")
		}
		c.header(&header, id, entry)
		if name == "authorization" && len(given(entry, "jwt_svid", "token_exchange")) > 0 && !entry.Get("prefix").IsSet() {
			header.Prefix = "Bearer "
		}
		checked[name] = header
	}
	return checked
}

func (c *checker) header(h *Header, id Identity, n yamlfile.Node) {
	switch {
	case !httpguts.ValidHeaderFieldValue(h.Prefix + h.Value):
		c.fail(n, "the value has a line break or a control character in it; remove that")
	case !n.IsMapping() && h.Value == "":
		c.fail(n, "the value is empty; write one, or set its variable")
	case n.IsMapping() && len(given(n, "file", "env", "jwt_svid", "token_exchange")) != 1:
		c.fail(n, "a header has one source; give exactly one of file, env, jwt_svid and token_exchange")
	case n.Get("env").IsSet() && os.Getenv(h.Env) == "":
		c.fail(n.Get("env"), "%s is not set, or is empty; set it, and write its bare name here", variableForMessage(n.Get("env")))
	case n.Get("jwt_svid").IsSet() && h.JWTSVID == "":
		c.fail(n.Get("jwt_svid"), "the audience is empty; write the one that the tool server expects")
	case h.JWTSVID != "" && id.Socket == "":
		c.fail(n.Get("jwt_svid"), "only the Workload API issues JWT-SVIDs; use identity: {socket: …}, or another source for the header")
	case h.TokenExchange != nil:
		c.tokenExchange(h.TokenExchange, n.Get("token_exchange"))
	}
	c.path(&h.File, n.Get("file"))
}

// variableForMessage returns the name as written. After expansion, env: ${TOKEN} is the secret itself.
func variableForMessage(n yamlfile.Node) string {
	written, _ := n.Text()
	return "the variable " + written
}

func (c *checker) tokenExchange(exchange *TokenExchange, n yamlfile.Node) {
	c.privateURL(exchange.URL, n.Get("url"))
	c.path(&exchange.ClientSecretFile, n.Get("client_secret_file"))
	if exchange.ClientID == "" {
		c.onlyWith(n, "client_id", "client_secret_file")
	}
}

// isHeaderName reports whether both HTTP and gRPC can carry the name.
func isHeaderName(name string) bool { return name != "" && onlyLettersAnd("0123456789_-.", name) }
