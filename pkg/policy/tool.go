package policy

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"cel.dev/cel-go/cel"

	"github.com/postern/postern/internal/yamlfile"
)

// DefaultTimeout bounds a call whose tool sets no timeout.
const DefaultTimeout = 30 * time.Second

// Settings is what the gates need to know of a tool besides decisions.
type Settings struct {
	ReadOnly   bool
	RequireKey bool
	// Timeout is zero if the policy sets none. Calls then get DefaultTimeout, and streams no limit.
	Timeout time.Duration
	// Limit is zero if there is none.
	Limit Limit
	// StaleFor is zero unless the tool is read-only.
	StaleFor time.Duration
	// Pin is the Definition.Pin that the tool must have, or empty.
	Pin string
	// ReadsArguments is set if any check in the policy depends on the tool's arguments.
	ReadsArguments bool
	// Exclusive is set if any scoped argument is of an exclusive dimension.
	Exclusive bool
}

// Limit is a rate: so many calls in a period.
type Limit struct {
	Calls int
	Per   time.Duration
}

var limitUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}

// UnmarshalText reads a rate such as 10/s, 600/m or 5/10m.
func (l *Limit) UnmarshalText(text []byte) error {
	count, period, _ := strings.Cut(string(text), "/")
	calls, err := strconv.Atoi(strings.TrimSpace(count))
	period = strings.TrimSpace(period)
	per := limitUnits[period]
	if err == nil && per == 0 {
		per, err = yamlfile.ParseDuration(period)
	}
	if err != nil || calls < 1 || per <= 0 {
		return fmt.Errorf("%q is not a rate; write calls/period, such as 10/s, 600/m or 5/10m", text)
	}
	*l = Limit{calls, per}
	return nil
}

// String returns the rate as a policy would write it.
func (l Limit) String() string {
	for unit, per := range limitUnits {
		if per == l.Per {
			return fmt.Sprintf("%d/%s", l.Calls, unit)
		}
	}
	return fmt.Sprintf("%d/%s", l.Calls, l.Per)
}

// toolEntry is one entry under tools. Zero and nil mean that it does not set the value.
type toolEntry struct {
	pattern    string
	pos        yamlfile.Pos
	readOnly   *bool
	staleFor   *time.Duration
	limit      *Limit
	requireKey bool
	timeout    time.Duration
	pin        string
	schema     *schema
	scoped     []scopedArg
	facts      []*fact
	risk       *expression
	result     *ResultRules
	// reads are the arguments that anything else in the entry reads.
	reads             []read
	record, sensitive []read
}

type scopedArg struct {
	dimension Dimension
	path      fieldPath
	optional  bool
}

func (c *compiler) compileTool(e yamlfile.Entry[toolSpec]) {
	c.define("tool", e.Key, e.Pos)
	s := &e.Value
	t := &toolEntry{
		pattern: c.pattern(word{Value: e.Key, Pos: e.Pos}), pos: e.Pos,
		readOnly: s.ReadOnly, staleFor: (*time.Duration)(s.StaleFor), limit: s.Limit, requireKey: s.RequireKey,
		timeout: c.positive("timeout", s.Timeout), schema: c.schema(s.Schema),
		scoped: c.scopedArgs(s.ScopedArgs), facts: mapped(s.Facts, c.fact), risk: c.risk(s.Risk),
		record: c.wholeReads(s.Record), sensitive: c.wholeReads(s.Sensitive),
	}
	t.result = c.resultRules(s.Result)
	t.reads = append(t.reads, t.result.readsOf("args")...)
	if s.Pin.IsSet() {
		t.pin = "sha256:" + c.hash(s.Pin)
	}
	c.policy.tools = append(c.policy.tools, t)
}

func (c *compiler) positive(key string, d yamlfile.Located[yamlfile.Duration]) time.Duration {
	if d.IsSet() && d.Value <= 0 {
		c.fail(d.Pos, "%s must be longer than 0", key)
	}
	return time.Duration(d.Value)
}

func (c *compiler) wholeReads(paths []word) []read { return mapped(mapped(paths, c.fieldPath), wholly) }

func (c *compiler) schema(text yamlfile.Located[yamlfile.JSON]) *schema {
	if !text.IsSet() {
		return nil
	}
	s, err := compileSchema(text.Value, compilePattern)
	if err != nil {
		c.fail(text.Pos, "the schema is not valid: %w", err)
	}
	c.checkKeywords(text)
	return s
}

// checkKeywords refuses a misspelled keyword, which JSON Schema would take for a note and not enforce.
func (c *compiler) checkKeywords(text yamlfile.Located[yamlfile.JSON]) {
	doc, err := parseJSON(text.Value)
	if err != nil {
		return
	}
	known := newSchemaVocabulary()
	for _, key := range sortedSet(known.appendUnknown(nil, doc.native())) {
		unknown(c, "schema keyword", word{Value: key, Pos: text.Pos}, known)
	}
}

func (c *compiler) scopedArgs(spec yamlfile.Map[[]scopedArgSpec]) (args []scopedArg) {
	for _, e := range spec {
		if len(e.Value) == 0 {
			c.fail(e.Pos, "there is no path for %s; list the fields that hold such values", e.Key)
		}
		for _, arg := range e.Value {
			args = append(args, scopedArg{c.policy.Dimension(e.Key), c.fieldPath(arg.Path), arg.Optional})
		}
	}
	return args
}

func (c *compiler) risk(text word) *expression {
	e := c.expression(text, beforeRisk)
	if e != nil && !e.mayGive(cel.IntType, cel.UintType, cel.DoubleType) {
		c.fail(text.Pos, "risk gives a %s; it must give a number", e.output)
	}
	return e
}
