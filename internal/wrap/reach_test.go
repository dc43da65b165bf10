package wrap

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAServerMayNotBeGivenTheFolderOfItsPolicy(t *testing.T) {
	home, elsewhere := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	notes, link, dir := filepath.Join(home, "notes"), filepath.Join(elsewhere, "link"), filepath.Join(home, ".postern", "wrap", "files")
	if err := errors.Join(os.Mkdir(notes, 0o700), os.Symlink(home, link)); err != nil {
		t.Fatal(err)
	}
	given := func(word string) Server { return Server{Command: []string{"server", word}, Dir: notes} }
	refused := func(dir string, s Server) {
		t.Helper()
		if _, err := Open(dir, s); err == nil || !strings.Contains(err.Error(), "narrower folder") || exists(dir) {
			t.Errorf("%v in %s: got %v", s, dir, err)
		}
	}
	for _, word := range []string{home, filepath.Dir(home), link, "~", "~/", "..", "--root=" + home, home + ":/projects", "type=bind,src=" + home + ",dst=/p"} {
		refused(dir, given(word))
	}
	refused(dir, Server{Command: []string{"server"}, Env: map[string]string{"ALLOWED": notes + "," + home}})
	refused(filepath.Join(link, "notes", "kept"), given("."))

	for _, allowed := range []struct{ dir, word string }{{filepath.Join(elsewhere, "a"), home}, {dir, notes}, {dir, "."}, {dir, "https://example.org/"}} {
		if _, err := Open(allowed.dir, given(allowed.word)); err != nil {
			t.Errorf("%v: %v", allowed, err)
		}
	}
	refused(filepath.Join(elsewhere, "b"), given(home)) // which now holds another server's policy
}
