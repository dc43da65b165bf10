package yamlfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 200
	tooDeep  = "values are nested more than 200 deep; flatten them"

	// maxAliased bounds what aliases may add to a document, in bytes of text plus nodeCost a value.
	maxAliased = 64 << 20
	nodeCost   = 32
)

// extent is the size and depth of a value with its aliases expanded.
type extent struct{ size, depth int }

// vetter refuses what is wrong whatever the document is decoded into. It visits each node once.
type vetter struct {
	file     string
	bangs    map[[2]int]bool // line and column of each ! that stands alone
	anchored map[*yaml.Node]extent
	aliased  int
}

func vet(file string, text []byte, root *yaml.Node) error {
	v := vetter{file: file, bangs: loneBangs(string(text)), anchored: map[*yaml.Node]extent{}}
	_, err := v.visit(root, 1)
	return err
}

func (v *vetter) visit(n *yaml.Node, depth int) (extent, error) {
	if n.Kind == yaml.AliasNode {
		return v.alias(n, depth)
	}
	if err := v.check(n, depth); err != nil {
		return extent{}, err
	}
	total := extent{size: nodeCost + len(n.Value), depth: 1}
	for _, child := range n.Content {
		part, err := v.visit(child, depth+1)
		if err != nil {
			return extent{}, err
		}
		total = extent{total.size + part.size, max(total.depth, part.depth+1)}
	}
	if n.Anchor != "" {
		v.anchored[n] = total
	}
	return total, nil
}

func (v *vetter) alias(n *yaml.Node, depth int) (extent, error) {
	target, complete := v.anchored[n.Alias]
	v.aliased += target.size
	switch {
	case !complete:
		return target, v.at(n).Errorf("the alias *%s is inside its own anchor; write the value out", n.Value)
	case v.aliased > maxAliased:
		return target, v.at(n).Errorf("aliases expand to more than %d MiB; use fewer of them", maxAliased>>20)
	case depth+target.depth-1 > maxDepth:
		return target, v.at(n).Errorf(tooDeep)
	}
	return target, nil
}

func (v *vetter) check(n *yaml.Node, depth int) error {
	tagged := n.Style&yaml.TaggedStyle != 0 && (n.Tag != "!!str" || n.Kind != yaml.ScalarNode)
	switch {
	case depth > maxDepth:
		return v.at(n).Errorf(tooDeep)
	case tagged || v.bangs[[2]int{n.Line, n.Column}]:
		return v.at(n).Errorf("a value that starts with ! is a YAML tag, and tags are not supported; " + quoteIt)
	case n.Kind == yaml.MappingNode:
		return v.checkKeys(n)
	}
	return nil
}

func (v *vetter) checkKeys(mapping *yaml.Node) error {
	lines := make(map[string]int, len(mapping.Content)/2)
	for i := 0; i < len(mapping.Content); i += 2 {
		at, key := v.at(mapping.Content[i]), resolve(mapping.Content[i])
		if key.Kind != yaml.ScalarNode {
			return at.Errorf("a key must be text, not a list or a mapping; if this is a value that starts with {, " + quoteIt)
		}
		if key.Style == 0 && hasFalseSpace(key.Value) {
			return at.Errorf(falseSpace)
		}
		if first, repeated := lines[key.Value]; repeated {
			return at.Errorf("the key %q is repeated (first on line %d); merge the two, or remove one", clip(key.Value), first)
		}
		lines[key.Value] = at.Line
		if isMerge(key) && !mergeable(resolve(mapping.Content[i+1])) {
			return at.Errorf("<< merges a mapping or a list of mappings; give it an alias such as *base")
		}
	}
	return nil
}

func mergeable(n *yaml.Node) bool {
	for _, part := range mergeSources(n) {
		if resolve(part).Kind != yaml.MappingNode {
			return false
		}
	}
	return true
}

func (v *vetter) at(n *yaml.Node) Pos { return Pos{v.file, n.Line} }

// loneBangs finds each ! that is followed by white space. At the start of a value the parser drops
// it without a trace, which would turn the expression "! args.safe" into its opposite.
func loneBangs(text string) map[[2]int]bool {
	if !strings.Contains(text, "!") {
		return nil
	}
	bangs := map[[2]int]bool{}
	line, column, previous := 1, 0, rune(0)
	for _, r := range text {
		isBreak := r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
		if previous == '!' && (isBreak || r == ' ' || r == '\t') {
			bangs[[2]int{line, column}] = true
		}
		column++
		if isBreak {
			column = 0
			if r != '\n' || previous != '\r' {
				line++
			}
		}
		previous = r
	}
	return bangs
}
