package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern/postern/internal/yamlfile"
)

// Load reads and checks a sidecar.yaml. Each fault in the error has its file, line, cause and remedy.
func Load(file string) (*Config, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w; give the path of a sidecar.yaml", err)
	}
	return Parse(file, data)
}

// Parse is Load for content that is already in memory. Relative paths start at file's directory.
func Parse(file string, data []byte) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	root, err := yamlfile.Parse(file, data)
	if err != nil {
		return nil, err
	}
	cfg := new(Config)
	if err := root.Expanding(expand).Decode(cfg); err != nil {
		return nil, err
	}
	c := checker{dir: dir, bound: map[string]yamlfile.Pos{}}
	c.config(cfg, root)
	if err := yamlfile.Join(c.faults...); err != nil {
		return nil, err
	}
	cfg.lines = map[string]yamlfile.Pos{}
	for _, key := range given(root, "identity", "policy", "candidate_policy") {
		cfg.lines[key] = root.Get(key).Pos()
	}
	return cfg, nil
}

// Locate adds the line of identity, policy or candidate_policy to an error in opening what that key
// names. It passes nil through, and an error that has a line of its own.
func (c *Config) Locate(key string, err error) error {
	at, known := c.lines[key]
	if _, located := errors.AsType[*yamlfile.Error](err); err == nil || located || !known {
		return err
	}
	return at.Errorf("%s: %w", key, err)
}

// expand replaces each ${NAME} with that variable, whose own text is not expanded. $${ is a literal ${.
func expand(text string) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text, nil
		}
		if literal, escaped := strings.CutSuffix(before, "$"); escaped {
			out.WriteString(literal + "${")
			text = after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !isVariableName(name) {
			return "", errors.New("${ does not start a variable; write ${NAME}, with no default, or $${ for the text itself")
		}
		value, set := os.LookupEnv(name)
		if !set {
			return "", fmt.Errorf("the variable %s is not set; set it, or write the value here", name)
		}
		out.WriteString(before + value)
		text = rest
	}
}

func isVariableName(name string) bool {
	const digits = "0123456789"
	return name != "" && !strings.Contains(digits, name[:1]) && onlyLettersAnd(digits+"_", name)
}

// onlyLettersAnd reports whether text has nothing but ASCII letters and the given others.
func onlyLettersAnd(others, text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && !strings.ContainsRune(others, r)
	})
}
