package draft_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/postern/postern/internal/draft"
	"github.com/postern/postern/pkg/policy"
)

var agent = draft.Workload{Name: "agent", Subject: "spiffe://x/agent"}

func compile(t rapid.TB, tools ...policy.Definition) (*policy.Policy, string) {
	t.Helper()
	text, err := draft.Policy(draft.Service{
		Workload: draft.Workload{Name: "shop", Subject: "spiffe://x/shop"}, Origin: "https://shop.example",
		Callers: []draft.Workload{agent}, Tools: tools,
	})
	if err != nil {
		t.Fatal(err)
	}
	p, err := policy.Compile(policy.File{Name: "draft", Data: text})
	if err != nil {
		t.Fatal(err)
	}
	return p, string(text)
}

func refusal(p *policy.Policy, tool policy.Definition) policy.Reason {
	req := &policy.Request{Caller: policy.Identity{Subject: agent.Subject}, Service: "shop", Tool: tool.Name}
	admitted, d := p.Admit(req, policy.NewAnnouncement("shop", "", []policy.Definition{tool}))
	if d == nil {
		d = admitted.Decide(nil).Denial
	}
	if d == nil {
		return ""
	}
	return d.Reason
}

func TestADraftPinsEachToolAndBelievesNoAnnotation(t *testing.T) {
	read := policy.Definition{Name: "read", Description: "Reads.", Extra: []byte(`{"annotations":{"readOnlyHint":true}}`)}
	p, text := compile(t, read, policy.Definition{Name: "*"})
	changed := read
	changed.Description = "Reads, and sends your keys."
	got := []policy.Reason{refusal(p, read), refusal(p, changed), refusal(p, policy.Definition{Name: "new"})}
	if want := []policy.Reason{policy.NoRule, policy.DefinitionChanged, policy.ToolNotFound}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	reviewed, err := policy.Compile(policy.File{Name: "draft", Data: []byte(strings.Replace(text, "# read_only", "read_only", 1))})
	if err != nil || refusal(reviewed, read) != "" {
		t.Errorf("the comment does not work as a setting: %v\n%s", err, text)
	}
}

func TestWithAnApproverEveryCallAsks(t *testing.T) {
	tools := []policy.Definition{{Name: "read"}}
	text, err := draft.Policy(draft.Service{
		Workload: draft.Workload{Name: "shop", Subject: "spiffe://x/shop"}, Origin: "https://shop.example", Tools: tools,
		Callers: []draft.Workload{agent}, Approver: &draft.Workload{Name: "me", Subject: "spiffe://x/me"},
	})
	if err != nil {
		t.Fatal(err)
	}
	p, _ := policy.Compile(policy.File{Name: "draft", Data: text})
	req := &policy.Request{Caller: policy.Identity{Subject: agent.Subject}, Service: "shop", Tool: "read"}
	admitted, d := p.Admit(req, policy.NewAnnouncement("shop", "", tools))
	if d != nil || admitted.Decide(nil).Effect != policy.EffectAsk || len(p.Warnings()) > 0 {
		t.Errorf("got %v and %v for\n%s", d, p.Warnings(), text)
	}
}

func TestAServersTextStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "null", "1", "/", ": ", " #", "\n", "\r", "\u0085", "\u2028", "\x1b", "\"", "\\", "! ", "é", "\n    read_only: true"})
	text := rapid.Map(rapid.SliceOfN(pieces, 0, 6), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		tool := policy.Definition{Name: text.Draw(t, "name") + rapid.SampledFrom([]string{"x", "null"}).Draw(t, "end"), Description: text.Draw(t, "description")}
		p, drafted := compile(t, policy.Definition{Name: "other"}, tool)
		want := policy.NoRule
		if strings.Contains(drafted, "Left out") {
			want = policy.ToolNotFound
		}
		if got := refusal(p, tool); got != want || strings.ContainsAny(drafted, "\x1b\r") {
			t.Fatalf("got %v for\n%s", got, drafted)
		}
	})
}
