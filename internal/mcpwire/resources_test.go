package mcpwire

import (
	"maps"
	"strings"
	"testing"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

func resources(ids ...string) *Resources {
	var tools []*call.Tool
	for _, id := range ids {
		tools = append(tools, &call.Tool{Definition: policy.Definition{Name: ResourcePrefix + id}})
	}
	return NewResources(tools)
}

var sample = resources(
	"file:///docs/{+path}", "file:///docs/payroll.txt", "file:///docs/hr/{name}", "file:///docs/caf%C3%A9",
	"db://rows", "db://rows{?shop}", "db://{table}{?shop}", "db://keys", "note://{id}", "bad://{",
)

func TestEachURIHasOneOwner(t *testing.T) {
	for _, c := range []struct {
		uri, owner string
		variables  map[string]string
	}{
		{"file:///docs/payroll.txt", "file:///docs/payroll.txt", nil},
		{"file:///docs/a/b.txt", "file:///docs/{+path}", map[string]string{"path": "a/b.txt"}},
		{"file:///docs/a%20%E4%B8%AD..txt", "file:///docs/{+path}", map[string]string{"path": "a 中..txt"}},
		{"file:///docs/hr/ann", "file:///docs/hr/{name}", map[string]string{"name": "ann"}},
		{"db://rows?shop=7", "db://rows{?shop}", map[string]string{"shop": "7"}},
		{"db://rows?shop=a%2Fb", "db://rows{?shop}", map[string]string{"shop": "a/b"}},
		{"note://1,2", "note://{id}", map[string]string{"id": "1,2"}},
	} {
		owner, args := sample.Owner(c.uri)
		if owner != ResourcePrefix+c.owner || (args == nil) != (c.variables == nil) || args != nil && !maps.Equal(args.Variables, c.variables) {
			t.Errorf("%s belongs to %q with %+v, want %q with %v", c.uri, owner, args, c.owner, c.variables)
		}
	}
}

func TestNoTemplateOwnsAnotherSpelling(t *testing.T) {
	for _, uri := range []string{
		"file:///docs/../etc/passwd", "file:///docs/%2e%2e/x", "file:///docs/.%2E/x", "file:///docs/..%2Fx", "file:///docs/%252e%252e/x",
		"file:///docs/..;/x", "file:///docs/a%5C..%5Cb", `file:///docs/a\b`, "file:///docs//etc/passwd", "file:///docs/a%00", "file:///docs/%c0%ae",
		"file:///docs/./payroll.txt", "file:///docs/%70ayroll.txt", "file:///docs/PAYROLL.txt", "file:///docs/payroll.txt/",
		"file:///docs/payroll.txt?x", "file:///docs/payroll.txt#x", "file:///docs/payroll.txt%20", "file:///docs/payroll.txt.", "file:///docs/caf%c3%a9", "file:///docs/cafe%CC%81",
		"file:///docs/HR/ann", "file:///docs/%68r/ann", "file:///docs/hr%2Fann", "file:///docs/hr/ann/", "file:///docs/hr/ann?x", "file:///docs/hr/a:b",
		"db://keys?shop=1", "db://rows?shop=..%2Fx", "db://rows?other=1", "note://..", "note://%", "bad://{", "other://x",
		"note://" + strings.Repeat("a", maxURI),
	} {
		if owner, _ := sample.Owner(uri); owner != "" {
			t.Errorf("%.60s belongs to %s", uri, owner)
		}
	}
}

func TestPrefixKeepsTheKind(t *testing.T) {
	for tool, want := range map[string]string{"read": "fs_read", "prompt:plan": "prompt:fs_plan", "resource:a://{b}": "resource:a://{b}"} {
		if got := WithPrefix("fs_", tool); got != want {
			t.Errorf("%s became %s, want %s", tool, got, want)
		}
	}
}
