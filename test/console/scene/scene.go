// Package scene is the fleet that the console's tests look at: two services and their agents, as real sidecars.
package scene

import (
	"bufio"
	_ "embed" // for the policy
	"io"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
)

//go:embed policy.yaml
var policyText string

// Scene is a running fleet.
type Scene struct {
	*testbed.Bed
	// Tools is the tool server behind Refunds.
	Tools                       *testbed.Tools
	Refunds, Inventory, Support *testbed.Sidecar
	// Issuer is the OpenID provider that the policy trusts.
	Issuer string

	t testing.TB
}

// New starts the fleet.
func New(t testing.TB) *Scene {
	t.Helper()
	s := &Scene{Bed: testbed.New(t, policyText), t: t}
	s.Issuer = "http://" + s.Address("provider")
	s.Tools = s.Bed.Tools(testbed.Echo("read_order", "issue_refund", "read_risk", "delete_order")...)
	refunds := fleet.Service("refunds", s.Tools.Upstream())
	refunds.Serve["forward_headers"] = []string{"x-tenant"}
	s.Refunds = s.Start(refunds)
	s.Inventory = s.Service("inventory", s.Bed.Tools(testbed.Echo("find_part", "reserve", "ship")...))
	s.Support = s.Agent("support")
	return s
}

// Ask has support make a refund that needs approval, and returns the approval's ID.
func (s *Scene) Ask(args string) string {
	s.t.Helper()
	_, err := s.Support.CallWith(s.t.Context(), "refunds/issue_refund", args, call.Options{Session: "chat-7", CorrelationID: "ticket-4821"})
	return testbed.Denied(s.t, err, policy.ApprovalPending).ApprovalID
}

// Resume has support resume a call.
func (s *Scene) Resume(id string) testbed.Output {
	return s.CLI("resume", id, "--addr", s.Support.Addr, "--json")
}

// Refunded returns the arguments of each refund that has reached the tool server.
func (s *Scene) Refunded() (args []string) {
	for _, c := range s.Tools.Calls() {
		if c.GetTool() == "issue_refund" {
			args = append(args, c.GetArgumentsJson())
		}
	}
	return args
}

// Directly returns the flags with which a command acts as a workload.
func (s *Scene) Directly(workload string) []string {
	s.t.Helper()
	dir, err := s.Identity(workload)
	testbed.Must(s.t, err)
	return []string{"--identity", dir, "--policy", s.PolicyFile()}
}

// Delegate has a workload create a contract.
func (s *Scene) Delegate(issuer, terms string) {
	s.t.Helper()
	file := s.Dir + "/contract.yaml"
	testbed.Must(s.t, os.WriteFile(file, []byte(terms), 0o600))
	if out := s.CLI(append([]string{"contracts", "create", file}, s.Directly(issuer)...)...); out.Code != 0 {
		s.t.Fatalf("no contract: %+v", out)
	}
}

// Console runs `sidecar console` as a workload until the test ends. Each call of the result returns the next link that it prints.
func (s *Scene) Console(workload string, flags ...string) (nextLink func() string) {
	s.t.Helper()
	cmd := s.Command(append(append([]string{"console", "--json"}, s.Directly(workload)...), flags...)...)
	stdout, err := cmd.StdoutPipe()
	testbed.Must(s.t, err)
	cmd.Stderr = os.Stderr
	testbed.Must(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Process.Kill(); _, _ = io.Copy(io.Discard, stdout); _ = cmd.Wait() })
	printed := bufio.NewReader(stdout)
	return func() string {
		s.t.Helper()
		var said map[string]string
		line, err := printed.ReadString('\n')
		testbed.Must(s.t, err)
		testbed.Must(s.t, json.Unmarshal([]byte(strings.TrimSpace(line)), &said))
		return said["url"]
	}
}
