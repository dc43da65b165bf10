package a2a

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// timedWriter counts the writes that a client could hold up for ever.
type timedWriter struct {
	*httptest.ResponseRecorder
	deadline  time.Time
	unbounded int
}

func (w *timedWriter) SetWriteDeadline(at time.Time) error { w.deadline = at; return nil }

func (w *timedWriter) Write(text []byte) (int, error) {
	if w.deadline.IsZero() {
		w.unbounded++
	}
	return w.ResponseRecorder.Write(text)
}

func TestAClientThatStopsReadingCannotHoldItsCall(t *testing.T) {
	w := &timedWriter{ResponseRecorder: httptest.NewRecorder()}
	out := &responder{w: w, id: jsontext.Value("1"), streams: true}
	if err := out.write(jsontext.Value("{}"), nil); err != nil || w.Body.Len() == 0 || w.unbounded > 0 {
		t.Errorf("got %q and %v, in %d writes with no deadline", w.Body, err, w.unbounded)
	}
	if !w.deadline.IsZero() {
		t.Error("the deadline runs on while the agent works")
	}
}
