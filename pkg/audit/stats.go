package audit

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
)

// maxRiskRows is how many risks are listed before they are put in wider bands.
const maxRiskRows = 20

// Stats sums up decisions and verdicts.
type Stats struct {
	Total    Counts   `json:"total"`
	ByRule   []Counts `json:"by_rule"`   // busiest first; no name is no rule
	ByRisk   []Counts `json:"by_risk"`   // lowest first, rounded; without the denials that summaries count
	ByReason []Counts `json:"by_reason"` // of denials, commonest first
}

// Counts is one row of Stats. The rates are fractions, of the decisions and of the judged approvals.
//
// An approval counts once for each rule, however many approvers it took: as
// rejected if anyone rejected it, else as approved if anyone approved.
type Counts struct {
	Name     string `json:"name,omitzero"`
	Allow    uint64 `json:"allow"`
	Ask      uint64 `json:"ask"`
	Deny     uint64 `json:"deny"`
	Approved uint64 `json:"approved"`
	Rejected uint64 `json:"rejected"`

	AllowRate     float64 `json:"allow_rate"`
	AskRate       float64 `json:"ask_rate"`
	DenyRate      float64 `json:"deny_rate"`
	ApprovalRate  float64 `json:"approval_rate"`
	RejectionRate float64 `json:"rejection_rate"`
}

// Decisions returns how many decisions the row counts.
func (c *Counts) Decisions() uint64 { return c.Allow + c.Ask + c.Deny }

// StatsKinds lists the kinds that Summarize looks at, for a Filter.
func StatsKinds() []Kind { return []Kind{KindDecision, KindSummary, KindVerdict} }

// Summarize counts records, each event ID and each approval's ask once. It stops at the first error.
func Summarize(entries iter.Seq2[*Entry, error]) (*Stats, error) {
	s := &summing{rules: table{}, risks: table{}, reasons: table{}, seen: map[string]bool{},
		approvals: map[approvalKey]judgement{}, approvalRules: map[approvalKey]judgement{}}
	for e, err := range entries {
		if err != nil {
			return nil, err
		}
		s.add(e)
	}
	return s.stats(), nil
}

type summing struct {
	total                    Counts
	rules, risks, reasons    table
	seen                     map[string]bool
	approvals, approvalRules map[approvalKey]judgement
}

type approvalKey struct{ id, rule string }

type judgement struct {
	risk     float64
	rejected bool
}

func (s *summing) add(e *Entry) {
	if e.Kind == KindVerdict && (e.Verdict == VerdictApprove || e.Verdict == VerdictReject) {
		s.addVerdict(e)
	} else if e.Kind == KindDecision && s.isNew(e.EventID) && !s.asksAgain(e) {
		s.addDecisions(&e.Record, 1)
		s.risks.row(roundRisk(e.Risk, 2)).add(decided(e.Decision, 1))
	} else if e.Kind == KindSummary {
		s.addDecisions(&e.Record, e.Count)
	}
}

func (s *summing) isNew(eventID string) bool {
	seen := s.seen[eventID]
	s.seen[eventID] = true
	return eventID == "" || !seen
}

// asksAgain reports whether e only repeats that an approval is pending, as to an agent that polls.
func (s *summing) asksAgain(e *Entry) bool {
	return e.Decision == Ask && e.ApprovalID != "" && !s.isNew("ask "+e.ApprovalID)
}

func (s *summing) addDecisions(r *Record, n uint64) {
	counts := decided(r.Decision, n)
	s.total.add(counts)
	s.rules.row(r.Rule).add(counts)
	if r.Decision == Deny {
		s.reasons.row(r.Reason).add(counts)
	}
}

func (s *summing) addVerdict(e *Entry) {
	id := cmp.Or(e.ApprovalID, e.EventID, e.Position.String())
	judge := func(all map[approvalKey]judgement, key approvalKey) {
		all[key] = judgement{e.Risk, all[key].rejected || e.Verdict == VerdictReject}
	}
	judge(s.approvals, approvalKey{id: id})
	judge(s.approvalRules, approvalKey{id, e.Rule})
}

func (s *summing) stats() *Stats {
	for _, j := range s.approvals {
		s.total.add(j.counts())
		s.risks.row(roundRisk(j.risk, 2)).add(j.counts())
	}
	for key, j := range s.approvalRules {
		s.rules.row(key.rule).add(j.counts())
	}
	busiest := func(a, b Counts) int {
		return cmp.Or(cmp.Compare(b.Decisions(), a.Decisions()), cmp.Compare(a.Name, b.Name))
	}
	lowest := func(a, b Counts) int { return cmp.Compare(a.risk(), b.risk()) }
	return &Stats{s.total, s.rules.sorted(busiest), s.risks.banded().sorted(lowest), s.reasons.sorted(busiest)}
}

func decided(decision string, n uint64) (c Counts) {
	switch decision {
	case Allow:
		c.Allow = n
	case Ask:
		c.Ask = n
	case Deny:
		c.Deny = n
	}
	return c
}

func (j judgement) counts() Counts {
	if j.rejected {
		return Counts{Rejected: 1}
	}
	return Counts{Approved: 1}
}

func (c *Counts) add(more Counts) {
	c.Allow, c.Ask, c.Deny = c.Allow+more.Allow, c.Ask+more.Ask, c.Deny+more.Deny
	c.Approved, c.Rejected = c.Approved+more.Approved, c.Rejected+more.Rejected
	decisions, judged := float64(max(c.Decisions(), 1)), float64(max(c.Approved+c.Rejected, 1))
	c.AllowRate, c.AskRate, c.DenyRate = float64(c.Allow)/decisions, float64(c.Ask)/decisions, float64(c.Deny)/decisions
	c.ApprovalRate, c.RejectionRate = float64(c.Approved)/judged, float64(c.Rejected)/judged
}

func (c *Counts) risk() float64 {
	risk, _ := strconv.ParseFloat(c.Name, 64)
	return risk
}

func roundRisk(risk float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(risk, 'g', digits, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

type table map[string]*Counts

func (t table) row(name string) *Counts {
	if t[name] == nil {
		t[name] = &Counts{Name: name}
	}
	return t[name]
}

// banded rounds a long table of risks to one significant digit.
func (t table) banded() table {
	if len(t) <= maxRiskRows {
		return t
	}
	bands := table{}
	for _, row := range t {
		bands.row(roundRisk(row.risk(), 1)).add(*row)
	}
	return bands
}

func (t table) sorted(order func(a, b Counts) int) []Counts {
	rows := make([]Counts, 0, len(t))
	for _, row := range t {
		rows = append(rows, *row)
	}
	slices.SortFunc(rows, order)
	return rows
}
