package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const contractPolicy = `version: 1
dimensions: {file: {kind: path, exclusive: true}}
registry:
  svc: {subject: "spiffe://td/svc", origin: "https://svc.example", grants: ["*"]}
  lead: {subject: "spiffe://td/lead", roles: [lead], scope: {file: [src, docs]}}
  front: {subject: "spiffe://td/front", roles: [lead], scope: {file: "*"}, acts_for: {roles: [dev]}}
  mid: {subject: "spiffe://td/mid", roles: [lead, worker], scope: {file: "*"}}
  worker: {subject: "spiffe://td/worker", roles: [worker], scope: {file: "*"}}
roles:
  lead: {delegates: [svc/read, "svc/edit*"]}
  worker: {by_contract: [svc/*]}
  dev: {can: [svc/read]}
  no-edit: {cannot: [svc/edit]}
tools:
  "svc/*": {scoped_args: {file: [path]}}
  svc/read: {read_only: true}
rules: [{id: all, tools: ["*"], effect: allow, when: 'contract.task != "" && contract.holder == caller.name'}]
`

// chain returns a contract that mid has handed on to worker, under one from lead.
func chain() *Contract {
	parent := &Contract{
		Task: "P", Issuer: id("lead"), Holder: "mid", Tools: []string{"svc/read", "svc/edit*"}, Forbidden: []string{"svc/edit_rules"},
		Scope: Scope{"file": {"src/a/"}}, ReadScope: Scope{"file": {"docs"}}, Expires: testNow.Add(time.Hour),
	}
	return &Contract{Task: "T", Issuer: id("mid"), Holder: "worker", Tools: []string{"svc/read", "svc/edit"}, Expires: parent.Expires, Parent: parent}
}

func forDev(c *Contract) {
	c.Parent.Issuer, c.Parent.User = id("front"), &User{ID: "u", Roles: []string{"dev"}, Scope: Scope{"file": {"docs/x"}}}
}

func under(c *Contract, tool, path string) *Request {
	req := request("worker", tool, `{"path":"`+path+`"}`)
	req.Task, req.Contract = "T", c
	return req
}

func TestCallsUnderAContract(t *testing.T) {
	p := mustCompile(t, contractPolicy)
	for name, c := range map[string]struct {
		change           func(*Contract)
		tool, path, want string
	}{
		"within":                {func(*Contract) {}, "edit", "src/a/x", "allow"},
		"the parent's scope":    {func(c *Contract) { c.Scope = Scope{"file": {"*"}} }, "edit", "src/b", "OUT_OF_SCOPE"},
		"reading more":          {func(*Contract) {}, "read", "docs/x", "allow"},
		"writing what is read":  {func(*Contract) {}, "edit", "docs/x", "OUT_OF_SCOPE"},
		"only a read scope":     {func(c *Contract) { c.ReadScope = Scope{"file": {"docs"}} }, "edit", "src/a/x", "OUT_OF_SCOPE"},
		"the issuer's scope":    {func(c *Contract) { c.Parent.Scope, c.Parent.ReadScope = nil, nil }, "read", "etc", "OUT_OF_SCOPE"},
		"left out":              {func(*Contract) {}, "edit_more", "src/a", "TOOL_NOT_FOUND"},
		"forbidden above":       {func(c *Contract) { c.Tools = []string{"*"} }, "edit_rules", "src/a", "TOOL_NOT_FOUND"},
		"not delegable":         {func(c *Contract) { c.Tools, c.Parent.Tools = []string{"*"}, []string{"*"} }, "merge", "src/a", "TOOL_NOT_FOUND"},
		"another holder":        {func(c *Contract) { c.Holder = "mid" }, "read", "src/a", "CONTRACT_INVALID"},
		"another task":          {func(c *Contract) { c.Task = "U" }, "read", "src/a", "CONTRACT_INVALID"},
		"another's parent":      {func(c *Contract) { c.Parent.Holder = "lead" }, "read", "src/a", "CONTRACT_INVALID"},
		"the parent has ended":  {func(c *Contract) { c.Parent.Expires = testNow }, "read", "src/a", "CONTRACT_INVALID"},
		"an unknown issuer":     {func(c *Contract) { c.Parent.Issuer = id("gone") }, "read", "src/a", "CONTRACT_INVALID"},
		"a circle":              {func(c *Contract) { c.Parent.Issuer, c.Parent.Parent = id("mid"), c.Parent }, "read", "src/a", "CONTRACT_INVALID"},
		"the stored user":       {forDev, "read", "docs/x", "allow"},
		"its scope":             {forDev, "read", "src/a", "OUT_OF_SCOPE"},
		"its roles":             {forDev, "edit", "docs/x", "TOOL_NOT_FOUND"},
		"its token has expired": {func(c *Contract) { forDev(c); c.Parent.User.Expires = testNow }, "read", "docs/x", "CONTRACT_INVALID"},
		"two users":             {func(c *Contract) { forDev(c); c.User = &User{ID: "v"} }, "read", "docs/x", "CONTRACT_INVALID"},
	} {
		contract := chain()
		c.change(contract)
		expect(t, name, outcome(decide(p, under(contract, c.tool, c.path))), c.want)
	}
}

func TestAnothersContractReadsLikeNone(t *testing.T) {
	p := mustCompile(t, contractPolicy)
	expect(t, "answer", decide(p, under(&Contract{Task: "T", Issuer: id("lead"), Holder: "mid"}, "read", "src")).Denial.Error(),
		decide(p, under(nil, "read", "src")).Denial.Error())
}

func TestIssuersAreJudgedByTodaysPolicy(t *testing.T) {
	for lead, want := range map[string]string{
		"roles: [lead], enabled: false,":  "CONTRACT_INVALID",
		"roles: [lead], read_only: true,": "TOOL_NOT_FOUND",
		"roles: [lead, no-edit],":         "TOOL_NOT_FOUND",
		"":                                "TOOL_NOT_FOUND",
	} {
		p := mustCompile(t, strings.Replace(contractPolicy, "roles: [lead],", lead, 1))
		expect(t, lead, outcome(decide(p, under(chain(), "edit", "src/a"))), want)
	}
}

func TestCheckContract(t *testing.T) {
	p := mustCompile(t, contractPolicy)
	for i, c := range []struct {
		change func(*Contract)
		want   string
	}{
		{func(*Contract) {}, ""},
		{func(c *Contract) { *c = *c.Parent }, ""},
		{func(c *Contract) { forDev(c); *c = *c.Parent; c.Scope, c.ReadScope = c.User.Scope, nil }, ""},
		{func(c *Contract) { forDev(c); c.User = c.Parent.User }, ""},
		{func(c *Contract) { c.Tools, c.Forbidden = []string{"svc/edit*"}, []string{"svc/edit_r*"} }, ""},
		{func(c *Contract) {
			c.Scope, c.ReadScope = Scope{"file": {"./src/a/b"}}, Scope{"file": {"docs/x", "src/a"}}
		}, ""},
		{func(c *Contract) { c.Tools = []string{"svc/edit*"} }, "wider than its parent"},
		{func(c *Contract) { c.Parent.Tools = []string{"svc/read"} }, "wider than its parent"},
		{func(c *Contract) { c.Tools = []string{"svc/read*"} }, "may not delegate"},
		{func(c *Contract) { c.Tools = nil }, "no tools"},
		{func(c *Contract) { c.Forbidden = []string{"merge"} }, "not a tool pattern"},
		{func(c *Contract) { c.Scope = Scope{"file": {"docs"}} }, "outside your scope"},
		{func(c *Contract) { c.Scope = Scope{"file": {"*"}} }, "outside your scope"},
		{func(c *Contract) { c.Scope = Scope{"file": {"src/a/../b"}} }, ".. segment"},
		{func(c *Contract) { c.ReadScope = Scope{"file": {"src"}} }, "outside your scope"},
		{func(c *Contract) { c.Scope = Scope{"fiel": {"src/a"}} }, "not a dimension"},
		{func(c *Contract) { c.Expires = c.Expires.Add(1) }, "outlast"},
		{func(c *Contract) { c.Expires = time.Time{} }, "outlast"},
		{func(c *Contract) { c.Holder = "nobody" }, "holder"},
		{func(c *Contract) { c.Issuer = id("lead") }, "parent task"},
		{func(c *Contract) { c.Issuer, c.Parent = id("front"), nil }, "USER_REQUIRED"},
		{func(c *Contract) { c.User = &User{ID: "u"} }, "USER_NOT_ALLOWED"},
	} {
		contract := chain()
		c.change(contract)
		if d := p.CheckContract(contract, testNow); (d == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(d), c.want) {
			t.Errorf("case %d: got %v, want %q", i, d, c.want)
		}
	}
}

func TestContractEnd(t *testing.T) {
	c := chain()
	forDev(c)
	expect(t, "with a user who does not expire", c.End(), c.Expires)
	c.Parent.User.Expires = testNow.Add(time.Minute)
	expect(t, "with one who does", c.End(), c.Parent.User.Expires)
}
