package a2awire

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy/detect"
)

// A task whose ID was redacted could never be reached again.
func TestNoDetectorTakesATasksIDForASecret(t *testing.T) {
	redactor, random := detect.NewRedactor(detect.Builtins()...), rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		id := fmt.Sprintf("%08x-%04x-7%03x-9%03x-%012x", random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<12), random.Int64N(1<<48))
		summary := (&Event{Task: &Task{ID: id, ContextID: id, Status: Status{State: a2a.TaskStateWorking}}}).summary()
		if redactor.RedactField("taskId", id) != id || redactor.RedactField("text", summary) != summary {
			t.Fatalf("%s is redacted", id)
		}
	}
}

func TestEveryKindOfContentBecomesAPart(t *testing.T) {
	result := &call.Result{Structured: []byte(`{"a":1,"b":2}`)}
	for _, block := range []string{
		`{"type":"text","text":"{\"b\": 2, \"a\": 1}"}`, `{"type":"text","text":"hi"}`, `{"type":"image","data":"AAE=","mimeType":"image/png"}`,
		`{"type":"resource_link","uri":"file:///a","name":"a"}`, `{"type":"resource","resource":{"uri":"x:y","blob":"AAI="}}`, `{"type":"new"}`,
	} {
		result.Content = append(result.Content, []byte(block))
	}
	const want = `[{"data":{"a":1,"b":2}},{"text":"hi"},{"raw":"AAE=","mediaType":"image/png"},` +
		`{"url":"file:///a","filename":"a"},{"raw":"AAI=","filename":"x:y"},{"data":{"type":"new"}}]`
	if got := string(Encode(Parts(result))); got != want {
		t.Fatalf("got %s", got)
	}
}
