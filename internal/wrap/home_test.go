package wrap

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/wait"
)

func TestDefaultDir(t *testing.T) {
	dir := func(s Server) string {
		d, err := DefaultDir(s)
		if err != nil {
			t.Fatal(err)
		}
		return filepath.Base(d)
	}
	t.Setenv("HOME", t.TempDir())
	command := strings.Fields("npx -y @modelcontextprotocol/server-filesystem .")
	first := dir(Server{Command: command, Dir: "/a"})
	if !strings.HasPrefix(first, "server-filesystem-") || first != dir(Server{Command: command, Dir: "/a", Env: map[string]string{"TOKEN": "new"}}) {
		t.Errorf("the folder is %s, or depends on the environment", first)
	}
	if first == dir(Server{Command: command, Dir: "/b"}) || first == dir(Server{Command: command[:3], Dir: "/a"}) {
		t.Error("different servers share a folder")
	}
}

func TestCertificatesAreRenewed(t *testing.T) {
	h, err := Open(t.TempDir(), Server{})
	if err != nil {
		t.Fatal(err)
	}
	read := func() []byte {
		text, _ := os.ReadFile(filepath.Join(h.identity(Developer).Dir, "svid.pem"))
		return text
	}
	first := read()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	go func() {
		for bytes.Equal(read(), first) && wait.For(ctx, 5*time.Millisecond) {
			continue
		}
		cancel()
	}()
	h.renew(ctx, 20*time.Millisecond, zap.NewNop())
	if len(first) == 0 || bytes.Equal(read(), first) {
		t.Error("the certificate was not renewed")
	}
}

func TestShellWord(t *testing.T) {
	if got := shellWord("/Users/O'Neil/a $b"); got != `'/Users/O'\''Neil/a $b'` {
		t.Errorf("got %s", got)
	}
}
