// Package layout_test holds the packages to their layers.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/postern/postern/"

// layers is the table in docs/architecture.md: each imports only from those below it.
func layers(t *testing.T) map[string]int {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "## Packages")
	table, _, _ = strings.Cut(table, "\n## ")
	depth := map[string]int{}
	for i, row := range strings.Split(table, "\n") {
		if cells := strings.Split(row, "|"); len(cells) > 2 {
			for j, name := range strings.Split(cells[1], "`") {
				if j%2 == 1 {
					depth[name] = i
				}
			}
		}
	}
	return depth
}

func TestEachPackageImportsOnlyFromLayersBelow(t *testing.T) {
	depth, root, checked := layers(t), os.DirFS("../.."), 0
	visit := func(file string, _ fs.DirEntry, err error) error {
		dir := path.Dir(file)
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") || strings.HasSuffix(dir, "test") || strings.Contains(dir, "testdata") {
			return err
		}
		own, listed := depth[dir]
		if !listed {
			t.Errorf("%s is not in the table", dir)
			return fs.SkipDir
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), "../../"+file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if name, ours := strings.CutPrefix(name, module); ours && !strings.HasPrefix(name, "examples/") {
				if checked++; depth[name] <= own {
					t.Errorf("%s imports %s, which is not below it", file, name)
				}
			}
		}
		return nil
	}
	for _, top := range []string{"cmd", "internal", "pkg", "proto"} {
		if err := fs.WalkDir(root, top, visit); err != nil {
			t.Fatal(err)
		}
	}
	if checked == 0 {
		t.Error("no import was checked")
	}
}
