package a2a_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

func shop(name string) *a2a.Part { return a2a.NewDataPart(map[string]any{"shop": name}) }

func TestAMessageReachesTheAgentWithItsPartsAndItsVerifiedCaller(t *testing.T) {
	eachPairing(t, basePolicy, func(t *testing.T, w *world, door string) {
		ann := w.client(t, "ann", door)
		sent := request("echo", shop("a"), a2a.NewRawPart([]byte{0, 255}), a2a.NewTextPart("héllo"), a2a.NewRawPart([]byte("notes")))
		equal(t, asJSON(ann.send(sent).(*a2a.Message).Parts), asJSON(sent.Message.Parts))
		seen := w.agent.Last()
		caller, _ := seen.Headers.Get("postern-caller")
		equal(t, strings.Join(caller, ","), "ann")
		equal(t, asJSON(seen.Params.(*a2a.SendMessageRequest).Message.Metadata), `{"skill":"echo"}`)
		equal(t, ann.task(say(a2atest.Fail, "go")).Status.State, a2a.TaskStateFailed)
	})
}

func TestThePolicyJudgesAMessageAsItDoesAnyCall(t *testing.T) {
	eachPairing(t, basePolicy, func(t *testing.T, w *world, door string) {
		ann, bob := w.client(t, "ann", door), w.direct(t, "bob")
		for _, skill := range []string{"lookup", "tool.lookup"} {
			equal(t, asJSON(ann.send(request(skill, shop("a"))).(*a2a.Message).Parts), `[{"data":{"shop":"a"}}]`)
			result, err := w.ann.Call("helper/"+skill, `{"shop":"a"}`)
			testbed.Must(t, err)
			equal(t, string(result.Structured), `{"shop":"a"}`)
			w.unseen(t, func() {
				denied(t, ann.try(request(skill, shop("b"))), policy.OutOfScope)
				denied(t, ann.try(request(skill, shop("a"), shop("b"))), policy.InvalidArguments)
				denied(t, ann.try(request(skill, a2a.NewDataPart(map[string]any{"shop": "a", "Shop": "b"}))), policy.InvalidArguments)
				_, err := w.ann.Call("helper/"+skill, `{"shop":"b"}`)
				equal(t, testbed.Reason(err), policy.OutOfScope)
			})
		}
		ann.send(say("", "anything"))
		w.unseen(t, func() {
			err := ann.try(request("echo", a2a.NewTextPart("hi"), a2a.NewTextPart("drop it")))
			equal(t, denied(t, err, policy.RuleDenied)["rule"], "no-drop")
			is(t, err, a2a.ErrUnauthorized)
			_, err = collect(ann.SendStreamingMessage(t.Context(), say("echo", "drop it")))
			denied(t, err, policy.RuleDenied)
			denied(t, bob.try(say("", "anything")), policy.ToolNotFound)
			hidden, missing := ann.try(say("secret", "hi")), ann.try(say("nosuch", "hi"))
			denied(t, hidden, policy.ToolNotFound)
			equal(t, strings.ReplaceAll(hidden.Error(), "secret", "nosuch"), missing.Error())
		})
	})
}

func TestAStreamArrivesEventByEventAndAddsUpForOtherCallers(t *testing.T) {
	eachPairing(t, basePolicy, func(t *testing.T, w *world, door string) {
		ann := w.client(t, "ann", door)
		events, err := collect(ann.SendStreamingMessage(t.Context(), say(a2atest.Work, "one |two")))
		testbed.Must(t, err)
		equal(t, len(events), 4)
		equal(t, events[2].(*a2a.TaskArtifactUpdateEvent).Artifact.Parts[0].Text(), "two")
		equal(t, events[3].(*a2a.TaskStatusUpdateEvent).Status.State, a2a.TaskStateCompleted)

		events, err = collect(ann.SendStreamingMessage(t.Context(), request("tool.lookup", shop("a"))))
		testbed.Must(t, err)
		equal(t, asJSON(events[0].(*a2a.Message).Parts), `[{"data":{"shop":"a"}}]`)

		result, err := w.ann.Call("helper/work", `{"text":"one |two"}`)
		testbed.Must(t, err)
		equal(t, string(result.Content[0]), `{"type":"text","text":"one two"}`)
	})
}

func post(t *testing.T, url, body string, headers ...string) (*http.Response, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	testbed.Must(t, err)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	testbed.Must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	testbed.Must(t, err)
	return resp, string(text)
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("%q is not in %s", want, text)
	}
}

func lookup(data string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m","role":"ROLE_USER",` +
		`"metadata":{"skill":"tool.lookup"},"parts":[{"data":` + data + `}]}}}`
}

func TestNumbersStayExactOrTheCallIsRefused(t *testing.T) {
	const data = `{"shop":"a","id":9007199254740993}`
	w := prepare(t, basePolicy)
	w.start(w.agent.Upstream("grpc"))
	resp, body := post(t, w.url("ann"), lookup(data)) //nolint:bodyclose // post has
	contains(t, body, data)
	equal(t, w.tools.Calls()[0].GetArgumentsJson(), data)
	contains(t, resp.Header.Get(call.HeaderReceipt), "helper")
	w.unseen(t, func() {
		large := a2a.NewDataPart(map[string]any{"shop": "a", "id": int64(9007199254740993)})
		denied(t, w.client(t, "ann", "grpc").try(request("tool.lookup", large)), policy.InvalidArguments)
		_, err := w.ann.Call("helper/lookup", data)
		contains(t, err.Error(), "cannot carry the number")
	})
}

func TestMalformedRequestsAreRefusedAndRecorded(t *testing.T) {
	w := prepare(t, basePolicy)
	w.start(w.agent.Upstream("jsonrpc"))
	good := lookup(`{"shop":"a"}`)
	with := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	for name, c := range map[string]struct {
		body, code string
		headers    []string
	}{
		"a batch":           {body: "[" + good + "]", code: "-32600"},
		"no ID":             {body: with(`"id":1,`, ""), code: "-32600"},
		"not JSON":          {body: good[:40], code: "-32700"},
		"a repeated key":    {body: lookup(`{"shop":"b","shop":"a"}`), code: "-32600"},
		"Method and method": {body: with(`"id":1`, `"id":1,"Method":"GetTask"`), code: "-32600"},
		"Parts and parts":   {body: with(`"role"`, `"Parts":[],"role"`), code: "-32602"},
		"two skills":        {body: with(`"message":`, `"metadata":{"skill":"echo"},"message":`), code: "-32602"},
		"two services":      {body: with(`"message":`, `"tenant":"other","message":`), code: "-32602"},
		"A2A 0.3":           {body: with("SendMessage", "message/send"), code: "-32601"},
		"A2A 2":             {body: good, code: "-32009", headers: []string{"A2A-Version", "2.0"}},
		"plain text":        {body: good, code: "-32600", headers: []string{"Content-Type", "text/plain"}},
		"a misspelt option": {body: good, code: "-32602", headers: []string{"postern-readonly", "true"}},
		"read only":         {body: good, code: "-32602", headers: []string{"postern-read-only", "true"}},
	} {
		t.Run(name, func(t *testing.T) {
			w.unseen(t, func() {
				_, body := post(t, w.url("ann"), c.body, c.headers...) //nolint:bodyclose // post has
				contains(t, body, `"code":`+c.code)
			})
		})
	}
	w.unseen(t, func() {
		resp, _ := post(t, w.url("ann"), good, "Origin", "https://page.example") //nolint:bodyclose // post has
		equal(t, resp.StatusCode, http.StatusForbidden)
	})
	testbed.Eventually(t, "a refusal is in the log", func() bool {
		return strings.Contains(asJSON(w.ann.Records(audit.KindDecision)), string(policy.InvalidArguments))
	})
}

func TestAnApprovedMessageRunsOnceWhenItIsSentAgain(t *testing.T) {
	eachPairing(t, basePolicy, func(t *testing.T, w *world, door string) {
		ann := w.client(t, "ann", door)
		var id string
		w.unseen(t, func() {
			id = denied(t, ann.try(request("refund", shop(door))), policy.ApprovalPending)["approval_id"]
			equal(t, denied(t, ann.try(request("refund", shop(door))), policy.ApprovalPending)["approval_id"], id)
		})
		boss, err := w.Identity("boss")
		testbed.Must(t, err)
		out := w.CLI("approvals", "approve", id, "--identity", boss, "--policy", w.PolicyFile())
		equal(t, out.Stderr+strconv.Itoa(out.Code), "0")
		events, err := collect(ann.SendStreamingMessage(t.Context(), request("refund", shop(door))))
		testbed.Must(t, err)
		equal(t, asJSON(events[0].(*a2a.Message).Parts), `[{"data":{"shop":"`+door+`"}}]`)
		w.unseen(t, func() {
			denied(t, ann.try(request("refund", shop(door))), policy.ApprovalPending)
			resume := a2aclient.AttachServiceParams(t.Context(), a2aclient.ServiceParams{call.HeaderApprovalID: {id}})
			stored, err := ann.SendMessage(resume, request("refund", shop(door)))
			testbed.Must(t, err)
			equal(t, asJSON(stored), asJSON(events[0]))
		})
	})
}

func TestAKeyedMessageIsSentOnce(t *testing.T) {
	eachPairing(t, basePolicy, func(t *testing.T, w *world, door string) {
		ann := w.client(t, "ann", door)
		keyed := a2aclient.AttachServiceParams(t.Context(), a2aclient.ServiceParams{"postern-key": {door}})
		first, err := ann.SendMessage(keyed, say(a2atest.Work, "once"))
		testbed.Must(t, err)
		w.unseen(t, func() {
			again, err := collect(ann.SendStreamingMessage(keyed, say(a2atest.Work, "once")))
			testbed.Must(t, err)
			equal(t, asJSON(again), asJSON([]a2a.Event{first}))
		})
	})
}

func TestASkillIsAToolForAnMCPClient(t *testing.T) {
	w := prepare(t, basePolicy)
	w.start(w.agent.Upstream("jsonrpc"))
	endpoint := &mcp.StreamableClientTransport{Endpoint: strings.Replace(w.url("ann"), "/a2a/", "/mcp/", 1)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), endpoint, nil)
	testbed.Must(t, err)
	defer session.Close()
	list, err := session.ListTools(t.Context(), nil)
	testbed.Must(t, err)
	contains(t, asJSON(list), `"title":"The work"`)
	params := &mcp.CallToolParams{Name: a2atest.Work, Arguments: map[string]any{"text": "one |two", "shop": "a"}}
	params.SetProgressToken("p")
	result, err := session.CallTool(t.Context(), params)
	testbed.Must(t, err)
	equal(t, w.agent.Last().Method, "SendStreamingMessage")
	equal(t, asJSON(result.StructuredContent), `{"shop":"a"}`)
	equal(t, result.Content[0].(*mcp.TextContent).Text, "one two")
	contains(t, result.Content[2].(*mcp.TextContent).Text, "TASK_STATE_COMPLETED (taskId ")
}

func TestAMessagePaddedPastTheLimitIsRefusedAndRecorded(t *testing.T) {
	w := prepare(t, basePolicy)
	ann := w.start(w.agent.Upstream("grpc")).client(t, "ann", "grpc")
	w.unseen(t, func() {
		equal(t, ann.try(say("echo", strings.Repeat(" ", 12<<20)+"drop")) != nil, true)
	})
	testbed.Eventually(t, "the refusal is in the log", func() bool {
		return strings.Contains(asJSON(w.ann.Records(audit.KindDecision)), string(policy.InvalidArguments))
	})
}
