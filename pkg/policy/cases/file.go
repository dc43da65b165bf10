package cases

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/yamlfile"
)

// Case is a call and what it must come to.
type Case struct {
	Pos  yamlfile.Pos
	Name string `yaml:"name"`
	Call
	Expect Expect `yaml:"expect"`
}

// Expect holds the fields of an Outcome that a case checks. Those that are nil are not checked.
type Expect struct {
	Decision  *string       `yaml:"decision"`
	Reason    *string       `yaml:"reason"`
	Rule      *string       `yaml:"rule"`
	Risk      *float64      `yaml:"risk"`
	Approvers []string      `yaml:"approvers"`
	Result    yamlfile.JSON `yaml:"result"`
	Visible   []string      `yaml:"visible"`
}

// Parse reads a cases file, and merges each case over the file's defaults. Each fault in the error
// has its file, line, cause and remedy.
func Parse(name string, data []byte) ([]Case, error) {
	var file struct {
		Defaults yamlfile.Node                     `yaml:"defaults"`
		Cases    yamlfile.Located[[]yamlfile.Node] `yaml:"cases,required"`
	}
	if err := yamlfile.Decode(name, data, &file); err != nil {
		return nil, err
	}
	if len(file.Cases.Value) == 0 {
		return nil, file.Cases.Pos.Errorf("there is no case, so nothing would be tested; add one")
	}
	if file.Defaults.IsSet() {
		if err := file.Defaults.DecodeOver(yamlfile.Node{}, new(Case)); err != nil {
			return nil, err
		}
	}
	cases, errs := make([]Case, len(file.Cases.Value)), make([]error, len(file.Cases.Value))
	for i, node := range file.Cases.Value {
		errs[i] = cases[i].decode(node, file.Defaults)
	}
	if err := yamlfile.Join(errs...); err != nil {
		return nil, err
	}
	return cases, nil
}

func (c *Case) decode(own, defaults yamlfile.Node) error {
	if err := own.DecodeOver(defaults, c); err != nil {
		return err
	}
	// A case's own tool or service takes the place of the other in the defaults.
	if tool, service := own.Get("tool").IsSet(), own.Get("service").IsSet(); c.Tool != "" && c.Service != "" && tool != service {
		if tool {
			c.Service = ""
		} else {
			c.Tool = ""
		}
	}
	if err := c.check(); err != nil {
		return c.Pos.Errorf("%w", err)
	}
	if problem := c.problem(); problem != "" {
		return c.Pos.Errorf("%s", problem)
	}
	return nil
}

// problem says why the case could never pass, or never fail.
func (c *Case) problem() string {
	switch e := c.Expect; {
	case c.Name == "":
		return "the case has no name; add one"
	case len(e.comparisons(new(Outcome))) == 0:
		return "the case expects nothing, so it cannot fail; add expect: {decision: …}"
	case e.Decision != nil && !slices.Contains([]string{"allow", "ask", "deny"}, strings.ToLower(*e.Decision)):
		return fmt.Sprintf("%q is not a decision; expect allow, ask or deny", *e.Decision)
	case e.Visible != nil && c.Service == "":
		return "only a listing has visible tools; give service in place of tool"
	case e.Result != nil && c.Result == nil:
		return "a result is expected, but the tool returns none; add result beside expect"
	}
	return ""
}

// Verdict is how one case went.
type Verdict struct {
	Name    string       `json:"name"`
	Source  yamlfile.Pos `json:"source"`
	Passed  bool         `json:"passed"`
	Outcome *Outcome     `json:"outcome"`
	// Mismatches are the expected fields that differ.
	Mismatches []Comparison `json:"mismatches,omitempty"`
}

// Comparison is one field of an Expect, and that of the Outcome, in the form in which they compare.
type Comparison struct {
	Field string `json:"field"`
	Want  string `json:"want"`
	Got   string `json:"got"`
}

// Test runs each case. It fails, with no verdicts, only if a case names a workload that is not there.
func (r *Runner) Test(cases []Case) ([]Verdict, error) {
	verdicts := make([]Verdict, len(cases))
	for i, c := range cases {
		out, err := r.Run(&c.Call)
		if err != nil {
			return nil, c.Pos.Errorf("%w", err)
		}
		wrong := slices.DeleteFunc(c.Expect.comparisons(out), func(c Comparison) bool { return c.Want == c.Got })
		verdicts[i] = Verdict{Name: c.Name, Source: c.Pos, Passed: len(wrong) == 0, Outcome: out, Mismatches: wrong}
	}
	return verdicts, nil
}

// none stands for a field that an outcome does not have.
const none = ""

func (e Expect) comparisons(out *Outcome) (all []Comparison) {
	if e.Decision != nil {
		all = append(all, Comparison{"decision", strings.ToLower(*e.Decision), out.Decision})
	}
	if e.Reason != nil {
		all = append(all, Comparison{"reason", strings.ToUpper(*e.Reason), out.Reason})
	}
	if e.Rule != nil {
		all = append(all, Comparison{"rule", *e.Rule, out.Rule})
	}
	if e.Risk != nil {
		all = append(all, Comparison{"risk", numberText(*e.Risk), numberText(out.Risk)})
	}
	if e.Approvers != nil {
		all = append(all, Comparison{"approvers", setText(e.Approvers), setText(append([]string{}, out.Approvers...))})
	}
	if e.Result != nil {
		all = append(all, Comparison{"result", jsonText(e.Result), jsonText(out.Result)})
	}
	if e.Visible != nil {
		all = append(all, Comparison{"visible", setText(e.Visible), setText(out.Visible)})
	}
	return all
}

// numberText rounds to 12 digits, so that a risk of 0.1 + 0.2 is the 0.3 that its author expects.
func numberText(number float64) string { return strconv.FormatFloat(number, 'g', 12, 64) }

// setText keeps nil apart from empty, so that a refused listing does not pass for an empty one.
func setText(words []string) string {
	if words == nil {
		return none
	}
	return fmt.Sprintf("%q", sortedSet(words))
}

// jsonText evens out the order of keys, spacing and escapes, but not digits.
func jsonText(text []byte) string {
	value := jsontext.Value(slices.Clone(text))
	if value.Format(jsontext.ReorderRawObjects(true)) != nil {
		return string(text)
	}
	return string(value)
}
