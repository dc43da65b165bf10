package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/pkg/toolserver"
)

// request holds the arguments of any of the tools.
type request struct {
	Files    []string `json:"files"`
	Contents []string `json:"contents"`
	Message  string   `json:"message"`

	caller string
}

const texts = `{"type": "array", "minItems": 1, "items": {"type": "string"}}`

func onFiles(more string) string {
	return `{"type": "object", "required": ["files"], "additionalProperties": false, "properties": {"files": ` + texts + more + `}}`
}

func (r *repository) tools() []toolserver.Tool {
	return []toolserver.Tool{
		{Name: "read", Description: "Read files", Schema: onFiles(""), Run: r.serve(r.read)},
		{Name: "edit", Description: "Replace each file by the text at the same place in contents", Schema: onFiles(`, "contents": ` + texts), Run: r.serve(r.edit)},
		{Name: "run_tests", Description: "Look for conflict markers and stray white space in all that is not merged", Run: r.serve(r.runTests)},
		{Name: "diff_stat", Description: "Measure the edits to these files", Schema: onFiles(""), Run: r.serve(r.diffStat)},
		{Name: "merge", Description: "Commit the edits to these files", Schema: onFiles(`, "message": {"type": "string"}`), Run: r.serve(r.merge)},
	}
}

func (r *repository) serve(tool func(context.Context, request) (any, error)) func(context.Context, *toolserver.Call) (any, error) {
	return func(ctx context.Context, c *toolserver.Call) (result any, err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		q := request{caller: c.GetVerified().GetCaller()}
		if err := c.Decode(&q); err != nil {
			return nil, err
		}
		for _, name := range q.Files {
			err = errors.Join(err, r.confine(name))
		}
		if err == nil {
			result, err = tool(ctx, q)
		}
		if err != nil {
			return nil, status.Error(codes.FailedPrecondition, err.Error())
		}
		return result, nil
	}
}

func (r *repository) read(_ context.Context, q request) (any, error) {
	contents := map[string]string{}
	for _, name := range q.Files {
		content, err := r.root.ReadFile(name)
		if err != nil {
			return nil, err
		}
		contents[name] = string(content)
	}
	return contents, nil
}

func (r *repository) edit(_ context.Context, q request) (any, error) {
	if len(q.Contents) != len(q.Files) {
		return nil, errors.New("give one text in contents for each of files")
	}
	for i, name := range q.Files {
		if err := r.write(name, q.Contents[i]); err != nil {
			return nil, err
		}
	}
	return map[string]any{"edited": q.Files}, nil
}

// runTests stands in for a test suite, which would have to run an agent's code in a sandbox.
// It says no more than that it failed, since the fault may be in another task's files.
func (r *repository) runTests(ctx context.Context, _ request) (any, error) {
	faults, err := r.diff(ctx, []string{"."}, "--check")
	if faults != "" {
		return nil, errors.New("the tests fail: an edit has a conflict marker or stray white space")
	}
	return map[string]bool{"passed": true}, err
}

// stat is the fact from which the policy works out the risk of a merge.
type stat struct {
	Files         []string `json:"files"`
	Lines         int      `json:"lines"`
	TouchesConfig bool     `json:"touches_config"`
	// Revision changes with any edit to the files.
	Revision string `json:"revision"`
}

// binaryLines is what a file counts for if git cannot count its lines.
const binaryLines = 1000

func (r *repository) diffStat(ctx context.Context, q request) (any, error) {
	blobs, err := r.diff(ctx, q.Files, "--raw")
	if err != nil {
		return nil, err
	}
	counts, err := r.diff(ctx, q.Files, "--numstat", "-z")
	s := stat{Revision: fmt.Sprintf("%x", sha256.Sum256([]byte(blobs)))}
	for entry := range strings.SplitSeq(counts, "\x00") {
		if fields := strings.SplitN(entry, "\t", 3); len(fields) == 3 {
			s.Files, s.Lines = append(s.Files, fields[2]), s.Lines+lineCount(fields[0])+lineCount(fields[1])
			s.TouchesConfig = s.TouchesConfig || slices.Contains([]string{".yaml", ".yml", ".toml", ".json", ".ini"}, path.Ext(fields[2]))
		}
	}
	return s, err
}

func lineCount(text string) int {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	return binaryLines
}

func (r *repository) merge(ctx context.Context, q request) (any, error) {
	if err := r.commit(ctx, q.Files, q.caller, cmp.Or(q.Message, "Change "+strings.Join(q.Files, ", "))); err != nil {
		return nil, err
	}
	commit, err := r.git(ctx, nil, "rev-parse", "HEAD")
	return map[string]string{"commit": strings.TrimSpace(commit)}, err
}
