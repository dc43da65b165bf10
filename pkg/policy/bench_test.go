package policy

import (
	"fmt"
	"strings"
	"testing"
)

// fleet returns a policy with n agents and n rules. Agent 0 calls the tool t0 under one of the rules.
func fleet(n int) []byte {
	text := []byte("version: 1\nregistry:\n  svc: {subject: \"spiffe://td/svc\", origin: \"https://svc.example\", grants: [\"*\"]}\n")
	for i := range n {
		text = fmt.Appendf(text, "  agent%d:\n    subject: spiffe://td/agent%[1]d\n    roles: [role%d]\n    scope: {shop: [shop-%[1]d, shop-A]}\n", i, i%100)
	}
	text = append(text, "roles:\n"...)
	for i := range 100 {
		text = fmt.Appendf(text, "  role%d: {can: [svc/*]}\n", i)
	}
	text = append(text, "tools:\n  svc/*: {read_only: true, scoped_args: {shop: [shop]}}\nrules:\n"...)
	for i := range n {
		text = fmt.Appendf(text, "  - {id: r%d, tools: [svc/t%[1]d], effect: deny, when: 'args.amount > %d || args.currency != \"EUR\"'}\n", i, 1000+i)
	}
	return text
}

const typicalSchema = `{"type":"object","required":["shop","amount"],"additionalProperties":false,"properties":{
	"shop":{"type":"string"},"order":{"type":"string","maxLength":40},"amount":{"type":"integer","minimum":1},
	"currency":{"enum":["EUR","USD"]},"tags":{"type":"array","items":{"type":"string"}},"note":{"type":"string"}}}`

// typicalCall returns a call with arguments of the given size, and its service's announcement.
func typicalCall(size int) (*Request, *Announcement) {
	args := `{"shop":"shop-A","order":"O-17","amount":420,"currency":"EUR","tags":["web","gift"],"note":"`
	args += strings.Repeat("x", size-len(args)-2) + `"}`
	return request("agent0", "t0", args), NewAnnouncement("svc", "https://svc.example", []Definition{{Name: "t0", InputSchema: []byte(typicalSchema)}})
}

func mustAllow(t failer, p *Policy, req *Request, a *Announcement) *Admitted {
	admitted, d := p.Admit(req, a)
	if d != nil || admitted.Decide(nil).Effect != EffectAllow {
		t.Fatalf("not allowed: %v", d)
	}
	return admitted
}

// BenchmarkDecision measures checks 1 to 15, apart from parsing and schema.
func BenchmarkDecision(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			p := mustCompile(b, string(fleet(n)))
			req, a := typicalCall(256)
			args := mustAllow(b, p, req, a).vars.args
			b.ReportAllocs()
			for b.Loop() {
				admitted := new(Admitted)
				d := admitted.open(p, req, a)
				admitted.vars.args = args
				if d != nil || admitted.confine() != nil || admitted.Decide(nil).Effect != EffectAllow {
					b.Fatal("not allowed")
				}
			}
		})
	}
}

// BenchmarkCall measures Admit and Decide whole.
func BenchmarkCall(b *testing.B) {
	for _, size := range []int{256, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			p := mustCompile(b, string(fleet(10)))
			req, a := typicalCall(size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				mustAllow(b, p, req, a)
			}
		})
	}
}

func BenchmarkEvidence(b *testing.B) {
	req, a := typicalCall(256)
	admitted := mustAllow(b, mustCompile(b, string(fleet(10))), req, a)
	b.ReportAllocs()
	for b.Loop() {
		admitted.Evidence()
	}
}

func BenchmarkCompile(b *testing.B) {
	text := string(fleet(10_000))
	agents, _, _ := strings.Cut(text, "rules:")
	for _, c := range [][2]string{{"agents", agents}, {"agents and rules", text}} {
		b.Run(c[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				mustCompile(b, c[1])
			}
		})
	}
}

func TestAllocationsOfACall(t *testing.T) {
	p := mustCompile(t, string(fleet(10)))
	for _, size := range []int{256, 1 << 16} {
		req, a := typicalCall(size)
		// The race detector empties pools at random, which the bound leaves room for.
		if n := testing.AllocsPerRun(200, func() { mustAllow(t, p, req, a) }); n > 16 {
			t.Errorf("%d bytes: %v allocations", size, n)
		}
		if n := testing.AllocsPerRun(200, func() { _, _ = p.Vet(req, id("svc"), a), p.Offer(req, nil, a) }); n > 2 {
			t.Errorf("outbound: %v allocations", n)
		}
	}
}
