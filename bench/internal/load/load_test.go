package load

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"
)

func TestOneWrongAnswerFailsTheRun(t *testing.T) {
	wrong := errors.New("wrong")
	var calls atomic.Int64
	_, err := Run(t.Context(), func() error {
		if calls.Add(1) == 100 {
			return wrong
		}
		return nil
	}, Shape{InFlight: 4}, time.Hour, nil)
	if !errors.Is(err, wrong) {
		t.Errorf("got %v", err)
	}
}

func TestAStallIsChargedToTheCallsThatItHeldUp(t *testing.T) {
	calls := 0
	result, err := Run(t.Context(), func() error {
		if calls++; calls == 1 {
			time.Sleep(200 * time.Millisecond)
		}
		return nil
	}, Shape{InFlight: 1, Rate: 1000}, 100*time.Millisecond, nil)
	if err != nil || calls != 100 || result.P50 < 100*time.Millisecond {
		t.Errorf("%d calls gave %+v, %v", calls, result, err)
	}
}
