// Package examples_test runs the examples live, from their own files.
package examples_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/examples/fund"
	"github.com/postern/postern/examples/parts"
	"github.com/postern/postern/examples/refund"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/toolserver"
)

func TestMain(m *testing.M) { testbed.Main(m) }

type example struct {
	*testbed.Bed
	t     *testing.T
	tools *testbed.Tools
	addr  string
}

// start runs an example's two sidecars, with nothing changed in their files but the ports.
func start(t *testing.T, name, service, agent string, tools []toolserver.Tool) *example {
	t.Parallel()
	read := func(file string) string {
		text, err := os.ReadFile(filepath.Join("../../examples", name, file))
		testbed.Must(t, err)
		return string(text)
	}
	e := &example{Bed: testbed.New(t, ""), t: t}
	e.tools, e.addr = e.Tools(tools...), e.Address("agent")
	ports := strings.NewReplacer("127.0.0.1:9000", e.tools.Addr, "127.0.0.1:7443", e.Address("service"), "127.0.0.1:7400", e.addr)
	for file, identity := range map[string]string{"service.yaml": service, "agent.yaml": agent} {
		s := e.Add(fleet.Spec{Name: "examples/" + identity, Identity: identity})
		testbed.Must(t, os.WriteFile(s.ConfigFile(), []byte(ports.Replace(read(file))+"admin: "+s.Admin), 0o600))
		testbed.Must(t, os.WriteFile(filepath.Join(s.Dir, "policy.yaml"), []byte(read("policy.yaml")), 0o600))
		testbed.Must(t, s.Start())
	}
	return e
}

// signIn returns the flag that calls as a user of the development issuer.
func (e *example) signIn(user string, flags ...string) string {
	out := e.CLI(append([]string{"certs", "token", user, "--issuer", "https://login.example", "--audience", "postern"}, flags...)...)
	if out.Code != 0 {
		e.t.Fatalf("%+v", out)
	}
	file := filepath.Join(e.t.TempDir(), "token")
	testbed.Must(e.t, os.WriteFile(file, []byte(out.Stdout), 0o600))
	return "--token-file=" + file
}

// call runs `sidecar call`, and holds that the tool ran if and only if the answer says so.
func (e *example) call(want, tool string, more ...string) {
	e.t.Helper()
	before := len(e.tools.Calls())
	out := e.CLI(append([]string{"call", "--json", "--addr", e.addr, tool}, more...)...)
	ran := false
	for _, c := range e.tools.Calls()[before:] {
		ran = ran || strings.HasSuffix(tool, "/"+c.GetTool())
	}
	if !strings.Contains(out.Stdout, want) || ran != (out.Code == 0 || strings.Contains(out.Stdout, `"executed":true`)) {
		e.t.Errorf("%s %v: want %s; the tool ran: %v; got %+v", tool, more, want, ran, out)
	}
}

func TestRefund(t *testing.T) {
	e := start(t, "refund", "refund-reader", "support", refund.Tools())
	e.call(`"status":"refundable"`, "refund-reader/refund.read", `{"shop":"shop-A","order":"O-17"}`)
	e.call("NOT_GRANTED", "refund-reader/refund.write", `{"shop":"shop-A","order":"O-17"}`)
	e.call("OUT_OF_SCOPE", "refund-reader/refund.read", `{"shop":"shop-B","order":"O-17"}`)
	e.call("OUT_OF_SCOPE", "refund-reader/refund.read", `{"order":"O-17"}`)
	e.call("INVALID_ARGUMENTS", "refund-reader/refund.read", `{"shop":"shop-A","Shop":"shop-B","order":"O-17"}`)
	e.call("RESULT_REFUSED", "refund-reader/refund.read", `{"shop":"shop-A","order":"O-9"}`)
	e.call("SERVICE_DISABLED", "old-refunds/refund.read")
}

func TestParts(t *testing.T) {
	e := start(t, "parts", "inventory", "assistant", parts.Tools())
	technician := e.signIn("u-1", "--role", "technician", "--claim", "regions=east-1")
	manager := e.signIn("u-2", "--role", "regional-manager", "--claim", `regions:=["east-1","east-3"]`)
	admin := e.signIn("u-3", "--role", "admin", "--claim", "regions=*")
	for token, want := range map[string]int{technician: 1, manager: 2, admin: 3} {
		if out := e.CLI("tools", "--addr", e.addr, token); strings.Count(out.Stdout, "inventory/") != want {
			t.Errorf("want %d tools, got %+v", want, out)
		}
	}
	move := func(part, to string) string {
		return `{"part":"` + part + `","quantity":1,"from":"east-1","to":"` + to + `"}`
	}
	e.call(`"result":{"items":[{"region":"east-1","stock":4}]}`, "inventory/query_inventory", `{"part":"board"}`, technician)
	e.call("USER_REQUIRED", "inventory/query_inventory", `{"part":"board"}`)
	e.call("USER_NOT_ALLOWED", "inventory/query_inventory", `{"part":"board"}`, e.signIn("u-4", "--role", "contractor"))
	e.call("TOOL_NOT_FOUND", "inventory/allocate_spare_part", move("board", "east-1"), technician)
	e.call("TOOL_NOT_FOUND", "inventory/describe_part", `{"part":"board"}`, admin)
	e.call(`"decision":"ask"`, "inventory/allocate_spare_part", move("board", "east-3"), manager)
	e.call("high-value-stays-in-region", "inventory/allocate_spare_part", move("compressor", "east-3"), manager)
	e.call("locked-part", "inventory/allocate_spare_part", move("valve", "east-1"), manager)
	e.call("RULE_ERROR", "inventory/allocate_spare_part", move("nonesuch", "east-1"), manager)
	e.call("OUT_OF_SCOPE", "inventory/allocate_spare_part", move("board", "west-9"), manager)
	e.call("CANNOT_ASK", "inventory/allocate_spare_part", move("board", "east-3"), manager, "--dont-ask")
	e.call("NO_RULE", "inventory/delete_maintenance", `{"record":7}`, admin)
}

func TestFund(t *testing.T) {
	e := start(t, "fund", "market", "advisor-agent", fund.Tools())
	customer := func(id, portal string) []string {
		return []string{e.signIn(id, "--role", "customer", "--portal", portal, "--claim", "customers="+id), "--intent", "fund_explanation"}
	}
	first := customer("c-1", "api")
	explain := func(want, id, code string, flags ...string) {
		t.Helper()
		e.call(want, "market/explain_fund", append(flags, `{"customer":"`+id+`","code":"`+code+`","customer_level":5}`)...)
	}
	explain(`{"account":"[REDACTED]","code":"159511","text":"请联系[REDACTED:phone]或 [REDACTED:email]"}`, "c-1", "159511", first...)
	explain("suitability", "c-1", "510300", first...)
	explain("RESULT_REFUSED", "c-1", "000198", first...)
	explain("OUT_OF_SCOPE", "c-2", "159511", first...)
	explain("assessment-expired", "c-2", "159511", customer("c-2", "api")...)
	explain("USER_NOT_ALLOWED", "c-1", "159511", customer("c-1", "kiosk")...)
	explain("NEEDS_CLARIFICATION", "c-1", "159511", slices.Concat(first, []string{"--confidence", "0.4"})...)
	explain("TOOL_NOT_FOUND", "c-1", "159511", first[0], "--intent", "fund_quote")
	e.call("TOOL_NOT_FOUND", "market/place_order", first...)

	quote := []string{"call", "--json", "--addr", e.addr, "market/query_fund_quote", `{"fund_codes":["159511"]}`, first[0], "--intent", "fund_quote"}
	e.call(`{"prices":{"159511":1.284}}`, quote[4], quote[5:]...)
	e.tools.Stop()
	if out := e.CLI(quote...); !strings.Contains(out.Stdout, `{"prices":{"159511":1.284}},"degraded":true`) {
		t.Errorf("with the market down: %+v", out)
	}
}
