package policy

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var testNow = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// basePolicy has one service, and one agent that may call all its tools.
const basePolicy = `version: 1
registry:
  svc: {subject: "spiffe://td/svc", origin: "https://svc.example", grants: ["*"]}
  agent: {subject: "spiffe://td/agent", roles: [agent], scope: {shop: [A, "7"], file: [src/, /srv]}}
roles:
  agent: {can: [svc/*]}
  boss: {}
`

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func mustCompile(t failer, text string) *Policy {
	t.Helper()
	p, err := Compile(File{Name: "policy.yaml", Data: []byte(text)})
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return p
}

func id(name string) Identity { return Identity{Subject: "spiffe://td/" + name} }

func announce(names ...string) *Announcement {
	return NewAnnouncement("svc", "https://svc.example/v1", mapped(names, func(name string) Definition { return Definition{Name: name} }))
}

func request(caller, tool, args string) *Request {
	return &Request{Caller: id(caller), Service: "svc", Tool: tool, Args: []byte(args), Now: testNow}
}

// decide runs the serving side's checks. Results are those of the facts, in order.
func decide(p *Policy, req *Request, results ...string) Decision {
	admitted, d := p.Admit(req, announce(req.Tool))
	if d != nil {
		return d.Decision()
	}
	return admitted.Decide(answer(admitted, results...))
}

func answer(a *Admitted, results ...string) []Fact {
	facts := a.Facts()
	facts = facts[:min(len(facts), len(results))]
	for i := range facts {
		facts[i].Result = []byte(results[i])
	}
	return facts
}

func mustAdmit(t failer, p *Policy, req *Request) *Admitted {
	t.Helper()
	admitted, d := p.Admit(req, announce(req.Tool))
	if d != nil {
		t.Fatalf("not admitted: %v (%s)", d, d.Detail)
	}
	return admitted
}

// outcome is "allow", "ask" or the reason of a denial.
func outcome(d Decision) string {
	if d.Denial != nil {
		return string(d.Denial.Reason)
	}
	return d.Effect.String()
}

func reasonOf(d *Denial) Reason {
	if d == nil {
		return ""
	}
	return d.Reason
}

func names(tools []Definition) string {
	return strings.Join(mapped(tools, func(d Definition) string { return d.Name }), " ")
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func toJSON(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }

// checkProperty runs a property on a fixed sequence of inputs, unless -rapid.seed names another.
func checkProperty(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	for name, setting := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(setting)
			defer func() { _ = f.Value.Set(f.DefValue) }()
		}
	}
	rapid.Check(t, property)
}
