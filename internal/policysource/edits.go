package policysource

import (
	"slices"
	"strings"

	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/policy"
)

// Edit is a definition outside the registry that is "added", "removed" or "changed".
type Edit struct {
	Name string `json:"name"`
	How  string `json:"how"`
}

// Edits compares two valid policies by their text. It shows what is not a matter of who reaches
// which tool: a result filter, a quorum, an issuer, a revoked key.
func Edits(old, next []policy.File) (edits []Edit) {
	before, after := definitions(old), definitions(next)
	for name, text := range after {
		if was, existed := before[name]; !existed {
			edits = append(edits, Edit{name, "added"})
		} else if was != text {
			edits = append(edits, Edit{name, "changed"})
		}
		delete(before, name)
	}
	for name := range before {
		edits = append(edits, Edit{name, "removed"})
	}
	slices.SortFunc(edits, func(a, b Edit) int { return strings.Compare(a.Name, b.Name) })
	return edits
}

// definitions maps names such as rules.refunds to their text, without comments or layout.
func definitions(files []policy.File) map[string]string {
	found := map[string]string{}
	for _, file := range files {
		var sections yamlfile.Map[subtree]
		_ = yamlfile.Decode(file.Name, file.Data, &sections) // it has compiled
		for _, section := range sections {
			if section.Key == "registry" || section.Key == "version" {
				continue
			}
			for _, item := range section.Value.items() {
				var text yamlfile.JSON
				if item.Value.Decode(&text) != nil {
					text = file.Data // it has text such as 0x1F, so any edit of the file may be one of it
				}
				found[section.Key+"."+item.Key] += string(text)
			}
		}
	}
	return found
}

type subtree struct{ yamlfile.Node }

func (s *subtree) UnmarshalNode(n yamlfile.Node) error {
	s.Node = n
	return nil
}

// items returns the entries of a mapping, or the items of a list under their names.
func (s subtree) items() (items yamlfile.Map[subtree]) {
	if s.IsMapping() {
		_ = s.Decode(&items) // a subtree takes anything
		return items
	}
	var list yamlfile.List[subtree]
	_ = s.Decode(&list)
	for _, item := range list {
		items = append(items, yamlfile.Entry[subtree]{Key: item.name(), Value: item})
	}
	return items
}

func (s subtree) name() string {
	label := s.Node
	for _, key := range []string{"id", "issuer"} {
		if s.IsMapping() && s.Get(key).IsSet() {
			label = s.Get(key)
		}
	}
	name, _ := label.Text() // an item with no name is listed under its section
	return name
}
