//go:build interop

package mcp

import (
	"os"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern/postern/internal/testbed"
)

func TestWrapServerFilesystem(t *testing.T) {
	p := newPair(t)
	cmd := p.Command("wrap", "--dir", "home", "--", "node", npm(t, "server-filesystem"), p.files)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "desktop"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	testbed.Must(t, err)
	defer session.Close()
	write := &sdk.CallToolParams{Name: "write_file", Arguments: map[string]string{"path": p.files + "/a.txt", "content": "héllo"}}

	pending, err := session.CallTool(t.Context(), write)
	testbed.Must(t, err)
	id, _ := pending.Meta["postern-approval"].(string)
	if _, err := os.Stat(p.files + "/a.txt"); err == nil || id == "" {
		t.Fatalf("the write was not held: %+v", pending)
	}
	if out := p.CLI("approvals", "approve", id, "--identity", "home/certs/developer", "--policy", "home/policy.yaml"); out.Code != 0 {
		t.Fatalf("approving: %+v", out)
	}
	_, err = session.CallTool(t.Context(), write)
	if text, _ := os.ReadFile(p.files + "/a.txt"); string(text) != "héllo" {
		t.Errorf("the file has %q: %v", text, err)
	}
}
