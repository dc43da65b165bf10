// Package draft writes the first policy for a service, from the tools that it offers.
package draft

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/pkg/policy"
)

// maxName keeps a tool's name within what YAML takes as a key, even if all of it is escaped.
const maxName = 200

// Workload is a registry entry.
type Workload struct{ Name, Subject string }

// Service is what a draft is about.
type Service struct {
	Workload
	// Origin is where callers reach the service.
	Origin string
	// Callers get the role that can see the service's tools. There may be none.
	Callers []Workload
	// Approver, if set, is asked about every call that no rule matches.
	Approver *Workload
	Tools    []policy.Definition
}

const layout = `# A draft. Each tool is granted by name and pinned, so a new or changed one is refused.
# {{if .Approver}}Every call asks for approval{{else}}No call is allowed yet{{end}}. Remove the tools that nobody needs; then, for each of the others,
# set read_only if you know that it changes nothing, or write a rule.
version: 1

registry:
  {{quote .Name}}:
    subject: {{quote .Subject}}
    origin: {{quote .Origin}}
{{- if .Approver}}
    auditors: [approver]
{{- end}}
    grants:
{{- range .Tools}}
      - {{quote .Name}}
{{- end}}
{{- range .Callers}}
  {{quote .Name}}:
    subject: {{quote .Subject}}
    roles: [{{quote $.Role}}]
{{- end}}
{{- with .Approver}}
  {{quote .Name}}:
    subject: {{quote .Subject}}
    roles: [approver]
{{- end}}

roles:
{{- if .Approver}}
  approver: {}
{{- end}}
  {{quote .Role}}:
    can:
{{- range .Tools}}
      - {{quote $.Name "/" .Name}}
{{- end}}

tools:
{{- range .Tools}}
{{- with summary .}}
  # The server says: {{quote .}}
{{- end}}
  {{quote $.Name "/" .Name}}:
    pin: {{.Pin}}
{{- if claimsReadOnly .}}
    # read_only: true  # The server claims this. Check it first.
{{- end}}
{{- end}}
{{- range .LeftOut}}
  # Left out, because a policy cannot name it alone: {{quote .}}
{{- end}}
{{- if .Approver}}

default_approvers: [approver]
{{- end}}

# rules:
#   - {id: routine, tools: [{{quote .Name "/TOOL"}}], effect: allow}
#   - {id: confirm, tools: [{{quote .Name "/TOOL"}}], effect: ask, approvers: [{{if .Approver}}approver{{else}}ROLE{{end}}]}
`

// Policy returns a valid policy, as commented YAML, that grants and pins exactly the service's
// tools and allows no call without approval. Nothing that the server says of a tool marks it read_only, and none
// of its text can become anything but a quoted name or a comment.
func Policy(s Service) ([]byte, error) {
	usable, leftOut := sift(s.Tools)
	if s.Tools = usable; len(usable) == 0 {
		return nil, errors.New("the service offers no tool that a policy could name")
	}
	functions := template.FuncMap{"quote": quote, "summary": summary, "claimsReadOnly": claimsReadOnly}
	var text bytes.Buffer
	err := template.Must(template.New("").Funcs(functions).Parse(layout)).Execute(&text, struct {
		Service
		Role    string
		LeftOut []string
	}{s, s.Name + "-user", leftOut})
	if err != nil {
		return nil, err
	}
	if _, err := policy.Compile(policy.File{Name: "draft", Data: text.Bytes()}); err != nil {
		return nil, fmt.Errorf("these names and addresses make no valid policy:\n%w", err)
	}
	return text.Bytes(), nil
}

// sift sorts the tools, and sets aside those whose names would be patterns or cannot be written.
func sift(tools []policy.Definition) (usable []policy.Definition, leftOut []string) {
	sorted := slices.SortedStableFunc(slices.Values(tools), func(a, b policy.Definition) int { return strings.Compare(a.Name, b.Name) })
	for _, tool := range slices.CompactFunc(sorted, func(a, b policy.Definition) bool { return a.Name == b.Name }) {
		name := tool.Name
		if name == "" || len(name) > maxName || strings.Contains(name, "*") || name != strings.TrimSpace(name) || !utf8.ValidString(name) {
			leftOut = append(leftOut, fmt.Sprintf("%.80s", name))
		} else {
			usable = append(usable, tool)
		}
	}
	return usable, leftOut
}

// quote joins its parts into one YAML scalar on one line, with nothing in it that a terminal would act on.
func quote(parts ...string) string {
	text := strings.Join(parts, "")
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if text != "" && strings.Contains(letters, text[:1]) && strings.Trim(text, letters+"0123456789_-./") == "" && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

func summary(tool policy.Definition) string {
	line, _, _ := strings.Cut(strings.TrimSpace(tool.Description), "\n")
	return fmt.Sprintf("%.100s", line)
}

func claimsReadOnly(tool policy.Definition) bool {
	var extra struct {
		Annotations struct {
			ReadOnlyHint bool `json:"readOnlyHint"`
		} `json:"annotations"`
	}
	return json.Unmarshal(tool.Extra, &extra) == nil && extra.Annotations.ReadOnlyHint
}
