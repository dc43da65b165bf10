//go:build interop

package clients_test

import (
	"bufio"
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/examples/parts"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/authn/devca"
)

// transcript is what each example prints: the visible tools, a denial, and the result of an approved call.
var transcript = regexp.MustCompile(`(?s)^tools: allocate_spare_part query_inventory
told: [^\n]*RULE_DENIED[^\n]*High-value parts do not leave their region.*
waiting for approval: inventory\.\w+
told: \{"left":3,"moved":1\}
$`)

func TestTheExampleAgents(t *testing.T) {
	t.Parallel()
	installed := install(t)
	for name, line := range map[string]string{
		"LangGraph":  "exec python3 examples/agents/langgraph_agent.py",
		"AgentScope": "exec python3 examples/agents/agentscope_agent.py",
		"TypeScript": "exec npm start --silent --prefix examples/agents",
		"Go":         "exec go run ./examples/agents/go",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if printed := runExample(t, line, installed); !transcript.MatchString(printed) {
				t.Errorf("it printed:\n%s", printed)
			}
		})
	}
}

// runExample runs an agent against the parts example, and approves what it waits for as its user.
func runExample(t *testing.T, line, installed string) (printed string) {
	bed := testbed.New(t, strings.Replace(string(read(t, root, "examples/parts/policy.yaml")), "inventory.example", "@inventory@", 1))
	tools := bed.Tools(parts.Tools()...)
	spec := fleet.Service("inventory", tools.Upstream())
	spec.More = fleet.Settings{"jwks": fleet.Settings{devca.DefaultIssuer: bed.CA.JWKSFile()}}
	bed.Start(spec)
	assistant := bed.Start(fleet.Spec{Name: "assistant", Agent: fleet.Settings{"mcp": "@mcp@"}})

	cmd := shell(t, line, installed, "POSTERN_ADDR="+assistant.Addr, "POSTERN_MCP=http://"+bed.Address("mcp"),
		"POSTERN_USER_TOKEN="+manager(t, bed, devca.DefaultAudience), "LANGSMITH_TRACING=false", "npm_config_update_notifier=false")
	cmd.Stdout = nil
	stdout, err := cmd.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); printed += lines.Text() + "\n" {
		if id, waits := strings.CutPrefix(lines.Text(), "waiting for approval: "); waits {
			moved(t, tools, 0)
			approve(t, bed, id)
		}
	}
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v, after:\n%s", err, printed)
	}
	moved(t, tools, 1)
	return printed
}

func manager(t *testing.T, bed *testbed.Bed, audience string) string {
	regions := map[string]any{"regions": []string{"east-1", "east-3"}}
	return token(t, bed, devca.Token{User: "u-2", Audience: audience, Roles: []string{"regional-manager"}, Claims: regions})
}

func approve(t *testing.T, bed *testbed.Bed, id string) {
	portal, err := bed.Identity("portal")
	testbed.Must(t, err)
	cmd := bed.Command("approvals", "approve", id, "--identity", portal, "--policy", bed.PolicyFile())
	cmd.Env = append(cmd.Env, "POSTERN_USER_TOKEN="+manager(t, bed, "postern-console"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func moved(t *testing.T, tools *testbed.Tools, want int) {
	n := 0
	for _, c := range tools.Calls() {
		if c.GetTool() == "allocate_spare_part" {
			n++
		}
	}
	if n != want {
		t.Fatalf("the tool server moved a part %d times, want %d", n, want)
	}
}
