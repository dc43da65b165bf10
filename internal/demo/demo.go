// Package demo shows the product on loopback. It starts real sidecars, runs real
// commands against them, and fails if any of them answers otherwise than it says.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/fleet"
)

// Options says how to run the demo.
type Options struct {
	// Binary is the `sidecar` program.
	Binary string
	Out    io.Writer
	// JSON prints an object for each step in place of the story.
	JSON bool
	// Keep leaves everything running until the context ends.
	Keep bool
}

type demo struct {
	Options
	*fleet.Fleet
	ctx      context.Context
	sidecars map[string]*fleet.Sidecar
	stops    []func()
	chapter  int
	// err is the first thing that went wrong. Every step after it does nothing.
	err error
}

// Run plays the demo in a temporary directory, and leaves nothing behind.
func Run(ctx context.Context, options Options) error {
	dir, err := os.MkdirTemp("", "postern-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	f, err := fleet.New(dir, options.Binary)
	if err != nil {
		return err
	}
	d := &demo{Options: options, Fleet: f, ctx: ctx, sidecars: map[string]*fleet.Sidecar{}}
	d.play()
	closed := f.Close()
	for _, stop := range d.stops {
		stop()
	}
	if ctx.Err() != nil {
		return nil // an interrupt reaches the sidecars and the command under way too
	}
	return errors.Join(d.err, closed)
}

// do runs f unless the demo has already failed or been interrupted.
func (d *demo) do(f func() error) {
	if d.err == nil {
		d.err = d.ctx.Err()
	}
	if d.err == nil {
		d.err = f()
	}
}

// line is one step, as --json prints it.
type line struct {
	Chapter string `json:"chapter,omitzero"`
	Note    string `json:"note,omitzero"`
	Command string `json:"command,omitzero"`
	Output  string `json:"output,omitzero"`
}

func (d *demo) print(l line, text string) {
	d.do(func() error {
		if d.JSON {
			encoded, _ := json.Marshal(l) // valid strings only
			text = string(encoded)
		}
		_, err := fmt.Fprintln(d.Out, text)
		return err
	})
}

func (d *demo) begin(title string) {
	d.chapter++
	d.print(line{Chapter: title}, fmt.Sprintf("\n%d. %s", d.chapter, title))
}

func (d *demo) say(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	d.print(line{Note: note}, indent(note, "   "))
}

func indent(text, by string) string {
	return by + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+by)
}

var receiptLine = regexp.MustCompile(`(?m)^receipt .*\n`)

// run shows a command as an agent would type it, and its output, which must hold want.
func (d *demo) run(agent, want string, args ...string) (output string) {
	d.do(func() error {
		cmd := d.Command(args...)
		if s := d.sidecars[agent]; s != nil {
			cmd.Env = append(cmd.Env, "POSTERN_ADDR="+s.Addr, "POSTERN_USER_TOKEN=")
		}
		raw, err := cmd.CombinedOutput()
		output = receiptLine.ReplaceAllString(string(raw), "")
		command := agent + "$ " + shellLine(args)
		d.print(line{Command: command, Output: output}, indent(command, "   ")+"\n"+indent(output, "     "))
		refused := strings.HasPrefix(output, "denied (") || strings.HasPrefix(output, "pending (")
		if !strings.Contains(output, want) || (err != nil) != refused {
			return errors.Join(fmt.Errorf("the demo expected %q from that command", want), err)
		}
		return nil
	})
	return output
}

func shellLine(args []string) string {
	text := "sidecar"
	for _, arg := range args {
		if strings.ContainsAny(arg, ` "`) {
			arg = "'" + arg + "'"
		}
		text += " " + arg
	}
	return text
}

// write replaces a file of the demo's directory in one step.
func (d *demo) write(name, text string) {
	d.do(func() error {
		next, file := filepath.Join(d.Dir, ".next"), filepath.Join(d.Dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(next, []byte(text), 0o600)); err != nil {
			return err
		}
		return os.Rename(next, file)
	})
}
