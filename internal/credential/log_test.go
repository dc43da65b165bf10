package credential

import (
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/postern/postern/internal/config"
)

func TestASecretIsRemovedLineByLine(t *testing.T) {
	const key = "{\r\n  MC4CAQAwBQYDK2VwBCIEIFirstLine\r\n  Zm9v\n}\n"
	core, logs := observer.New(zap.InfoLevel)
	log := New(config.Upstream{Env: map[string]string{"SIGNING_KEY": key}}, nil, zap.NewNop()).Logger(zap.New(core))
	for _, line := range strings.Fields("bad:" + key) {
		log.Info("wrote", zap.ByteString("line", []byte(line)))
	}
	var got []any
	for _, entry := range logs.All() {
		got = append(got, entry.ContextMap()["line"])
	}
	if want := []any{"bad:{", mark, mark, "}"}; !slices.Equal(got, want) {
		t.Errorf("logged %q, want %q", got, want)
	}
}
