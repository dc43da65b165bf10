package console_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/test/console/scene"
)

func refund(shop string, amount int) string {
	return fmt.Sprintf(`{"shop":%q,"amount":%d}`, shop, amount)
}

func resumed(t *testing.T, s *scene.Scene, id, want string) {
	t.Helper()
	if out := s.Resume(id); !strings.Contains(out.Stdout, want) {
		t.Fatalf("the agent got %+v, want %s", out, want)
	}
}

func refunded(t *testing.T, s *scene.Scene, want ...string) {
	t.Helper()
	if got := s.Refunded(); !slices.Equal(got, want) {
		t.Fatalf("the tool server saw %v, want %v", got, want)
	}
}

func TestVerdictsReachTheService(t *testing.T) {
	s := scene.New(t)
	b := enter(t, s.Console("lena")())
	b.get("inbox").says("Nothing is waiting for you")

	rejected := s.Ask(refund("north", 901))
	shown := b.get("inbox").says("refunds/issue_refund", "support", "Refund 901 of the 1240", "amount 901", "order.paid 1240", "risk 9", "min left")
	b.post("judge", shown.form("verdict", "reject", "comment", "my typed words")).is(http.StatusBadRequest).says("was not taken", "my typed words")
	b.post("judge", shown.form("verdict", "reject", "rule_ref", "FIN-7")).is(http.StatusOK).says("lena rejected it under FIN-7")
	resumed(t, s, rejected, "FIN-7")

	id := s.Ask(refund("north", 902))
	shown = b.get("inbox?id=" + id)
	b.post("judge", shown.form("verdict", "need-info", "needs", "Which invoice?\r\n\r\nWhy now?")).says("needs-info")
	resumed(t, s, id, "Which invoice?")
	s.CLI("approvals", "answer", id, "Invoice 12", "--addr", s.Support.Addr)
	b.post("judge", shown.form("verdict", "approve")).is(http.StatusConflict).says("APPROVAL_CHANGED", "Invoice 12")
	b.post("judge", shown.form("verdict", "approve", "digest", "")).is(http.StatusBadRequest)
	resumed(t, s, id, `"ask"`)
	refunded(t, s)

	shown = b.get("inbox?id=" + id).says("Every other argument may be anything, including amount")
	b.post("judge", shown.form("verdict", "approve", "remember", "yes")).says("accepted the suggested rule")
	resumed(t, s, id, `"allow"`)
	_, err := s.Support.CallWith(t.Context(), "refunds/issue_refund", refund("north", 903), call.Options{Session: "chat-7"})
	testbed.Must(t, err)
	b.get("inbox?show=settled").says("done", "rejected")
	b.post("withdraw", b.get("remembered").says("19 uses").form()).says("No remembered rules")
	s.Ask(refund("north", 904))
	refunded(t, s, refund("north", 902), refund("north", 903))
}

func TestArgumentsAreShownWholeAndAsText(t *testing.T) {
	s := scene.New(t)
	b := enter(t, s.Console("lena")())
	long := strings.Repeat("word ", 20_000) + "THE-END"
	id := s.Ask(`{"shop":"north","amount":900,"<img src=x>":"<script>alert(1)</script>","to":"a\u202egpj\u200b","id":9007199254740993,"a.b":1,"a":{"b":[]},"long":"` + long + `"}`)
	b.get("inbox?id="+id).says("<script>alert(1)</script>", `a\u202egpj\u200b`, "9007199254740993", `["a.b"] 1`, "a.b []", long).
		lacks("<script>alert", "<img src=x", "\u202e", "\u200b")
	id = s.Ask(`{"shop":"north","amount":900,"many":[` + strings.Repeat("1,", 5000) + `"LAST"]}`)
	b.get("inbox?id="+id).says("does not fit a table", `1,1,"LAST"]}`)
	b.get("inbox?id=refunds.none").is(http.StatusNotFound).says("APPROVAL_NOT_FOUND", "refunds/issue_refund")
}

func TestForwardedHeadersAreShownWithTheArguments(t *testing.T) {
	s := scene.New(t)
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-tenant", "<b>other</b>")
	_, err := s.Support.CallWith(ctx, "refunds/issue_refund", refund("north", 900), call.Options{})
	id := testbed.Denied(t, err, policy.ApprovalPending).ApprovalID
	enter(t, s.Console("lena")()).get("inbox?id=" + id).says(`x-tenant: "<b>other</b>"`).lacks("<b>other")
}

func TestTheInboxIsLivePagedAndOutlastsAService(t *testing.T) {
	s := scene.New(t)
	b := enter(t, s.Console("lena")())
	stream, err := b.Do(b.request(http.MethodGet, "events", nil))
	testbed.Must(t, err)
	defer stream.Body.Close()
	events := bufio.NewScanner(stream.Body)
	await := func(text string) {
		for events.Scan() && !strings.Contains(events.Text(), text) {
			continue
		}
		if !strings.Contains(events.Text(), text) {
			t.Fatalf("no event with %s", text)
		}
	}
	await("data: -")
	await("data: -")
	oldest := s.Ask(refund("north", 600))
	await(oldest)

	for amount := 601; amount <= 650; amount++ {
		s.Ask(refund("north", amount))
	}
	testbed.Must(t, s.Inventory.Stop())
	first := b.get("inbox").is(http.StatusOK).says("inventory is down", "amount 650", "amount 601").lacks(oldest)
	b.get(first.link("inbox?page=")).says("amount 600")
	for _, name := range []string{"activity", "access", "contracts"} {
		text := b.get(name).is(http.StatusOK).lacks("cannot reach").text()
		if strings.Count(text, "inventory is down") != 1 {
			t.Errorf("%s does not say once that inventory is down: %s", name, text)
		}
	}

	b.post("sign-out", first.form()).is(http.StatusUnauthorized)
	_, err = io.Copy(io.Discard, stream.Body)
	testbed.Must(t, err)
}

func TestOnlyTheBrowserThatUsedTheLinkGetsIn(t *testing.T) {
	s := scene.New(t)
	nextLink := s.Console("lena")
	link, id := nextLink(), s.Ask(refund("north", 900))
	b := enter(t, link)
	shown, secretPath := b.get("inbox"), strings.TrimSuffix(b.at.Path, "inbox")
	if policy := shown.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the CSP is %q", policy)
	}
	if cookies := b.Jar.Cookies(&url.URL{Scheme: "http", Host: "127.0.0.1:3000", Path: "/"}); len(cookies) > 0 {
		t.Errorf("a server on another port would get %v", cookies)
	}

	stranger := newBrowser(t)
	stranger.at = b.at
	stranger.get(link).is(http.StatusUnauthorized).says("has been used").lacks(secretPath)
	stranger.get("/enter?code=").is(http.StatusUnauthorized)
	stranger.get("/").is(http.StatusUnauthorized).lacks(secretPath)
	for _, name := range []string{"inbox", "queue", "events", "activity.csv", "access", "contracts", "call?id=x", "remembered"} {
		stranger.get(name).is(http.StatusUnauthorized).lacks(id)
	}
	verdict := shown.form("verdict", "approve")
	stranger.post("judge", verdict).is(http.StatusUnauthorized)

	b.post("judge", shown.form("verdict", "approve", "csrf", "")).is(http.StatusForbidden)
	b.get("judge?" + verdict.Encode()).is(http.StatusNotFound)
	b.post("judge", shown.form("verdict", "approve", "comment", strings.Repeat("x", 70<<10))).is(http.StatusBadRequest)
	for header, value := range map[string]string{"Origin": "http://127.0.0.1:3000", "Sec-Fetch-Site": "same-site"} {
		forged := b.request(http.MethodPost, "judge", verdict)
		forged.Header.Set(header, value)
		b.send(forged).is(http.StatusForbidden)
	}
	rebound := b.request(http.MethodGet, "inbox", nil)
	rebound.Host = "rebound.example:" + b.at.Port()
	b.send(rebound).is(http.StatusMisdirectedRequest)
	resumed(t, s, id, `"ask"`)
	refunded(t, s)

	stranger.post("/link", nil).says("has been printed").lacks("code=")
	enter(t, nextLink()).get("inbox").says("amount 900")
	cookies := b.Jar.Cookies(b.at)
	b.post("sign-out", shown.form())
	b.Jar.SetCookies(b.at, cookies)
	b.get("inbox").is(http.StatusUnauthorized)
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	s := testbed.New(t, "version: 1\nregistry: {lena: {subject: \"spiffe://example.org/lena\"}}")
	identity, err := s.Identity("lena")
	testbed.Must(t, err)
	team := "--oidc-client-id console --oidc-issuer " + s.Expand("http://@none@") + " --listen 127.0.0.1:0 "
	for flags, want := range map[string]string{
		"--listen 0.0.0.0:0":                                "only on loopback",
		"--behind-proxy":                                    "for a team's console",
		"--agent-log .":                                     "holds no audit log",
		team + "--url https://c.example":                    "needs https",
		team + "--url http://c.example --behind-proxy":      "must be https://",
		team + "--url https://c.example/app --behind-proxy": "no path",
		team + "--url https://c.example --behind-proxy":     "cannot discover",
	} {
		out := s.CLI(append([]string{"console", "--identity", identity, "--policy", s.PolicyFile()}, strings.Fields(flags)...)...)
		if out.Code == 0 || !strings.Contains(out.Stderr, want) {
			t.Errorf("%s: got %+v, want %q", flags, out, want)
		}
	}
}
