package policysource

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func policyWith(agent string) string {
	return fmt.Sprintf("version: 1\nregistry:\n  %s: {subject: spiffe://example.org/%[1]s}\n", agent)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	must(t, os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1e9, 0)))
}

// rig drives a poller by hand, so that no test depends on how fast the machine is.
type rig struct {
	*poller
	t       testing.TB
	changes []Change
}

func start(t testing.TB, path string) *rig {
	r := &rig{t: t}
	var err error
	r.poller, err = newPoller(path, func(c Change) { r.changes = append(r.changes, c) })
	must(t, err)
	return r
}

func startFile(t testing.TB, text string) *rig {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	write(t, path, text)
	return start(t, path)
}

func (r *rig) polls(n int) {
	for range n {
		r.poll()
	}
}

// expectLoaded checks that the next three polls put what is at the path in force, once.
func (r *rig) expectLoaded() {
	r.t.Helper()
	r.changes = nil
	want, err := Load(r.path)
	must(r.t, err)
	r.polls(1 + settlePolls)
	if r.source.Current().Hash() != want.Hash() || r.source.Problem() != nil {
		r.t.Fatalf("not in force: %v", r.source.Problem())
	}
	if r.polls(5); len(r.changes) != 1 || r.changes[0] != (Change{Policy: r.source.Current()}) {
		r.t.Fatalf("changes: %v", r.changes)
	}
}

func (r *rig) expectRefused(cause string) {
	r.t.Helper()
	r.changes = nil
	good, loadedAt := r.source.Current(), r.source.LoadedAt()
	r.polls(10)
	problem := r.source.Problem()
	if problem == nil || !strings.Contains(problem.Error(), cause) {
		r.t.Fatalf("got %v, want %q", problem, cause)
	}
	if r.source.Current() != good || r.source.LoadedAt() != loadedAt || len(r.changes) != 1 || r.changes[0].Err == nil {
		r.t.Fatalf("changes: %v", r.changes)
	}
}

func TestAnEditOfEqualSizeAndTimeIsLoaded(t *testing.T) {
	r := startFile(t, policyWith("a"))
	if r.polls(5); len(r.changes) > 0 {
		t.Fatal("reloaded with no change")
	}
	write(t, r.path, policyWith("b"))
	r.expectLoaded()
}

func TestAConfigMapSwapIsLoaded(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "..1", "policy.yaml"), policyWith("a"))
	write(t, filepath.Join(dir, "..2", "policy.yaml"), policyWith("b"))
	must(t, os.Symlink("..1", filepath.Join(dir, "..data")))
	must(t, os.Symlink("..data/policy.yaml", filepath.Join(dir, "policy.yaml")))
	byDir, byFile := start(t, dir), start(t, filepath.Join(dir, "policy.yaml"))
	must(t, os.Symlink("..2", filepath.Join(dir, "..tmp")))
	must(t, os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data")))
	byDir.expectLoaded()
	byFile.expectLoaded()
}

func TestABadVersionLeavesTheLastGoodPolicy(t *testing.T) {
	r := startFile(t, policyWith("a"))
	write(t, r.path, "")
	r.expectRefused("policy.yaml:1: the file is empty")
	write(t, r.path, policyWith("a")+"rulez: []\n")
	r.expectRefused("policy.yaml:4: unknown key")
	must(t, os.Remove(r.path))
	r.expectRefused("must be a readable file")
	write(t, r.path, policyWith("a"))
	r.expectLoaded()
}

func TestAValidFirstHalfIsNotLoaded(t *testing.T) {
	r := startFile(t, policyWith("a"))
	text := policyWith("b")
	for i := range 4 {
		write(t, r.path, text)
		if r.polls(settlePolls); len(r.changes) > 0 {
			t.Fatal("loaded before the writing had settled")
		}
		text += fmt.Sprintf("  c%d: {subject: spiffe://example.org/c%[1]d}\n", i)
	}
	write(t, r.path, text)
	r.expectLoaded()
}

func TestAStalledWriterIsWaitedFor(t *testing.T) {
	r := startFile(t, policyWith("a"))
	file, err := os.Create(r.path)
	must(t, err)
	defer file.Close()
	if !openForWriting(r.path) {
		t.Skip("this system does not tell who has a file open")
	}
	_, err = file.WriteString(policyWith("b"))
	must(t, err)
	r.expectRefused("open for writing")
	must(t, file.Close())
	r.expectLoaded()
}

func TestADirectoryIsItsVisibleYAMLFiles(t *testing.T) {
	dir := t.TempDir()
	if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), "no .yaml or .yml file") {
		t.Fatalf("got %v", err)
	}
	for _, name := range []string{".#a.yaml", "a.yaml~", "README.md"} {
		write(t, filepath.Join(dir, name), "[")
	}
	write(t, filepath.Join(dir, "a.yaml"), policyWith("a"))
	r := start(t, dir)
	write(t, filepath.Join(dir, "B.YML"), policyWith("b"))
	r.expectLoaded()
	write(t, filepath.Join(dir, "B.YML"), "")
	r.expectRefused("B.YML:1: the file is empty")
	must(t, os.Remove(filepath.Join(dir, "B.YML")))
	r.expectLoaded()
}

func TestWatchFollowsAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	write(t, path, policyWith("a"))
	changes := make(chan Change, 8)
	w, err := Watch(path, func(c Change) { changes <- c })
	must(t, err)
	defer w.Close()
	first := w.Current()
	write(t, path+".new", policyWith("b"))
	must(t, os.Rename(path+".new", path))
	select {
	case change := <-changes:
		if change.Err != nil || change.Policy != w.Current() || change.Policy.Hash() == first.Hash() {
			t.Fatalf("got %+v", change)
		}
	case <-time.After(time.Minute):
		t.Fatal("the change was not noticed")
	}
}

func largePolicy() string {
	var text strings.Builder
	text.WriteString("version: 1\nroles: {r: {}}\nregistry:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, "  a%d:\n    subject: spiffe://example.org/a%[1]d\n    roles: [r]\n    scope: {shop: [s%[1]d]}\n", i)
	}
	return text.String()
}

func BenchmarkIdlePollOfTenThousandAgents(b *testing.B) {
	r := startFile(b, largePolicy())
	for b.Loop() {
		r.poll()
	}
}

func BenchmarkLoadOfTenThousandAgents(b *testing.B) {
	r := startFile(b, largePolicy())
	for b.Loop() {
		_, err := Load(r.path)
		must(b, err)
	}
}
