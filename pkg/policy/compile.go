package policy

import (
	"bytes"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"cel.dev/cel-go/cel"

	"github.com/postern/postern/internal/yamlfile"
)

// File is one YAML file of a policy. Its name appears in errors.
type File struct {
	Name string
	Data []byte
}

// Compile merges files into one policy. A name that is defined twice is an error, and so is an empty
// file. The error lists every fault that was found, one to a line, as "file:line: cause; remedy".
func Compile(files ...File) (*Policy, error) {
	spec, err := decodeFiles(files)
	if err != nil {
		return nil, err
	}
	c := newCompiler(hashFiles(files))
	c.compile(spec)
	if err := yamlfile.Join(c.errs...); err != nil {
		return nil, err
	}
	return c.policy, nil
}

func decodeFiles(files []File) (*fileSpec, error) {
	if len(files) == 0 {
		return nil, errors.New("there is no policy file")
	}
	var merged fileSpec
	var errs []error
	for _, file := range files {
		var spec fileSpec
		if err := yamlfile.Decode(file.Name, file.Data, &spec); err != nil {
			errs = append(errs, err)
			continue
		}
		errs = append(errs, merged.add(&spec))
	}
	if err := yamlfile.Join(errs...); err != nil {
		return nil, err
	}
	if len(merged.Registry) == 0 {
		return nil, merged.Version.Pos.Errorf("the policy has no registry; add the workloads that may call and serve tools")
	}
	return &merged, nil
}

func (s *fileSpec) add(more *fileSpec) error {
	if more.Version.Value != 1 {
		return more.Version.Pos.Errorf("version %d is not supported; this sidecar reads version 1", more.Version.Value)
	}
	if len(s.DefaultApprovers) > 0 && len(more.DefaultApprovers) > 0 {
		return more.DefaultApprovers[0].Pos.Errorf("default_approvers is already set at %s; keep one", s.DefaultApprovers[0].Pos)
	}
	s.Version = more.Version
	s.Registry = append(s.Registry, more.Registry...)
	s.RevokedKeys = append(s.RevokedKeys, more.RevokedKeys...)
	s.Roles = append(s.Roles, more.Roles...)
	s.Users = append(s.Users, more.Users...)
	s.Dimensions = append(s.Dimensions, more.Dimensions...)
	s.Tools = append(s.Tools, more.Tools...)
	s.Rules = append(s.Rules, more.Rules...)
	s.DefaultApprovers = append(s.DefaultApprovers, more.DefaultApprovers...)
	return nil
}

func hashFiles(files []File) string {
	hashes := mapped(files, func(f File) string {
		return digest(bytes.ReplaceAll(bytes.TrimPrefix(f.Data, []byte("\ufeff")), []byte("\r\n"), []byte("\n")))
	})
	if len(hashes) == 1 {
		return hashes[0]
	}
	return digest([]byte(strings.Join(sortedSet(hashes), "\n")))
}

// compiler builds a policy and collects faults. After a fault it carries on with placeholders.
type compiler struct {
	policy *Policy
	errs   []error
	// services has the names of the services, before their entries are compiled.
	services    map[string]bool
	expressions map[expressionKey]*expression
}

type definedName struct{ kind, name string }

type expressionKey struct {
	source string
	at     stage
}

func newCompiler(hash string) *compiler {
	p := &Policy{
		hash: hash, entries: map[string]*Entry{}, bySubject: map[string]*Entry{}, bySubjectPrefix: map[string]*Entry{},
		revoked: map[string]bool{}, roles: map[string]*role{}, dimensions: map[string]Dimension{},
		defined: map[definedName]yamlfile.Pos{},
	}
	p.warnings = sync.OnceValue(p.findWarnings)
	return &compiler{policy: p, services: map[string]bool{}, expressions: map[expressionKey]*expression{}}
}

func (c *compiler) compile(spec *fileSpec) {
	for _, e := range spec.Registry {
		if e.Value.Origin != nil {
			c.services[e.Key] = true
		}
	}
	for _, hash := range mapped(spec.RevokedKeys, c.hash) {
		c.policy.revoked[hash] = true
	}
	forEach(spec.Dimensions, c.compileDimension)
	forEach(spec.Users, c.compileIssuer)
	forEach(spec.Roles, c.compileRole)
	forEach(spec.Registry, c.compileEntry)
	slices.SortFunc(c.policy.services, compareEntries)
	forEach(spec.Tools, c.compileTool)
	c.compileFallback(spec.DefaultApprovers)
	forEach(spec.Rules, c.compileRule)
	if len(c.errs) == 0 {
		c.policy.indexPlans()
		c.checkFacts()
	}
}

func forEach[T any](items []T, f func(T)) {
	for _, item := range items {
		f(item)
	}
}

func (c *compiler) fail(at yamlfile.Pos, format string, args ...any) {
	c.errs = append(c.errs, at.Errorf(format, args...))
}

// unknown reports a name that is not among the known ones.
func unknown[T any](c *compiler, kind string, name word, known map[string]T) {
	const maxHints = 50 // Each compares the name with all known ones.
	if len(known) == 0 || len(c.errs) > maxHints {
		c.fail(name.Pos, "unknown %s %q; define it first", kind, name.Value)
		return
	}
	c.fail(name.Pos, "unknown %s %q; %s", kind, name.Value, yamlfile.Hint(name.Value, slices.Sorted(maps.Keys(known))))
}

// define notes where a name is defined, and fails if it was before.
func (c *compiler) define(kind, name string, at yamlfile.Pos) {
	key := definedName{kind, name}
	if first, taken := c.policy.defined[key]; taken {
		c.fail(at, "%s %q is already defined at %s; keep one", kind, name, first)
		return
	}
	c.policy.defined[key] = at
}

func (c *compiler) fieldPath(text word) fieldPath {
	path, err := parseFieldPath(text.Value)
	if err != nil {
		c.fail(text.Pos, "%w", err)
	}
	return path
}

// pattern checks a pattern's form, and that it names a service.
func (c *compiler) pattern(text word) string {
	if err := CheckPattern(text.Value); err != nil {
		c.fail(text.Pos, "%q is not a tool pattern: %w", text.Value, err)
		return text.Value
	}
	if c.runsTogether(text.Value) {
		c.fail(text.Pos, "%q is several tools run together, and matches none of them; make each an item of the list, with ASCII commas inside [ ]", text.Value)
	}
	service, _, complete := strings.Cut(text.Value, "/")
	if !c.services[service] && (complete || !c.startsServiceName(service)) {
		unknown(c, "service", word{Value: service, Pos: text.Pos}, c.services)
	}
	return text.Value
}

// runsTogether spots a missing or full-width comma, which would leave a cannot or a deny rule with no effect.
func (c *compiler) runsTogether(pattern string) bool {
	parts := strings.FieldsFunc(pattern, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;，；、", r) })
	return len(parts) > 1 && slices.ContainsFunc(parts[1:], func(part string) bool {
		service, _, complete := strings.Cut(part, "/")
		return complete && c.services[service]
	})
}

func (c *compiler) startsServiceName(pattern string) bool {
	for name := range c.services {
		if Matches(pattern, name) {
			return true
		}
	}
	return pattern == "*"
}

// hash returns a SHA-256 in lower-case hex. It may be written with a prefix, colons or capitals.
func (c *compiler) hash(text word) string {
	digits := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(text.Value), "sha256:"), ":", "")
	if sum, err := hex.DecodeString(digits); err != nil || len(sum) != 32 {
		c.fail(text.Pos, "%s is not a SHA-256 hash; write its 64 hexadecimal digits", quoted(text.Value))
	}
	return digits
}

// expression compiles CEL once for each distinct text. It returns nil for none, and after a fault.
func (c *compiler) expression(text word, at stage) *expression {
	key := expressionKey{text.Value, at}
	if e := c.expressions[key]; e != nil || !text.IsSet() {
		return e
	}
	e, err := compileExpression(text.Value, at)
	if err != nil {
		c.fail(text.Pos, "the expression %s does not compile: %w", quoted(text.Value), err)
		return nil
	}
	c.expressions[key] = e
	return e
}

// condition is expression for CEL that must give a boolean.
func (c *compiler) condition(text word, at stage) *expression {
	e := c.expression(text, at)
	if e != nil && !e.mayGive(cel.BoolType) {
		c.fail(text.Pos, "the expression %s gives a %s; it must give true or false", quoted(text.Value), e.output)
	}
	return e
}
