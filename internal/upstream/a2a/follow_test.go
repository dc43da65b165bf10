package a2a

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
)

func TestAStreamsArtifactsAreBoundedByWhatIsKept(t *testing.T) {
	large := strings.Repeat("x", call.MaxMessage*3/5)
	update := func(id, members string) string {
		return fmt.Sprintf(`{"artifactUpdate":{"taskId":"t","artifact":{"artifactId":%q,%s}}}`, id, members)
	}
	text, described := `"parts":[{"text":"`+large+`"}]`, `"parts":[],"description":"`+large+`"`
	for name, c := range map[string]struct {
		first, second string
		fits          bool
	}{
		"two descriptions":       {update("a", described), update("b", described), false},
		"one more than the task": {`{"task":{"id":"t","artifacts":[{"artifactId":"a",` + text + `}]}}`, update("b", text), false},
		"a replacement":          {update("a", text), update("a", text), true},
	} {
		f := &follower{admit: func(*a2awire.Event) error { return nil }}
		if err := f.take([]byte(c.first)); err != nil {
			t.Fatal(err)
		}
		if err := f.take([]byte(c.second)); (err == nil) != c.fits {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
