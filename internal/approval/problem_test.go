package approval

import (
	"strings"
	"testing"
)

func TestAskingForNothingSaysWhatToAdd(t *testing.T) {
	var v verdict
	v.Kind = needInfo
	if got := v.problem(); !strings.HasPrefix(got, "Say what is needed") {
		t.Errorf("need-info with no needs: %q", got)
	}
	v.Kind, v.Needs = approve, []string{"Why?"}
	if got := v.problem(); !strings.HasPrefix(got, "Only need-info") {
		t.Errorf("an approval with needs: %q", got)
	}
}
