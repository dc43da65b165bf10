package contracts_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

const onTwo = `task: T, holder: worker, tools: [repo/edit, wiki/read], scope: {file: [src/]}`

func TestAContractIsMadeOnAllServicesOrOnNone(t *testing.T) {
	onBoth(t, func(w *world) {
		t, chief := w.t, through(w.t, w.Agent("chief").Client)
		contains(t, chief.tryIssue(onTwo).Error(), "because of wiki")
		w.worker.on("T").refused(policy.ContractInvalid, "edit", "src/a")

		wiki := w.replica("wiki", "wiki")
		testbed.Eventually(t, "wiki is reached", func() bool { return chief.tryIssue(`task: U, holder: worker, tools: [wiki/read]`) == nil })
		testbed.Denied(t, chief.tryIssue(`task: U, holder: worker, tools: [repo/read, wiki/read]`), policy.ContractInvalid)
		w.worker.on("U").refused(policy.ContractInvalid, "read", "src/a")
		w.tools.Saw(0)

		chief.issue(onTwo)
		w.worker.on("T").must("edit", "src/a")
		testbed.Must(t, w.as("worker", wiki).on("T").send("wiki/read", "{}"))
		both := chief.list("T")
		equal(t, both[0].GetId(), both[1].GetId())
		equal(t, len(chief.revoke("T").GetContracts()), 2)
		testbed.Denied(t, w.as("worker", wiki).on("T").send("wiki/read", "{}"), policy.ContractInvalid)
		_, err := chief.tryEnd(&pb.EndContractRequest{Task: "nothing"})
		testbed.Denied(t, err, policy.ContractInvalid)
	})
}

func TestARevocationKeepsTryingAcrossARestart(t *testing.T) {
	onBoth(t, func(w *world) {
		t, wiki, agent, token := w.t, w.replica("wiki", "wiki"), w.Agent("assistant"), w.token("ann", "postern")
		ann, bob := through(t, agent.Client).forUser(token), through(t, agent.Client).forUser(w.token("bob", "postern"))
		ann.issue(onTwo)
		bob.issue(`task: T, holder: helper, tools: [wiki/read]`)
		wiki.Kill()
		response := ann.revoke("T")
		equal(t, response.GetContracts()[0].GetService(), "repo")
		equal(t, response.GetProblems()[0].GetService(), "wiki")
		equal(t, response.GetRetrying(), true)

		agent.Kill()
		files, _ := filepath.Glob(filepath.Join(agent.Dir, "data", "store", "*.db*"))
		for _, file := range files {
			content, _ := os.ReadFile(file)
			equal(t, strings.Contains(string(content), token), false)
		}
		equal(t, len(files) > 0, true)
		testbed.Must(t, wiki.Start())
		equal(t, w.as("worker", wiki).state("T"), "open")
		testbed.Must(t, agent.Start())
		worker := w.as("worker", wiki)
		testbed.Eventually(t, "wiki has the revocation", func() bool { return worker.state("T") == "revoked" })
		equal(t, w.as("helper", wiki).state("T"), "open")
	})
}

func TestARevocationOutlastsTheIdentityProvider(t *testing.T) {
	t.Parallel()
	w := newWorld(t, storetest.SQLite(t))
	w.replica("wiki", "wiki")
	ann := through(t, w.Agent("assistant").Client).forUser(w.token("ann", "postern"))
	ann.issue(`task: T, holder: worker, tools: [repo/read]`)
	_, err := ann.forUser(w.token("ann", "elsewhere")).tryEnd(&pb.EndContractRequest{Task: "T"})
	testbed.Denied(t, err, policy.UserRequired)
	equal(t, w.worker.state("T"), "open")

	provider := httptest.NewServer(http.NotFoundHandler())
	defer provider.Close()
	w.SetPolicy(strings.Replace(repoPolicy, "certs/jwks.json", strconv.Quote(provider.URL), 1), w.repo)
	response := ann.revoke("T")
	contains(t, response.GetProblems()[0].GetMessage(), "identity provider is unreachable")
	equal(t, response.GetRetrying(), true)
	testbed.Eventually(t, "repo has the revocation", func() bool { return w.worker.state("T") == "revoked" })
}

func TestCommands(t *testing.T) {
	t.Parallel()
	w := newWorld(t, storetest.SQLite(t))
	wiki, chief := w.replica("wiki", "wiki"), w.Agent("chief")
	run := func(code int, args ...string) string {
		t.Helper()
		out := w.CLI(append([]string{"contracts"}, args...)...)
		if out.Code != code {
			t.Fatalf("%v gave %+v, want the exit code %d", args, out, code)
		}
		return out.Stdout + out.Stderr
	}
	write := func(text string) {
		testbed.Must(t, os.WriteFile(filepath.Join(w.Dir, "task.yaml"), []byte(text), 0o600))
	}
	addr, direct := "--addr="+chief.Addr, []string{"--identity=certs/chief", "--policy=policy.yaml"}

	write("task: T\nholder: worker\ntools: [repo/read]\nmax_calls: 0\n")
	contains(t, run(1, "create", "task.yaml", addr), "task.yaml:4:")
	write("task: T\nholder: worker\ntools: [shop/read]\n")
	contains(t, run(3, "create", "task.yaml", addr), `"shop", which is not an enabled service`)
	write("\uFEFFtask: T\r\ngoal: \"wipe\\e[2J\"\r\nholder: worker\r\ntools: [repo/read, wiki/read]\r\nmax_calls: 5\r\n")
	run(0, append([]string{"create", "task.yaml"}, direct...)...)
	w.worker.on("T").must("read", "a")
	contains(t, run(0, "list", addr), "1/5")
	contains(t, run(0, "show", "T", addr), `wipe\u001b[2J`)
	contains(t, run(3, "show", "U", addr), "CONTRACT_INVALID")

	wiki.Kill()
	contains(t, run(1, append([]string{"revoke", "T"}, direct...)...), "run this again")
	var printed struct {
		Contracts []map[string]any  `json:"contracts"`
		Problems  map[string]string `json:"problems"`
		Retrying  bool              `json:"retrying"`
	}
	testbed.Must(t, json.Unmarshal([]byte(run(1, "close", "T", "--json", addr)), &printed))
	equal(t, printed.Contracts[0]["state"], "revoked")
	equal(t, printed.Retrying && printed.Problems["wiki"] != "", true)
	contains(t, run(1, "list", addr), "wiki is not listed")
	contains(t, run(1, "list", "--json", addr), `"contracts":[]`)
	contains(t, run(0, "list", "--all", addr), "wiki is not listed")
	contains(t, run(0, "list", "--service=repo", addr), "No contracts.")
}
