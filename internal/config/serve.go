package config

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/yamlfile"
)

func (c *checker) serve(serve *Serve, id Identity, n yamlfile.Node) {
	c.listener(&serve.Listen, n.Get("listen"))
	if endpoint := c.url(serve.Endpoint, n.Get("endpoint")); endpoint != nil && endpoint.Scheme != "https" {
		c.fail(n.Get("endpoint"), "callers refuse an endpoint that is not https; write https://%s", endpoint.Host)
	}
	if len(serve.Upstreams) == 0 {
		c.fail(n.Get("upstreams"), "there is no tool server; add one, such as - mcp: http://127.0.0.1:9001/mcp")
	}
	for i := range serve.Upstreams {
		c.upstream(&serve.Upstreams[i], id, n.Get("upstreams").Index(i))
	}
	for i := range serve.ForwardHeaders {
		c.forwardedHeader(&serve.ForwardHeaders[i], n.Get("forward_headers").Index(i))
	}
	if hook := serve.Webhook; hook != nil {
		c.privateURL(hook.URL, n.Get("webhook").Get("url"))
		c.path(&hook.SecretFile, n.Get("webhook").Get("secret_file"))
	}
	c.approvals(serve.Approvals, n.Get("approvals"))
}

func (c *checker) approvals(limits Approvals, n yamlfile.Node) {
	for key, positive := range map[string]bool{"keep": limits.Keep > 0, "max_pending": limits.MaxPending > 0, "max_stored_mb": limits.MaxStoredMB > 0} {
		if n.Get(key).IsSet() && !positive {
			c.fail(n.Get(key), "this must be more than zero; raise it, or remove it for the default")
		}
	}
}

func (c *checker) upstream(up *Upstream, id Identity, n yamlfile.Node) {
	kinds := given(n, "grpc", "mcp", "command", "a2a")
	if len(kinds) != 1 {
		c.fail(n, "an upstream is exactly one of grpc, mcp, command and a2a; give each its own - entry")
		return
	}
	c.keysOfKind(kinds[0], n)
	switch kinds[0] {
	case "grpc":
		c.grpcUpstream(up, n)
	case "mcp":
		c.url(up.MCP, n.Get("mcp"))
	case "command":
		c.commandUpstream(up, n)
	case "a2a":
		c.a2aUpstream(up, n)
	}
	if !onlyLettersAnd("0123456789_-.", up.Prefix) {
		c.fail(n.Get("prefix"), "%q cannot start a tool's name; use letters, digits and any of _-.", up.Prefix)
	}
	up.Headers = c.headers(up.Headers, id, n.Get("headers"))
}

func (c *checker) keysOfKind(kind string, n yamlfile.Node) {
	for owner, keys := range map[string][]string{"grpc": {"descriptors"}, "command": {"env"}, "a2a": {"card", "push_urls", "binding"}} {
		if kind != owner {
			c.onlyWith(n, owner, keys...)
		}
	}
	if kind == "command" {
		c.onlyWith(n, "grpc, mcp and a2a (a command takes env)", "headers")
	}
}

func (c *checker) grpcUpstream(up *Upstream, n yamlfile.Node) {
	c.address(&up.GRPC, n.Get("grpc"))
	for i := range up.Descriptors {
		c.path(&up.Descriptors[i], n.Get("descriptors").Index(i))
	}
}

func (c *checker) commandUpstream(up *Upstream, n yamlfile.Node) {
	up.Dir = c.dir
	if len(up.Command) == 0 || up.Command[0] == "" {
		c.fail(n.Get("command"), "there is no program; write [PROGRAM, ARGUMENT, …]")
	} else if filepath.Base(up.Command[0]) != up.Command[0] {
		c.path(&up.Command[0], n.Get("command"))
	}
	for name := range up.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			c.fail(n.Get("env").Get(name), "this is not the name of a variable; write NAME: value")
		}
	}
}

func (c *checker) a2aUpstream(up *Upstream, n yamlfile.Node) {
	c.url(up.A2A, n.Get("a2a"))
	c.url(up.Card, n.Get("card"))
	for i, prefix := range up.PushURLs {
		// Without its slash, https://hooks.example would be a prefix of https://hooks.example.evil.
		if parsed := c.url(prefix, n.Get("push_urls").Index(i)); parsed != nil && parsed.Path == "" {
			parsed.Path = "/"
			up.PushURLs[i] = parsed.String()
		}
	}
	up.Binding = cmp.Or(strings.ToLower(up.Binding), BindingJSONRPC)
	if up.Binding != BindingJSONRPC && up.Binding != BindingGRPC {
		c.fail(n.Get("binding"), "%q is not a binding; write %s or %s", up.Binding, BindingJSONRPC, BindingGRPC)
	}
}
