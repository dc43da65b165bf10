package mcp

import (
	"testing"

	"github.com/postern/postern/internal/mcpwire"
)

func TestAnApprovalCoversOneExactCall(t *testing.T) {
	t.Parallel()
	shop := newShop(mcpwire.LastHandshake)
	r := before(t, shop)
	boss := r.Agent("boss")
	client := connect(t, overHTTP(r.url), mcpwire.Stateless, nil)
	pending := callTool(t, client, "pay", `{"n":9007199254740992}`)
	id, _ := pending.Meta["postern-approval"].(string)
	contains(t, textOf(pending), "APPROVAL_PENDING", id, "same arguments")
	if out := r.CLI("approvals", "approve", id, "--addr", boss.Addr); !pending.IsError || out.Code != 0 {
		t.Fatalf("approving %+v: %+v", pending, out)
	}
	contains(t, textOf(callTool(t, client, "pay", `{"n":9007199254740993}`)), "APPROVAL_PENDING")
	shop.saw(t, 0)
	contains(t, textOf(callTool(t, client, "pay", `{"n":9007199254740992}`)), `{"n":9007199254740992}`)
	contains(t, post(t, r.url, calling("pay", "{}"), "Postern-Approval", id).body, `"structuredContent":{"n":9007199254740992}`)
	shop.saw(t, 1)
}
