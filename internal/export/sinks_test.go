package export

import (
	"bytes"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	collector "go.opentelemetry.io/proto/slim/otlp/collector/logs/v1"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/otlp"
	"github.com/postern/postern/pkg/audit"
)

var twoRecords = []*audit.Entry{{Line: []byte(`{"seq":1}`)}, {Line: []byte(`{"seq":2}`)}}

func sendTo(t *testing.T, url string) error {
	t.Setenv("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", url)
	client, err := otlp.Logs.Client()
	if err != nil {
		t.Fatal(err)
	}
	return OTLP(client, nil)(t.Context(), twoRecords)
}

func TestOnlyACollectorsFullAcceptanceIsADelivery(t *testing.T) {
	partial, _ := proto.Marshal(&collector.ExportLogsServiceResponse{PartialSuccess: &collector.ExportLogsPartialSuccess{RejectedLogRecords: 1}})
	mux := http.NewServeMux()
	mux.HandleFunc("/good", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/moved", http.RedirectHandler("/good", http.StatusFound))
	mux.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in</html>") })
	mux.HandleFunc("/partial", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(partial) })
	server := httptest.NewServer(mux)
	defer server.Close()
	if err := sendTo(t, server.URL+"/good"); err != nil {
		t.Error(err)
	}
	for path, want := range map[string]string{"/moved": "302", "/page": "not OTLP", "/partial": "rejected 1", "/missing": "404"} {
		if err := sendTo(t, server.URL+path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", path, err, want)
		}
	}
}

func TestACollectorsCertificateIsChecked(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	if err := sendTo(t, server.URL+"?key=secret"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("an unknown CA gave %v", err)
	}
	roots := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", roots)
	if err := sendTo(t, server.URL); err != nil {
		t.Error(err)
	}
}

func TestARecordThatReplacesALostOneIsNoRepeat(t *testing.T) {
	uid := func(hash string) string {
		first := logRecord(&audit.Entry{Position: audit.Receipt{Service: "shop", Log: "l", Sequence: 7, Hash: hash}}).GetAttributes()[0]
		return first.GetKey() + "=" + first.GetValue().GetStringValue()
	}
	if lost, next := uid("aa"), uid("bb"); lost == next || !strings.HasPrefix(next, "log.record.uid=") {
		t.Errorf("got %s and %s", lost, next)
	}
}

// shortOnce takes only part of its first write.
type shortOnce struct{ bytes.Buffer }

func (w *shortOnce) Write(p []byte) (int, error) {
	if w.Len() == 0 {
		n, _ := w.Buffer.Write(p[:3])
		return n, io.ErrShortWrite
	}
	return w.Buffer.Write(p)
}

func TestAShortWriteSpoilsNoRecord(t *testing.T) {
	var out shortOnce
	sink := Lines(&out)
	first, second := sink(t.Context(), twoRecords), sink(t.Context(), twoRecords)
	if want := "{\"s\n{\"seq\":1}\n{\"seq\":2}\n"; first == nil || second != nil || out.String() != want {
		t.Errorf("got %q, with errors %v and %v", out.String(), first, second)
	}
}
