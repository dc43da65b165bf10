package mcp

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/postern/postern/internal/call"
)

type echoGate struct{ Gate }

func (echoGate) Call(_ context.Context, c *call.Call) (*call.Result, error) {
	return &call.Result{Structured: c.Args}, nil
}

// BenchmarkDoor is the door's own work for a call of 256 bytes, with no socket.
func BenchmarkDoor(b *testing.B) {
	door, args := New(echoGate{}), `{"note":"`+strings.Repeat("x", 245)+`"}`
	body := strings.NewReader("")
	text := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":` + args + `}}`
	req := httptest.NewRequest(http.MethodPost, "http://127.0.0.1/mcp/shop", body)
	req.ContentLength = int64(len(text))
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	b.ReportAllocs()
	for b.Loop() {
		body.Reset(text)
		w := httptest.NewRecorder()
		if door.ServeHTTP(w, req); !strings.Contains(w.Body.String(), args) {
			b.Fatalf("got %s", w.Body)
		}
	}
}
