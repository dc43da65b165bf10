// Package replay finds the logged calls that a policy would decide differently, and those for
// which the log does not hold enough to tell.
package replay

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// Kinds returns the kinds of record that [Run] reads.
func Kinds() []audit.Kind { return []audit.Kind{audit.KindDecision, audit.KindSummary} }

// Report counts calls. Each is the same, changed or unknown.
type Report struct {
	Same    uint64 `json:"same"`
	Changed uint64 `json:"changed"`
	Unknown uint64 `json:"unknown"`
	// Changes and Unknowns group those calls, with the largest group first.
	Changes  []Group `json:"changes"`
	Unknowns []Group `json:"unknowns"`
}

// Answer is a decision and what it rests on.
type Answer struct {
	Decision string `json:"decision"`
	Reason   string `json:"reason,omitempty"`
	Rule     string `json:"rule,omitempty"`
}

// differs ignores why a call is allowed or denied, but not which rule asks, since that says who is asked.
func (a Answer) differs(b Answer) bool {
	return a.Decision != b.Decision || a.Decision == audit.Ask && a.Rule != b.Rule && a.Rule != ""
}

// Finding is what the calls of a Group have in common.
type Finding struct {
	Caller string `json:"caller"`
	Tool   string `json:"tool"`
	Was    Answer `json:"was"`
	// Now is the new answer, or else Why says what the log lacks.
	Now Answer `json:"now,omitzero"`
	Why string `json:"why,omitempty"`
}

// Group is a number of calls with one Finding, and the last of them.
type Group struct {
	Finding
	Count      uint64    `json:"count"`
	LastCallID string    `json:"last_call_id,omitempty"`
	LastTime   time.Time `json:"last_time"`
}

// Run decides each logged call again, as of its own time. It stops at the first error in entries,
// since a report on part of a log would pass for one on all of it.
func Run(p *policy.Policy, entries iter.Seq2[*audit.Entry, error]) (*Report, error) {
	report, changes, unknowns := new(Report), groups{}, groups{}
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		r := &entry.Record
		if !isCall(r) {
			continue
		}
		finding := Finding{Caller: cmp.Or(r.Caller, r.Subject), Tool: r.FullTool(), Was: logged(r)}
		switch now, err := decide(p, r); {
		case err != nil:
			finding.Why = err.Error()
			report.Unknown += unknowns.add(finding, r)
		case finding.Was.differs(now):
			finding.Now = now
			report.Changed += changes.add(finding, r)
		default:
			report.Same += calls(r)
		}
	}
	report.Changes, report.Unknowns = changes.sorted(), unknowns.sorted()
	return report, nil
}

// isCall leaves out refused listings, the answers that came from a stored approval or key and not
// from a policy, and what only the serving side's log has in full.
func isCall(r *audit.Record) bool {
	switch policy.Reason(r.Reason) {
	case policy.Rejected, policy.ApprovalExpired, policy.SelfApproval, policy.KeyReused, policy.OutcomeUnknown:
		return false
	}
	return r.Kind == audit.KindSummary ||
		r.Kind == audit.KindDecision && r.Tool != "" && (r.Gate == audit.Inbound || r.Decision == audit.Deny)
}

func calls(r *audit.Record) uint64 { return max(r.Count, 1) }

type groups map[Finding]Group

func (g groups) add(f Finding, r *audit.Record) uint64 {
	g[f] = Group{Finding: f, Count: g[f].Count + calls(r), LastCallID: r.CallID, LastTime: r.Time}
	return calls(r)
}

func (g groups) sorted() []Group {
	return slices.SortedFunc(maps.Values(g), func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Tool, b.Tool), a.LastTime.Compare(b.LastTime))
	})
}
