package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

const (
	maxStory = 200
	// clockSlack is how much earlier than a service's record an agent's may be dated.
	clockSlack = 24 * time.Hour
)

// story is the records of one call, oldest first: its ask, verdicts and resumes too.
type story struct {
	Records []*record
	// Partial says that the search stopped before the start of the logs.
	Partial bool
	// AgentLogs says that the console has some to read, and Damage why one could not be.
	AgentLogs bool
	Damage    []string
}

func (c *Console) call(v *visit) error {
	if v.get("id") == "" {
		return mistake(http.StatusBadRequest, "Choose a call from Activity.")
	}
	page := &story{AgentLogs: len(c.options.AgentLogs) > 0}
	f := frame{Title: "One call", Tab: "activity", Page: page}
	search := func(filter *pb.RecordFilter) error {
		found, next, err := c.findRecords(v, "", filter, "", maxStory, &f.Problems)
		page.Partial = page.Partial || next != ""
		page.add(found...)
		return err
	}
	err := search(&pb.RecordFilter{CallId: v.get("id")})
	if i := slices.IndexFunc(page.Records, func(r *record) bool { return r.ApprovalID != "" }); i >= 0 && err == nil {
		err = search(&pb.RecordFilter{ApprovalId: page.Records[i].ApprovalID})
	}
	if err != nil {
		return err
	}
	page.addWitnesses(c.options.AgentLogs)
	slices.SortStableFunc(page.Records, func(a, b *record) int { return a.When().Compare(b.When()) })
	return v.show("call", f)
}

func (s *story) add(records ...*record) {
	for _, r := range records {
		if !slices.ContainsFunc(s.Records, func(known *record) bool { return known.Position == r.Position }) {
			s.Records = append(s.Records, r)
		}
	}
}

// addWitnesses adds what agents' sidecars logged of the calls that a service has shown the reader, and of no others.
func (s *story) addWitnesses(dirs []string) {
	shown, searched := slices.Clone(s.Records), map[string]bool{"": true}
	for _, r := range shown {
		if searched[r.CallID] {
			continue
		}
		searched[r.CallID] = true
		for _, dir := range dirs {
			s.addFrom(dir, r)
		}
	}
	for _, r := range s.Records {
		r.Witness = witness(r.Witnessed, shown)
	}
}

func (s *story) addFrom(dir string, of *record) {
	found, err := audit.Newest(dir, audit.Filter{CallID: of.CallID, Since: of.Time.Add(-clockSlack), Also: func(r *audit.Record) bool {
		return r.Gate == audit.Outbound && r.Subject == of.Subject && r.Service == of.Service
	}}, 0, maxStory)
	if err != nil && !slices.Contains(s.Damage, err.Error()) {
		s.Damage = append(s.Damage, err.Error())
	}
	for _, e := range found {
		s.add(&record{Entry: *e})
	}
}

// witness says nothing of a receipt for a record that was not shown.
func witness(receipt audit.Receipt, shown []*record) string {
	i := slices.IndexFunc(shown, func(r *record) bool { return r.Position.Log == receipt.Log && r.Position.Sequence == receipt.Sequence })
	switch {
	case i < 0:
		return ""
	case shown[i].Position == receipt:
		return "matches"
	}
	return "differs"
}
