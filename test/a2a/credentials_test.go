package a2a_test

import (
	"testing"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestACredentialThatAnAgentRepeatsIsRemoved(t *testing.T) {
	const key = "hunter2-for-the-agent"
	w := prepare(t, basePolicy)
	upstream := w.agent.Upstream("jsonrpc")
	upstream["headers"] = fleet.Settings{"x-api-key": key}
	ann := w.start(upstream).client(t, "ann", "jsonrpc")
	events, err := collect(ann.SendStreamingMessage(t.Context(), in("talk", "", say(a2atest.Work, key))))
	testbed.Must(t, err)
	for _, seen := range []string{asJSON(events), asJSON(ann.send(say(a2atest.Work, key))), everyReading(ann, "talk")} {
		contains(t, seen, "[REDACTED:credential]")
		lacks(t, seen, key)
	}
}
