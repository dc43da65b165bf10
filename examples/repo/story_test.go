//go:build interop

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// story is the example's own files, on ports that are free.
type story struct {
	*testbed.Bed
	t     *testing.T
	repo  *repository
	tools *testbed.Tools
	addr  map[string]string
}

func newStory(t *testing.T) *story {
	repo, err := openRepository(t.Context(), filepath.Join(t.TempDir(), "work"))
	testbed.Must(t, err)
	s := &story{Bed: testbed.New(t, readFile(t, "policy.yaml")), t: t, repo: repo, addr: map[string]string{}}
	s.tools = s.Tools(repo.tools()...)
	s.start(fleet.Service("repo"), "service.yaml")
	for _, name := range []string{"lead", "worker", "reviewer"} {
		s.start(fleet.Agent(name), name+".yaml")
	}
	return s
}

func readFile(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	testbed.Must(t, err)
	return string(text)
}

func (s *story) start(spec fleet.Spec, file string) {
	sidecar := s.Add(spec)
	settings := strings.NewReplacer(
		"../../certs", "../certs", "policy.yaml", "../policy.yaml", "127.0.0.1:9000", s.tools.Addr, "127.0.0.1:7443", s.Address("repo"),
		"127.0.0.1:7400", sidecar.Addr, "127.0.0.1:7410", sidecar.Addr, "127.0.0.1:7420", sidecar.Addr,
	).Replace(readFile(s.t, file))
	testbed.Must(s.t, os.WriteFile(sidecar.ConfigFile(), []byte(settings+"admin: "+sidecar.Admin+"\n"), 0o600))
	testbed.Must(s.t, sidecar.Start())
	s.addr[spec.Name] = sidecar.Addr
}

type answer struct {
	Reason     string `json:"reason"`
	ApprovalID string `json:"approval_id"`
}

// as runs a command through an agent's sidecar. It must be refused for this reason or, if that is empty, succeed.
func (s *story) as(agent, reason string, args ...string) (a answer) {
	s.t.Helper()
	out := s.CLI(append(args, "--json", "--addr", s.addr[agent])...)
	testbed.Must(s.t, json.Unmarshal([]byte(out.Stdout), &a))
	if a.Reason != reason || (out.Code == 0) != (reason == "") {
		s.t.Fatalf("%s %v gave %+v, want %q", agent, args, out, reason)
	}
	return a
}

func (s *story) create(file string) {
	s.t.Helper()
	name, err := filepath.Abs(file)
	testbed.Must(s.t, err)
	s.as("lead", "", "contracts", "create", name)
}

// git checks what a git command prints.
func (s *story) git(want string, args ...string) {
	s.t.Helper()
	got, err := s.repo.git(s.t.Context(), nil, args...)
	if testbed.Must(s.t, err); strings.TrimSpace(got) != want {
		s.t.Fatalf("git %v printed %q, want %q", args, got, want)
	}
}

func (s *story) commits(want string) { s.t.Helper(); s.git(want, "rev-list", "--count", "HEAD") }

func TestASmallChangeMergesAndAFileOutsideTheContractRefusesAll(t *testing.T) {
	t.Parallel()
	s, tail := newStory(t), `{"files": ["adaptor/parse/tail.py"]}`
	s.create("T-1024.yaml")
	work := func(reason string, args ...string) {
		t.Helper()
		s.as("worker", reason, append([]string{"call", "--task=T-1024"}, args...)...)
	}
	work("", "repo/read", `{"files": ["docs/notes.md"]}`)
	work("OUT_OF_SCOPE", "repo/edit", `{"files": ["adaptor/parse/tail.py", "docs/notes.md"], "contents": ["a", "b"]}`)
	s.tools.Saw(1)
	s.git("", "status", "--short")

	work("", "repo/edit", `{"files": ["adaptor/parse/tail.py"], "contents": ["def tail(lines, n):\n    return lines[-n:]\n"]}`)
	work("REQUIREMENT_UNMET", "repo/merge", tail)
	work("", "repo/run_tests")
	work("OUT_OF_SCOPE", "repo/merge", `{"files": ["adaptor/parse/tail.py", "docs/notes.md"]}`)
	s.commits("1")
	work("", "repo/merge", tail)
	s.git("worker\n\nadaptor/parse/tail.py", "log", "-1", "--format=%an", "--name-only")
	s.as("lead", "", "contracts", "close", "T-1024")
	work("CONTRACT_INVALID", "repo/read", tail)
}

func TestASecurityChangeWaitsForTheReviewer(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	s.create("T-1025.yaml")
	edit := func(content string) []string {
		return []string{"call", "--task=T-1025", "repo/edit", `{"files": ["security/auth.py"], "contents": ["` + content + `\n"]}`}
	}
	s.as("worker", "", edit("reviewed")...)
	id := s.as("worker", "APPROVAL_PENDING", "call", "--task=T-1025", "repo/merge", `{"files": ["security"]}`).ApprovalID
	s.as("worker", "SELF_APPROVAL", "approvals", "approve", id)
	s.as("lead", "SELF_APPROVAL", "approvals", "approve", id)

	review := filepath.Join(t.TempDir(), "review.yaml")
	testbed.Must(t, os.WriteFile(review, []byte("{task: T-1025, holder: reviewer, tools: [repo/read, repo/edit]}"), 0o600))
	s.create(review)
	s.as("reviewer", "", "call", "repo/read", `{"files": ["security/auth.py"]}`)
	s.as("reviewer", "TOOL_NOT_FOUND", edit("the reviewer's")...)

	s.as("reviewer", "", "approvals", "need-info", id, "--tool", "run_tests")
	s.as("worker", "REQUIREMENT_UNMET", "approvals", "answer", id, "Trust me")
	s.as("worker", "", "call", "--task=T-1025", "repo/run_tests")
	s.as("worker", "", "approvals", "answer", id, "They pass")
	s.as("reviewer", "", "approvals", "approve", id)

	s.as("worker", "", edit("slipped in")...)
	again := s.as("worker", "APPROVAL_PENDING", "resume", id).ApprovalID
	if s.commits("1"); again == id {
		t.Fatal("the edit was not asked about anew")
	}
	s.as("reviewer", "", "approvals", "approve", again)
	s.as("worker", "", "resume", again)
	s.as("worker", "", "resume", again)
	s.commits("2")
	s.git("slipped in", "show", "HEAD:security/auth.py")
}

func TestTheServerConfinesPathsAndItsTestsCanFail(t *testing.T) {
	r, err := openRepository(t.Context(), filepath.Join(t.TempDir(), "work"))
	testbed.Must(t, err)
	testbed.Must(t, r.root.Symlink("../security", "docs/link"))
	for _, name := range []string{".git/config", "docs/.GIT/x", "docs/link/auth.py", "/etc/passwd", "../x"} {
		if r.confine(name) == nil {
			t.Errorf("%s is let through", name)
		}
	}
	testbed.Must(t, r.write("docs/new.md", "<<<<<<< ours\n"))
	if _, err := r.runTests(t.Context(), request{}); err == nil {
		t.Error("a conflict marker passes")
	}
}
