package approval

import "testing"

func TestAPendingMessageCountsTheQuorum(t *testing.T) {
	r := &record{document: &document{}}
	r.Asks = make([]Ask, 2)
	r.Asks[0].Approvers, r.Asks[0].Quorum = []string{"finance"}, 2
	r.Asks[1].Approvers = []string{"boss"}
	if got, want := r.pendingMessage(), "The call waits for approval by finance (0 of 2 so far), and by boss."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
