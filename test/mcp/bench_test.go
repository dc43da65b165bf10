package mcp

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

// BenchmarkCall has one client call a trivial server directly, and then through a pair.
func BenchmarkCall(b *testing.B) {
	server := httptest.NewServer(plainServer(func(w http.ResponseWriter, id, _ string) {
		fmt.Fprint(w, response(id, `{"tools":[{"name":"orders","inputSchema":{"type":"object","properties":{"shop":{"type":"string"}}}}]}`))
	}))
	b.Cleanup(server.Close)
	r := newRig(b, func(*testbed.Bed) fleet.Settings { return fleet.Settings{"mcp": server.URL} })
	args := `{"shop":"north","note":"` + strings.Repeat("x", 230) + `"}`
	body := calling("orders", args)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	for _, route := range [][2]string{{"direct", server.URL}, {"pair", r.url}} {
		b.Run(route[0], func(b *testing.B) {
			b.SetParallelism(32)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					resp, err := client.Post(route[1], "application/json", strings.NewReader(body))
					if err != nil {
						b.Error(err)
						return
					}
					if text, _ := io.ReadAll(resp.Body); resp.Body.Close() != nil || !strings.Contains(string(text), args) {
						b.Errorf("got %s", text)
						return
					}
				}
			})
		})
	}
}
