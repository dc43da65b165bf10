package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/export"
	"github.com/postern/postern/internal/otlp"
)

// openExport comes before the audit log opens, so that retention waits for it
// from the start, and so that it stops after the log's last checkpoint.
func (s *sidecar) openExport(context.Context) error {
	to := s.config.Audit.Export
	if to == "" {
		return nil
	}
	sink, err := s.exportSink(to)
	if err != nil {
		return fmt.Errorf("audit.export: %w", err)
	}
	s.export = export.New(export.Options{
		Dir: filepath.Join(s.config.DataDir, "audit"), PositionFile: filepath.Join(s.config.DataDir, "export-"+to+".json"), Sink: sink, Log: s.log,
	})
	s.onClose(s.flushExport)
	return nil
}

func (s *sidecar) exportSink(to string) (export.Sink, error) {
	if to == config.ExportStdout {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // or else a reader that goes away ends the process
		return export.Lines(os.Stdout), nil
	}
	client, err := otlp.Logs.Client()
	if err != nil {
		return nil, err
	}
	sender, err := s.otlpSender()
	return export.OTLP(client, sender), err
}

// exported returns what limits the audit log's retention, or nil.
func (s *sidecar) exported() func() uint64 {
	if s.export == nil {
		return nil
	}
	return s.export.Exported
}

// startExport comes straight after the audit log opens, when no other process can be exporting it.
func (s *sidecar) startExport(context.Context) error {
	if s.export == nil {
		return nil
	}
	s.export.Start()
	s.watch("export", false, s.export.Problem)
	return nil
}

func (s *sidecar) flushExport() {
	if s.audit == nil {
		return // it never started
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	s.export.Close(ctx, s.audit.Sequence())
}
