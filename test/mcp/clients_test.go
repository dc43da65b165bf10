package mcp

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
)

var visible = []string{"echo", "hang", "leak", "leak_error", "orders", "pay", "show", "slow", "unruled", "who", "wipe"}

func TestClients(t *testing.T) {
	eachClient(t, func(t *testing.T, r *rig, shop *shopServer, dial func(*sdk.ClientOptions) *sdk.ClientSession) {
		progress, changed := make(chan string, 8), make(chan struct{}, 64)
		client := dial(&sdk.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, n *sdk.ProgressNotificationClientRequest) {
				progress <- fmt.Sprintf("%v %v/%v %s", n.Params.ProgressToken, n.Params.Progress, n.Params.Total, n.Params.Message)
			},
			ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { changed <- struct{}{} },
		})
		checkDenials(t, client)
		checkHiddenOthers(t, client)
		shop.saw(t, 0)
		checkTools(t, client)
		checkPromptsAndResources(t, client)
		checkCancellation(t, client, shop, progress)
		shop.saw(t, 7)

		shop.tool("show_more", echo)
		awaitList(t, client, changed, "show_more", true)
		r.SetPolicy(strings.Replace(policy, "shop/hidden*,", "shop/hidden*, shop/echo,", 1), r.agent, r.shop)
		awaitList(t, client, changed, "echo", false)
	})
}

func checkDenials(t *testing.T, client *sdk.ClientSession) {
	for _, c := range []struct{ tool, args, reason, text string }{
		{"wipe", `{}`, "RULE_DENIED", "Wiping is forbidden"},
		{"orders", `{"shop":"south"}`, "OUT_OF_SCOPE", "did not run"},
		{"echo", `{"shop":7}`, "INVALID_ARGUMENTS", "Correct the arguments"},
		{"unruled", `{}`, "NO_RULE", "did not run"}, // though its annotation says read-only
	} {
		result := callTool(t, client, c.tool, c.args)
		if !result.IsError || result.Meta["postern-reason"] != c.reason {
			t.Errorf("%s: got %+v, want %s", c.tool, result, c.reason)
		}
		contains(t, textOf(result), c.reason, c.text)
	}
	_, hidden := client.CallTool(t.Context(), &sdk.CallToolParams{Name: "hidden"})
	_, absent := client.CallTool(t.Context(), &sdk.CallToolParams{Name: "hidden_not"})
	if hidden == nil || absent == nil || hidden.Error() != strings.ReplaceAll(absent.Error(), "hidden_not", "hidden") {
		t.Errorf("a hidden tool gives %v, an absent one %v", hidden, absent)
	}
}

func checkHiddenOthers(t *testing.T, client *sdk.ClientSession) {
	for _, name := range []string{"hidden", "greet"} { // greet lacks its argument
		if _, err := client.GetPrompt(t.Context(), &sdk.GetPromptParams{Name: name}); err == nil {
			t.Errorf("got the prompt %s", name)
		}
	}
	for uri, want := range map[string]string{
		"file:///docs/payroll": "not found", "file:///docs/%70ayroll": "not found", "file:///docs/hr/ann": "not found",
		"file:///docs/../etc/passwd": "not found", "file:///docs/%2e%2e/x": "not found", "stock://south": "OUT_OF_SCOPE",
	} {
		_, err := client.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: uri})
		contains(t, uri+": "+fmt.Sprint(err), want)
	}
}

func checkTools(t *testing.T, client *sdk.ClientSession) {
	if got := toolNames(t, client); !slices.Equal(got, visible) {
		t.Errorf("listed %v", got)
	}
	listed, err := client.ListTools(t.Context(), nil)
	testbed.Must(t, err)
	if tool := listed.Tools[0]; tool.Title != "The echo" || !tool.Annotations.ReadOnlyHint {
		t.Errorf("listed %+v", tool)
	}
	result := callTool(t, client, "echo", `{"n":9007199254740993}`)
	receipt, err := audit.ParseReceipt(fmt.Sprint(result.Meta["postern-receipt"]))
	if textOf(result) != `{"n":9007199254740993}` || result.StructuredContent == nil || err != nil || receipt.Service != "shop" {
		t.Errorf("got %+v, %v", result, err)
	}
	if got := callTool(t, client, "show", `{}`).Content; !reflect.DeepEqual(got, everyContent) {
		t.Errorf("content changed to %v", got)
	}
}

func checkPromptsAndResources(t *testing.T, client *sdk.ClientSession) {
	prompts, err := client.ListPrompts(t.Context(), nil)
	testbed.Must(t, err)
	resources, err := client.ListResources(t.Context(), nil)
	testbed.Must(t, err)
	templates, err := client.ListResourceTemplates(t.Context(), nil)
	testbed.Must(t, err)
	if len(prompts.Prompts) != 1 || !prompts.Prompts[0].Arguments[0].Required || len(resources.Resources) != 1 || len(templates.ResourceTemplates) != 2 {
		t.Errorf("listed %v, %v and %v", prompts.Prompts, resources.Resources, templates.ResourceTemplates)
	}
	prompt, err := client.GetPrompt(t.Context(), &sdk.GetPromptParams{Name: "greet", Arguments: map[string]string{"who": "Ann"}})
	testbed.Must(t, err)
	if got := prompt.Description + ": " + prompt.Messages[0].Content.(*sdk.TextContent).Text; got != "with [REDACTED:token]: Greet Ann [REDACTED:token]" {
		t.Errorf("the prompt is %q", got)
	}
	for _, uri := range []string{"file:///docs/menu", "file:///docs/a/b%20c", "stock://north"} {
		read, err := client.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: uri})
		testbed.Must(t, err)
		if got := read.Contents[0]; got.Text != uri+" [REDACTED:token]" || got.MIMEType != "text/plain" {
			t.Errorf("%s is %+v", uri, got)
		}
	}
}

func checkCancellation(t *testing.T, client *sdk.ClientSession, shop *shopServer, progress <-chan string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		_, _ = client.CallTool(ctx, &sdk.CallToolParams{Name: "hang", Meta: sdk.Meta{"progressToken": "mine"}})
	}()
	if got := receive(t, progress); got != "mine 1/2 half" {
		t.Errorf("progress is %q", got)
	}
	cancel()
	_ = receive(t, shop.ended)
}

// awaitList lists after each change notice, until the tool is listed or is not.
func awaitList(t *testing.T, client *sdk.ClientSession, changed <-chan struct{}, tool string, listed bool) {
	t.Helper()
	for done := false; !done; done = slices.Contains(toolNames(t, client), tool) == listed {
		receive(t, changed)
	}
}

// receive waits for less time than a tool's default timeout, which would also end a call.
func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(25 * time.Second):
		t.Fatal("gave up waiting")
	}
	return value
}

func TestEveryRevisionAndTheJoinedEndpoint(t *testing.T) {
	t.Parallel()
	r := before(t, newShop(mcpwire.Stateless))
	direct := &sdk.CommandTransport{Command: r.Command("mcp", "--identity", "certs/agent", "--policy", "policy.yaml")}
	clients := []*sdk.ClientSession{connect(t, direct, mcpwire.LastHandshake, nil)}
	for _, revision := range mcpwire.Revisions {
		clients = append(clients, connect(t, overHTTP(strings.TrimSuffix(r.url, "/shop")), revision, nil))
	}
	for _, client := range clients {
		if names := toolNames(t, client); len(names) != len(visible) || names[0] != "shop__echo" {
			t.Errorf("listed %v", names)
		}
		contains(t, textOf(callTool(t, client, "shop__echo", `{"a":1}`)), `{"a":1}`)
		_, err := client.GetPrompt(t.Context(), &sdk.GetPromptParams{Name: "shop__greet", Arguments: map[string]string{"who": "Ann"}})
		testbed.Must(t, err)
		_, err = client.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "stock://north"})
		testbed.Must(t, err)
		for _, name := range []string{"echo", "nowhere__echo", "shop__hidden"} {
			_, err = client.CallTool(t.Context(), &sdk.CallToolParams{Name: name})
			contains(t, name+": "+fmt.Sprint(err), "Unknown tool")
		}
		_, err = client.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "no://where"})
		contains(t, fmt.Sprint(err), "not found")
	}
}

func TestFlagsBindAStdioClient(t *testing.T) {
	t.Parallel()
	shop := newShop(mcpwire.Stateless)
	r := before(t, shop)
	cmd := r.Command("mcp", "shop", "--addr", r.agent.Addr, "--read-only")
	cmd.Stdin = strings.NewReader(strings.Join([]string{
		calling("show", "{}"), "", "not json",
		request("tools/call", `"name":"show","_meta":{"postern-read-only":false}`),
		request("tools/call", `"name":"echo","name":"echo"`),
		`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"echo"}}`,
	}, "\r\n"))
	out, err := cmd.Output()
	testbed.Must(t, err)
	contains(t, string(out), "Unknown tool", "-32700", "contradicts", "is repeated", `"id":9007199254740993,"result"`)
	shop.saw(t, 1)
	if !slices.ContainsFunc(r.shop.Records(audit.KindDecision), func(d audit.Record) bool { return d.Tool == "echo" && d.Reason == "INVALID_ARGUMENTS" }) {
		t.Error("the repeated key was not recorded")
	}
}
