package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// repository is a git working tree. Its tools run one at a time.
type repository struct {
	mu   sync.Mutex
	root *os.Root
}

var firstFiles = map[string]string{
	"adaptor/parse/tail.py": "def tail(lines, n):\n    return lines[n:]\n",
	"security/auth.py":      "def allowed(user):\n    return user.active\n",
	"docs/notes.md":         "# Notes\n",
}

func openRepository(ctx context.Context, dir string) (*repository, error) {
	_, missing := os.Stat(dir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	r := &repository{root: root}
	if missing != nil {
		return r, r.create(ctx)
	}
	if _, err := root.Stat(".git"); err != nil {
		return nil, fmt.Errorf("%s is not the top of a git repository; name one, or a directory that does not exist yet", dir)
	}
	return r, nil
}

func (r *repository) create(ctx context.Context) error {
	_, err := r.git(ctx, nil, "init", "--quiet", "--initial-branch=main")
	for name, content := range firstFiles {
		err = errors.Join(err, r.write(name, content))
	}
	if err != nil {
		return err
	}
	return r.commit(ctx, []string{"."}, "repo", "Start")
}

// git takes paths literally, and ignores the settings of whoever runs the server.
func (r *repository) git(ctx context.Context, env []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr = r.root.Name(), &stderr
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "GIT_LITERAL_PATHSPECS=1", "GIT_CONFIG_NOSYSTEM=1"}, env...)
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(append(stderr.Bytes(), out...)))
	}
	return string(out), nil
}

// confine does the part of scope that a sidecar cannot: it refuses git's own files,
// and links, which could lead from one task's files to another's.
func (r *repository) confine(name string) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q is not a path inside the repository", name)
	}
	for at := path.Clean(name); at != "."; at = path.Dir(at) {
		info, err := r.root.Lstat(at)
		if strings.EqualFold(path.Base(at), ".git") || err == nil && info.Mode().Type() == fs.ModeSymlink {
			return fmt.Errorf("%q is in .git or goes through a link", name)
		}
	}
	return nil
}

func (r *repository) write(name, content string) error {
	if err := r.root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	return r.root.WriteFile(name, []byte(content), 0o644)
}

func (r *repository) stage(ctx context.Context, env, files []string) error {
	_, err := r.git(ctx, env, slices.Concat([]string{"add", "--all", "--force", "--"}, files)...)
	return err
}

// diff compares the files as they are now with HEAD, in an index of its own.
func (r *repository) diff(ctx context.Context, files []string, options ...string) (string, error) {
	scratch, err := os.MkdirTemp("", "repo-index-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	env := []string{"GIT_INDEX_FILE=" + filepath.Join(scratch, "index")}
	if _, err := r.git(ctx, env, "read-tree", "HEAD"); err != nil {
		return "", err
	}
	if err := r.stage(ctx, env, files); err != nil {
		return "", err
	}
	return r.git(ctx, env, slices.Concat([]string{"diff-index", "--cached", "--no-renames"}, options, []string{"HEAD"})...)
}

func (r *repository) commit(ctx context.Context, files []string, author, message string) error {
	if err := r.stage(ctx, nil, files); err != nil {
		return err
	}
	env := []string{"GIT_AUTHOR_NAME=" + author, "GIT_COMMITTER_NAME=repo", "EMAIL=agents@example.org"}
	_, err := r.git(ctx, env, slices.Concat([]string{"commit", "--quiet", "--message", message, "--"}, files)...)
	return err
}
