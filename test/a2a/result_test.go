package a2a_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
)

// everyReading returns all that the owner can learn of the tasks in a context, as JSON.
func everyReading(c client, context string) string {
	list, err := c.ListTasks(c.t.Context(), &a2a.ListTasksRequest{ContextID: context, IncludeArtifacts: true})
	testbed.Must(c.t, err)
	all := asJSON(list)
	for _, task := range list.Tasks {
		got, err := c.get(task.ID)
		testbed.Must(c.t, err)
		all += asJSON(got)
	}
	return all
}

func lacks(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Fatalf("%q is in %s", secret, text)
		}
	}
}

func TestASkillsRedactionHoldsForEveryCopy(t *testing.T) {
	const address = "jane.doe@mail.example.com"
	rules := "  helper/work: {result: {redact: [email], forbid: [sure profit]}}\n  helper/hold: {result: {redact: [email]}}\n"
	eachPairing(t, basePolicy+rules, func(t *testing.T, w *world, door string) {
		ann, ctx := w.client(t, "ann", door), t.Context()
		message := func() *a2a.SendMessageRequest {
			return in(door, "", request(a2atest.Work, a2a.NewTextPart("write to "+address), a2a.NewRawPart([]byte(address)), a2a.NewDataPart(map[string]any{"to": address})))
		}
		events, err := collect(ann.SendStreamingMessage(ctx, message()))
		testbed.Must(t, err)
		for _, seen := range []string{asJSON(events), asJSON(ann.send(message())), everyReading(ann, door)} {
			contains(t, seen, "write to [REDACTED:email]")
			lacks(t, seen, address, base64.StdEncoding.EncodeToString([]byte(address)))
		}

		events, err = collect(ann.SendStreamingMessage(ctx, say(a2atest.Work, "jane.doe@ma|il.example.com")))
		testbed.Must(t, err)
		equal(t, asJSON(events[1].(*a2a.TaskArtifactUpdateEvent).Artifact.Parts), `[{"text":"[REDACTED:email]"}]`)

		err = ann.try(in("forbidden", "", say(a2atest.Work, "a sure pro|fit")))
		equal(t, denied(t, err, policy.ResultRefused)["executed"], "true")
		lacks(t, everyReading(ann, "forbidden"), "sure")

		hold := say(a2atest.Hold, address)
		hold.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
		for event, err := range ann.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: ann.task(hold).ID}) {
			testbed.Must(t, err)
			contains(t, asJSON(event), "[REDACTED:email]")
			break
		}
	})
}

func TestAMaskedFieldHasNoOtherWayOut(t *testing.T) {
	eachPairing(t, basePolicy+"  helper/work: {result: {mask: [account]}}\n", func(t *testing.T, w *world, door string) {
		ann := w.client(t, "ann", door)
		r := in(door, "", request(a2atest.Work, a2a.NewDataPart(map[string]any{"account": "hidden-account", "shop": "a"})))
		events, err := collect(ann.SendStreamingMessage(t.Context(), r))
		testbed.Must(t, err)
		equal(t, len(events), 1)
		equal(t, asJSON(events[0].(*a2a.Message).Parts), `[{"data":{"account":"[REDACTED]","shop":"a"}}]`)
		later := everyReading(ann, door)
		contains(t, later, string(a2a.TaskStateCompleted))
		lacks(t, later, "hidden-account")

		list, err := ann.ListTasks(t.Context(), &a2a.ListTasksRequest{ContextID: door})
		testbed.Must(t, err)
		_, err = ann.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: list.Tasks[0].ID})
		is(t, err, a2a.ErrTaskNotCancelable)
		equal(t, err.Error(), "task cannot be canceled (the skill's result rules withhold the rest)")
	})
}
