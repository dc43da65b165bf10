package wrap

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// checkReach refuses a server that is given a folder which holds dir, or the
// folders of other wrapped servers. Through a file tool, its agent could read
// the approver's key or rewrite the policy that is to restrain it.
func (s Server) checkReach(dir string) error {
	for _, given := range s.folders() {
		const risk = "the server is given %s, so its agent could edit the policy and take the approver's key in %s; give it a narrower folder, or %s"
		if holds(given, dir) {
			return fmt.Errorf(risk, given, dir, "keep those files elsewhere with --dir")
		}
		if others, err := defaultRoot(); err == nil && exists(others) && holds(given, others) {
			return fmt.Errorf(risk, given, others, "move every wrapped server's files elsewhere with --dir")
		}
	}
	return nil
}

// folders returns the paths that the server's arguments and variables may name,
// alone or as in --root=DIR, DIR:/mount and src=DIR,dst=/mount.
func (s Server) folders() (paths []string) {
	separates := func(r rune) bool { return strings.ContainsRune("=,:;", r) }
	for _, word := range slices.AppendSeq(slices.Clone(s.Command[min(1, len(s.Command)):]), maps.Values(s.Env)) {
		for _, part := range append(strings.FieldsFunc(word, separates), word) {
			if part != "" {
				paths = append(paths, s.absolute(part))
			}
		}
	}
	return paths
}

// absolute reads a leading ~ as servers do, since no shell has.
func (s Server) absolute(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")) {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.Dir, path)
}

// holds reports whether dir, which need not exist yet, is folder or lies in it, by whatever links.
func holds(folder, dir string) bool {
	outer, err := os.Stat(folder)
	for last := ""; err == nil && dir != last; last, dir = dir, filepath.Dir(dir) {
		if inner, err := os.Stat(dir); err == nil && os.SameFile(outer, inner) {
			return true
		}
		if target, err := filepath.EvalSymlinks(dir); err == nil && target != dir && holds(folder, target) {
			return true
		}
	}
	return false
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
