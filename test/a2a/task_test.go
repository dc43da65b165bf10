package a2a_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/testbed"
)

func in(context string, task a2a.TaskID, r *a2a.SendMessageRequest) *a2a.SendMessageRequest {
	r.Message.ContextID, r.Message.TaskID = context, task
	return r
}

func (w *world) lastContext() string {
	return w.agent.Last().Params.(*a2a.SendMessageRequest).Message.ContextID
}

func TestItsOwnerGoesOnWithFollowsAndCancelsATask(t *testing.T) {
	eachPairing(t, basePolicy, func(t *testing.T, w *world, door string) {
		ann, ctx := w.client(t, "ann", door), t.Context()
		asked := ann.task(say(a2atest.Ask, "refund"))
		equal(t, asked.Status.State, a2a.TaskStateInputRequired)
		w.unseen(t, func() { is(t, ann.try(in("", asked.ID, say("echo", "as another skill"))), a2a.ErrInvalidParams) })
		equal(t, ann.task(in(asked.ContextID, asked.ID, say(a2atest.Ask, "order 7"))).Artifacts[0].Parts[0].Text(), "order 7")
		_, err := ann.CancelTask(ctx, &a2a.CancelTaskRequest{ID: asked.ID})
		is(t, err, a2a.ErrTaskNotCancelable)

		hold := in(asked.ContextID, "", say(a2atest.Hold, "wait"))
		hold.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
		held := ann.task(hold)
		var last a2a.Event
		for event, err := range ann.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: held.ID}) {
			if testbed.Must(t, err); last == nil {
				_, err := ann.CancelTask(ctx, &a2a.CancelTaskRequest{ID: held.ID})
				testbed.Must(t, err)
			}
			last = event
		}
		contains(t, asJSON(last), string(a2a.TaskStateCanceled))

		list := &a2a.ListTasksRequest{ContextID: asked.ContextID, PageSize: 1}
		for _, want := range []a2a.TaskID{held.ID, asked.ID} {
			page, err := ann.ListTasks(ctx, list)
			testbed.Must(t, err)
			equal(t, page.TotalSize, 2)
			equal(t, page.Tasks[0].ID, want)
			list.PageToken = page.NextPageToken
		}
		equal(t, list.PageToken, "")
	})
}

// everyUse returns what each way of naming a task gives.
func everyUse(c client, id a2a.TaskID) (errs []error) {
	ctx, referring := c.t.Context(), say("echo", "about it")
	referring.Message.ReferenceTasks = []a2a.TaskID{id}
	keep := func(_ any, err error) { errs = append(errs, err) }
	keep(c.get(id))
	keep(c.CancelTask(ctx, &a2a.CancelTaskRequest{ID: id}))
	keep(collect(c.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: id})))
	keep(c.CreateTaskPushConfig(ctx, &a2a.PushConfig{TaskID: id, URL: "https://hooks.invalid/a"}))
	keep(c.GetTaskPushConfig(ctx, &a2a.GetTaskPushConfigRequest{TaskID: id, ID: "p"}))
	keep(c.ListTaskPushConfigs(ctx, &a2a.ListTaskPushConfigRequest{TaskID: id}))
	return append(errs, c.DeleteTaskPushConfig(ctx, &a2a.DeleteTaskPushConfigRequest{TaskID: id, ID: "p"}),
		c.try(in("", id, say(a2atest.Ask, "mine"))), c.try(referring))
}

func TestToAnyoneElseATaskDoesNotExistEvenAfterACrash(t *testing.T) {
	w := prepare(t, basePolicy)
	upstream := w.agent.Upstream("jsonrpc")
	upstream["push_urls"] = []string{"https://hooks.invalid/"}
	w.start(upstream).caller("bob")
	task := w.client(t, "ann", "jsonrpc").task(say(a2atest.Ask, "private"))
	w.helper.Kill()
	testbed.Must(t, w.helper.Start())
	for _, bob := range []client{w.client(t, "bob", "jsonrpc"), w.client(t, "bob", "grpc"), w.direct(t, "bob")} {
		w.unseen(t, func() {
			errs := everyUse(bob, task.ID)
			for _, err := range errs {
				is(t, err, a2a.ErrTaskNotFound)
			}
			equal(t, errors.Join(errs...).Error(), errors.Join(everyUse(bob, "no-such-task")...).Error())
			list, err := bob.ListTasks(t.Context(), &a2a.ListTasksRequest{ContextID: task.ContextID})
			testbed.Must(t, err)
			equal(t, list.TotalSize+len(list.Tasks), 0)
		})
	}
	got, err := w.direct(t, "ann").get(task.ID)
	testbed.Must(t, err)
	equal(t, got.Status.State, a2a.TaskStateInputRequired)
}

func TestToNameAnothersContextIsToStartANewOne(t *testing.T) {
	w := prepare(t, basePolicy)
	w.start(w.agent.Upstream("jsonrpc"))
	ann, bob := w.client(t, "ann", "jsonrpc"), w.direct(t, "bob")
	for _, context := range []string{ann.send(say("echo", "hi")).TaskInfo().ContextID, "chosen-by-ann"} {
		equal(t, ann.task(in(context, "", say(a2atest.Work, "first"))).ContextID, context)
		anns := w.lastContext()
		ann.send(in(context, "", say("echo", "second")))
		equal(t, w.lastContext(), anns)
		for _, guess := range []string{context, anns} {
			task := bob.task(in(guess, "", say(a2atest.Work, "what did she say?")))
			bobs := w.lastContext()
			if bobs == anns || strings.Contains(asJSON(task), bobs) {
				t.Fatalf("Bob is in the agent's context %s, and got %s", bobs, asJSON(task))
			}
			equal(t, task.ContextID, guess)
		}
	}
}

func TestPushGoesOnlyWhereTheServiceAllows(t *testing.T) {
	w := prepare(t, basePolicy+"  helper/work: {result: {redact: [email]}}\n")
	pushed := make(chan string, 16)
	w.agent.Mux.HandleFunc("/hooks/", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		pushed <- string(body)
	})
	upstream, allowed := w.agent.Upstream("grpc"), w.agent.URL+"/hooks/ann"
	upstream["push_urls"] = []string{allowed}
	ann, ctx := w.start(upstream).client(t, "ann", "jsonrpc"), t.Context()
	pushing := func(skill, url string) *a2a.SendMessageRequest {
		r := say(skill, "hi")
		r.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{ID: "p", URL: url}}
		return r
	}
	task := ann.task(pushing(a2atest.Ask, allowed))
	contains(t, <-pushed, string(task.ID))
	w.unseen(t, func() {
		is(t, ann.try(pushing(a2atest.Ask, allowed+"/../bob")), a2a.ErrPushNotificationNotSupported)
		is(t, ann.try(pushing(a2atest.Work, allowed)), a2a.ErrPushNotificationNotSupported)
		_, err := ann.CreateTaskPushConfig(ctx, &a2a.PushConfig{TaskID: task.ID, URL: allowed + "x"})
		is(t, err, a2a.ErrPushNotificationNotSupported)
	})
	_, err := ann.CreateTaskPushConfig(ctx, &a2a.PushConfig{TaskID: task.ID, ID: "q", URL: allowed + "/q"})
	testbed.Must(t, err)
	testbed.Must(t, ann.DeleteTaskPushConfig(ctx, &a2a.DeleteTaskPushConfigRequest{TaskID: task.ID, ID: "p"}))
	configs, err := ann.ListTaskPushConfigs(ctx, &a2a.ListTaskPushConfigRequest{TaskID: task.ID})
	testbed.Must(t, err)
	equal(t, len(configs), 1)
	config, err := ann.GetTaskPushConfig(ctx, &a2a.GetTaskPushConfigRequest{TaskID: task.ID, ID: "q"})
	testbed.Must(t, err)
	equal(t, config.URL, allowed+"/q")
}

func TestPushIsRefusedByDefault(t *testing.T) {
	w := prepare(t, basePolicy)
	ann := w.start(w.agent.Upstream("jsonrpc")).client(t, "ann", "jsonrpc")
	equal(t, ann.Card().Capabilities.PushNotifications, false)
	r := say(a2atest.Work, "hi")
	r.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{URL: w.agent.URL + "/hooks"}}
	w.unseen(t, func() { is(t, ann.try(r), a2a.ErrPushNotificationNotSupported) })
}

func TestOnlyTheStateOfATaskOutlivesItsSkill(t *testing.T) {
	for name, entry := range map[string]string{"grant": " work,", "role": " helper/work,"} {
		t.Run(name, func(t *testing.T) {
			w := prepare(t, basePolicy)
			w.start(w.agent.Upstream("jsonrpc"))
			ann := w.client(t, "ann", "jsonrpc")
			id := ann.task(say(a2atest.Work, "payroll")).ID
			read := func() string {
				task, err := ann.get(id)
				testbed.Must(t, err)
				page, err := ann.ListTasks(t.Context(), &a2a.ListTasksRequest{IncludeArtifacts: true})
				testbed.Must(t, err)
				return asJSON(task) + asJSON(page)
			}
			contains(t, read(), "payroll")

			w.SetPolicy(strings.Replace(basePolicy, entry, "", 1), w.helper, w.ann)
			after := read()
			equal(t, strings.Contains(after, "payroll") || strings.Contains(after, "artifacts"), false)
			contains(t, after, string(a2a.TaskStateCompleted))
			refers := say("echo", "repeat that")
			refers.Message.ReferenceTasks = []a2a.TaskID{id}
			w.unseen(t, func() { is(t, ann.try(refers), a2a.ErrInvalidParams) })
		})
	}
}
