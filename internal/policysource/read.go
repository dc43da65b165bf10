package policysource

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/policy"
)

// Load compiles the policy in a file, or in the *.yaml and *.yml files of a directory.
func Load(path string) (*policy.Policy, error) {
	files, err := Read(path)
	if err != nil {
		return nil, err
	}
	return policy.Compile(files...)
}

// Read returns the files of the policy at path, in the order of their names.
func Read(path string) ([]policy.File, error) {
	var files []policy.File
	err := eachFile(path, func(name string, content io.Reader) error {
		data, err := io.ReadAll(content)
		files = append(files, policy.File{Name: name, Data: data})
		return err
	})
	return files, err
}

func eachFile(path string, visit func(name string, content io.Reader) error) error {
	names, err := list(path)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := visitFile(name, visit); err != nil {
			return unreadable(err)
		}
	}
	return nil
}

func visitFile(name string, visit func(name string, content io.Reader) error) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return visit(name, io.LimitReader(file, yamlfile.MaxSize+1))
}

// isPolicyFile leaves out hidden names, which are editors' lock files and the insides of a ConfigMap volume.
func isPolicyFile(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return !strings.HasPrefix(name, ".") && (extension == ".yaml" || extension == ".yml")
}

func list(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // Opening it gives the same error.
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, unreadable(err)
	}
	var names []string
	for _, entry := range entries {
		if isPolicyFile(entry.Name()) {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s: the directory has no .yaml or .yml file; put the policy there, or name its file", path)
	}
	return names, nil
}

func unreadable(err error) error {
	return fmt.Errorf("%w; it must be a readable file, or a directory of them", err)
}
