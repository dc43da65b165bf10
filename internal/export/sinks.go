package export

import (
	"context"
	"fmt"
	"io"
	"time"

	collector "go.opentelemetry.io/proto/slim/otlp/collector/logs/v1"
	logs "go.opentelemetry.io/proto/slim/otlp/logs/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"

	"github.com/postern/postern/internal/otlp"
	"github.com/postern/postern/pkg/audit"
)

// Lines writes each record as it is stored, in a write of its own, so that it
// stays whole where w is shared with the sidecar's other output.
func Lines(w io.Writer) Sink {
	torn := false
	return func(_ context.Context, batch []*audit.Entry) error {
		for _, entry := range batch {
			var line []byte
			if torn {
				line = append(line, '\n') // ends the fragment, so that it spoils no record
			}
			n, err := w.Write(append(append(line, entry.Line...), '\n'))
			if torn = err != nil && (torn || n > 0); err != nil {
				return err
			}
		}
		return nil
	}
}

// OTLP sends each record as a log record whose body is the stored line.
func OTLP(client *otlp.Client, sender *resource.Resource) Sink {
	return func(ctx context.Context, batch []*audit.Entry) error {
		scope := &logs.ScopeLogs{Scope: otlp.Scope()}
		for _, entry := range batch {
			scope.LogRecords = append(scope.LogRecords, logRecord(entry))
		}
		request := &collector.ExportLogsServiceRequest{ResourceLogs: []*logs.ResourceLogs{{Resource: sender, ScopeLogs: []*logs.ScopeLogs{scope}}}}
		var response collector.ExportLogsServiceResponse
		if err := client.Send(ctx, request, &response); err != nil {
			return err
		}
		if partial := response.GetPartialSuccess(); partial.GetRejectedLogRecords() > 0 {
			return fmt.Errorf("the collector rejected %d records: %.200q", partial.GetRejectedLogRecords(), partial.GetErrorMessage())
		}
		return nil
	}
}

func logRecord(e *audit.Entry) *logs.LogRecord {
	return &logs.LogRecord{
		TimeUnixNano: uint64(e.Time.UnixNano()), ObservedTimeUnixNano: uint64(time.Now().UnixNano()),
		SeverityNumber: logs.SeverityNumber_SEVERITY_NUMBER_INFO, EventName: "postern.audit." + string(e.Kind), Body: otlp.Value(string(e.Line)),
		Attributes: otlp.Attributes(
			"log.record.uid", e.Position.String(), // with its hash, since a power cut may take a sequence back
			"postern.call_id", e.CallID, "postern.decision", e.Decision, "postern.reason", e.Reason,
		),
	}
}
