package policy

import (
	"maps"
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// schemaNode is one sub-schema, arranged to be walked beside a value.
type schemaNode struct {
	*jsonschema.Schema
	names      nameSet
	properties map[string]*schemaNode
	// others is for members that properties does not have, and items for a list's elements.
	others, items *schemaNode
	// all and some apply to the same value: each of all must fit, and one of some.
	all, some []*schemaNode
	// maybeHere and maybeBelow come from the remaining keywords. They may apply to the value or to its items.
	maybeHere, maybeBelow []*schemaNode
	// plain is set if the walk understands every keyword of this node.
	plain bool
}

// schemaNodes has the nodes made so far. Schemas may refer to each other in circles.
type schemaNodes map[*jsonschema.Schema]*schemaNode

func (made schemaNodes) of(s *jsonschema.Schema) *schemaNode {
	if s == nil || made[s] != nil {
		return made[s]
	}
	n := &schemaNode{Schema: s, plain: isPlain(*s), properties: map[string]*schemaNode{}}
	made[s] = n
	for name, property := range s.Properties {
		n.properties[name] = made.of(property)
	}
	forEach(namesIn(s), n.names.add)
	n.others, n.items = made.first(s.AdditionalProperties), made.first(s.Items2020, s.Items)
	n.all, n.some = made.list(s.Ref, s.AllOf), made.list(s.AnyOf)
	n.maybeHere = made.list(s.OneOf, s.Not, s.If, s.Then, s.Else, s.RecursiveRef, slices.Collect(maps.Values(s.DependentSchemas)))
	n.maybeHere = append(n.maybeHere, made.list(slices.Collect(maps.Values(s.Dependencies))...)...)
	if s.DynamicRef != nil {
		n.maybeHere = append(n.maybeHere, made.of(s.DynamicRef.Ref))
	}
	tuple, _ := s.Items.([]*jsonschema.Schema)
	n.maybeBelow = made.list(tuple, s.PrefixItems, s.AdditionalItems, s.Contains, s.UnevaluatedItems,
		s.UnevaluatedProperties, slices.Collect(maps.Values(s.PatternProperties)))
	return n
}

// list returns the nodes of those keywords that hold a schema or a list of schemas.
func (made schemaNodes) list(keywords ...any) (nodes []*schemaNode) {
	for _, keyword := range keywords {
		if list, ok := keyword.([]*jsonschema.Schema); ok {
			nodes = append(nodes, mapped(list, made.of)...)
		} else if n := made.first(keyword); n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// first returns the node of the first keyword that holds one schema.
func (made schemaNodes) first(keywords ...any) *schemaNode {
	for _, keyword := range keywords {
		if s, _ := keyword.(*jsonschema.Schema); s != nil {
			return made.of(s)
		}
	}
	return nil
}

func namesIn(s *jsonschema.Schema) []string {
	names := slices.AppendSeq(slices.Clone(s.Required), maps.Keys(s.Properties))
	names = slices.AppendSeq(names, maps.Keys(s.DependentSchemas))
	for name, required := range s.DependentRequired {
		names = append(append(names, name), required...)
	}
	for name, dependency := range s.Dependencies {
		required, _ := dependency.([]string)
		names = append(append(names, name), required...)
	}
	return names
}

// understood are the fields of a compiled schema that the walk checks, or that constrain nothing.
var understood = []string{
	"Bool", "Ref", "Types", "Enum", "AllOf", "AnyOf", "Required", "Properties", "AdditionalProperties",
	"MinItems", "MaxItems", "Items", "Items2020", "MinLength", "MaxLength", "Pattern", "Minimum", "Maximum",
	"DraftVersion", "Location", "ID", "Anchor", "Title", "Description", "Default", "Comment",
	"ReadOnly", "WriteOnly", "Examples", "Deprecated",
}

// isPlain goes by exclusion, so that a keyword which the library learns later is left to the library.
func isPlain(s jsonschema.Schema) bool {
	for field, v := range reflect.ValueOf(s).Fields() {
		if field.IsExported() && !v.IsZero() && !slices.Contains(understood, field.Name) {
			return false
		}
	}
	_, isTuple := s.Items.([]*jsonschema.Schema)
	return !isTuple
}

// isClosed reports whether the schema, or one that it directly includes, refuses keys that it does not name.
func (n *schemaNode) isClosed() bool {
	return n.refusesOthers() || slices.ContainsFunc(n.all, (*schemaNode).refusesOthers)
}

func (n *schemaNode) refusesOthers() bool {
	rest := n.UnevaluatedProperties
	return n.AdditionalProperties == false || (rest != nil && rest.Bool != nil && !*rest.Bool)
}
