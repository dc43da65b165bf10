//go:build interop

package observability_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/metadata"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
)

type span struct{ Name, TraceID, SpanID, ParentSpanID string }

// request is what the tests read of OTLP JSON.
type request struct {
	ResourceSpans []struct{ ScopeSpans []struct{ Spans []span } }
	ResourceLogs  []struct {
		ScopeLogs []struct {
			LogRecords []struct{ Body struct{ StringValue string } }
		}
	}
}

// startReceiver runs the Collector's own receiver, and returns the file in which it notes what it accepts.
func startReceiver(t *testing.T, address string) string {
	binary := filepath.Join(t.TempDir(), "receiver")
	if out, err := exec.Command("go", "build", "-C", "testdata/receiver", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := os.Create(binary + ".out")
	testbed.Must(t, err)
	defer out.Close()
	cmd := exec.Command(binary, address)
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	stdin, err := cmd.StdinPipe()
	testbed.Must(t, err)
	testbed.Must(t, cmd.Start())
	t.Cleanup(func() { _ = stdin.Close(); _ = cmd.Wait() })
	testbed.Eventually(t, "the receiver listens", func() bool { text, _ := os.ReadFile(out.Name()); return len(text) > 0 })
	return out.Name()
}

// accepted returns the spans by the ID of their parent, and the bodies of the log records.
func accepted(t *testing.T, path string) (children map[string]span, bodies map[string]bool) {
	file, err := os.Open(path)
	testbed.Must(t, err)
	defer file.Close()
	text := bufio.NewReader(file)
	_, _ = text.ReadString('\n') // "listening"
	children, bodies = map[string]span{}, map[string]bool{}
	for decoder := json.NewDecoder(text); decoder.More(); {
		var r request
		testbed.Must(t, decoder.Decode(&r))
		for _, resource := range r.ResourceSpans {
			for _, s := range resource.ScopeSpans[0].Spans {
				children[s.ParentSpanID] = s
			}
		}
		for _, resource := range r.ResourceLogs {
			for _, record := range resource.ScopeLogs[0].LogRecords {
				bodies[record.Body.StringValue] = true
			}
		}
	}
	return children, bodies
}

func TestTheCollectorsReceiverTakesTheTraceAndTheLog(t *testing.T) {
	b := testbed.New(t, `
version: 1
registry:
  shop: {subject: spiffe://example.org/shop, origin: "https://@shop@", grants: [look]}
  ann: {subject: spiffe://example.org/ann, roles: [clerk]}
roles: {clerk: {can: [shop/look]}}
tools: {shop/look: {read_only: true}}
`)
	output := startReceiver(t, b.Address("collector"))
	b.Env = append(b.Env, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+b.Address("collector"))
	spec := fleet.Service("shop", b.Tools(testbed.Echo("look")...).Upstream())
	spec.More = fleet.Settings{"audit": fleet.Settings{"export": "otlp"}}
	shop, trace, parent := b.Start(spec), "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", "00-"+trace+"-"+parent+"-01")
	_, err := b.Agent("ann").CallWith(ctx, "shop/look", `{}`, call.Options{})
	testbed.Must(t, err)
	testbed.Must(t, b.Close())

	children, bodies := accepted(t, output)
	for _, name := range []string{"postern.outbound", "postern.inbound", "postern.upstream"} {
		if s := children[parent]; s.Name != name || s.TraceID != trace {
			t.Fatalf("%s is not under %s in %v", name, parent, children)
		}
		parent = children[parent].SpanID
	}
	for entry, err := range audit.Read(shop.AuditDir(), audit.Filter{}) {
		if testbed.Must(t, err); !bodies[string(entry.Line)] {
			t.Errorf("this did not arrive: %s", entry.Line)
		}
	}
}
