package audit

import (
	"bytes"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Filter selects records. Every field that is set must match; the zero Filter selects all.
type Filter struct {
	Kinds         []Kind // any of these
	Caller        string // a registry name, or a SPIFFE ID
	User          string // the user's ID
	Tool          string // service/name or a bare name; either may be a prefix that ends in *
	Decision      string
	Reason        string
	Rule          string
	Task          string
	CallID        string
	CorrelationID string
	ApprovalID    string
	Since         time.Time // at or after
	Until         time.Time // before

	// Also is a last test, such as whether the reader's scope covers the record.
	Also func(*Record) bool
}

// Matcher returns a test of a record's fields, apart from its kind and time.
func (f Filter) Matcher() func(*Record) bool { return f.compile().matches }

// query is a Filter that can turn most lines down without parsing them.
type query struct {
	Filter
	since, until []byte
	needles      []anyNeedle // a matching line holds every one
	tests        []func(*Record) bool
}

func (f Filter) compile() *query {
	q := &query{Filter: f}
	if !f.Since.IsZero() {
		q.since = timeBound(f.Since)
	}
	if !f.Until.IsZero() {
		q.until = timeBound(f.Until)
	}
	if strings.HasPrefix(f.Caller, "spiffe://") {
		q.equal("subject", f.Caller, func(r *Record) string { return r.Subject })
	} else {
		q.equal("caller", f.Caller, func(r *Record) string { return r.Caller })
	}
	q.equal("id", f.User, func(r *Record) string { return r.User.ID })
	q.equal("decision", f.Decision, func(r *Record) string { return r.Decision })
	q.equal("reason", f.Reason, func(r *Record) string { return r.Reason })
	q.equal("rule", f.Rule, func(r *Record) string { return r.Rule })
	q.equal("task", f.Task, func(r *Record) string { return r.Task })
	q.equal("call_id", f.CallID, func(r *Record) string { return r.CallID })
	q.equal("correlation_id", f.CorrelationID, func(r *Record) string { return r.CorrelationID })
	q.equal("approval_id", f.ApprovalID, func(r *Record) string { return r.ApprovalID })
	q.tool(f.Tool)
	q.kinds()
	if f.Also != nil {
		q.tests = append(q.tests, f.Also)
	}
	return q
}

// timeBound rounds up to the precision of the log.
func timeBound(t time.Time) []byte { return appendTime(nil, t.Add(time.Microsecond-1)) }

func (q *query) equal(key, value string, field func(*Record) string) {
	if value = clip(value, maxText); value != "" {
		q.needs(`"`+key+`":"`, value, `"`)
		q.tests = append(q.tests, func(r *Record) bool { return field(r) == value })
	}
}

func (q *query) tool(pattern string) {
	if service, name, full := strings.Cut(pattern, "/"); full {
		if prefix := strings.TrimSuffix(name, "*"); plain(service) && prefix != "" {
			q.needs(`"service":"`+service+`","tool":"`, prefix, "") // a longer needle is a quicker one
		}
		q.equal("service", service, func(r *Record) string { return r.Service })
		q.toolName(name)
	} else if prefix, open := strings.CutSuffix(pattern, "*"); open {
		q.needs(`":"`, prefix, "")
		q.tests = append(q.tests, func(r *Record) bool {
			return r.Tool != "" && (strings.HasPrefix(r.Service, prefix) || strings.HasPrefix(r.Tool, prefix))
		})
	} else {
		q.toolName(pattern)
	}
}

func (q *query) toolName(pattern string) {
	if prefix, open := strings.CutSuffix(pattern, "*"); open {
		q.needs(`"tool":"`, prefix, "")
		q.tests = append(q.tests, func(r *Record) bool { return strings.HasPrefix(r.Tool, prefix) })
	} else {
		q.equal("tool", pattern, func(r *Record) string { return r.Tool })
	}
}

// kinds adds needles for a few kinds. For more, a look at each line's kind is quicker.
func (q *query) kinds() {
	var needles anyNeedle
	for _, kind := range q.Kinds {
		needles = append(needles, newNeedle("Z"+kindPrefix+string(kind)+`"`))
	}
	if len(needles) > 0 && len(needles) <= 3 {
		q.needles = append(q.needles, needles)
	}
}

// needs adds a needle, unless JSON may spell the value in another way.
func (q *query) needs(before, value, after string) {
	if plain(value) {
		q.needles = append(q.needles, anyNeedle{newNeedle(before + value + after)})
	}
}

func plain(value string) bool {
	escaped := func(r rune) bool { return r < ' ' || r == '"' || r == '\\' || r == utf8.RuneError }
	return value != "" && !strings.ContainsFunc(value, escaped)
}

func (q *query) tooEarly(l *line) bool { return bytes.Compare(l.time, q.since) < 0 }

func (q *query) tooLate(l *line) bool { return q.until != nil && bytes.Compare(l.time, q.until) >= 0 }

func (q *query) mayMatch(l *line) bool {
	if q.tooEarly(l) || q.tooLate(l) || len(q.Kinds) > 0 && !slices.ContainsFunc(q.Kinds, l.is) {
		return false
	}
	return q.mayBeIn(l.text)
}

func (q *query) matches(r *Record) bool {
	return !slices.ContainsFunc(q.tests, func(test func(*Record) bool) bool { return !test(r) })
}

// mayBeIn reports whether a block of lines holds every needle. The needle that
// rules a block out goes to the front, since it will likely rule out the next.
func (q *query) mayBeIn(block []byte) bool {
	for i, needle := range q.needles {
		if !needle.in(block) {
			q.needles[0], q.needles[i] = needle, q.needles[0]
			return false
		}
	}
	return true
}
