//go:build interop

// Package console_test uses the console in headless Chromium. With POSTERN_SCREENSHOTS set to a directory, it saves each page there.
package console_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// browser runs the steps of browser.js, and fails the test if one does.
type browser struct {
	t       *testing.T
	steps   io.Writer
	answers *bufio.Reader
}

func newBrowser(t *testing.T) *browser {
	chromium, err := exec.LookPath("chromium")
	testbed.Must(t, err)
	cmd := exec.Command("node", "browser.js", chromium)
	steps, err := cmd.StdinPipe()
	testbed.Must(t, err)
	answers, err := cmd.StdoutPipe()
	testbed.Must(t, err)
	cmd.Stderr = os.Stderr
	testbed.Must(t, cmd.Start())
	t.Cleanup(func() { _ = steps.Close(); _ = cmd.Wait() })
	return &browser{t, steps, bufio.NewReader(answers)}
}

func (b *browser) do(step ...string) *browser {
	b.t.Helper()
	line, err := json.Marshal(step)
	testbed.Must(b.t, err)
	_, err = b.steps.Write(append(line, '\n'))
	testbed.Must(b.t, err)
	if answer, err := b.answers.ReadString('\n'); answer != "ok\n" {
		b.t.Fatalf("%q: %s %v", step, answer, err)
	}
	return b
}
