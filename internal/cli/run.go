package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/tune"
)

func init() { commands = append(commands, runCommand) }

func runCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use: "run [-c FILE]", Short: "Run the sidecar", Args: cobra.NoArgs,
		Long: "Run the sidecar until SIGTERM or an interrupt, which lets the calls in flight finish.\nIt logs to standard error: as JSON with --json, or when that is not a terminal.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := config.Load(file)
			if err != nil {
				return err
			}
			return run(cmd.Context(), c, newLogger(wantsJSON(cmd)))
		},
	}
	cmd.Flags().StringVarP(&file, "config", "c", "sidecar.yaml", "the sidecar's settings")
	return cmd
}

func run(ctx context.Context, c *config.Config, log *zap.Logger) error {
	go tune.Runtime(ctx)
	s, err := openSidecar(ctx, c, log)
	if err != nil {
		return err
	}
	defer s.close()
	log.Info("started", zap.String("subject", s.identity.Self().Subject()), zap.String("version", version()))
	select {
	case <-ctx.Done():
		log.Info("draining")
		return nil
	case err := <-s.failed:
		return err
	}
}

// newLogger repeats no message more than 100 times a second, however many calls cause it.
func newLogger(asJSON bool) *zap.Logger {
	settings := zap.NewProductionEncoderConfig()
	settings.EncodeTime, settings.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(settings)
	if info, err := os.Stderr.Stat(); !asJSON && err == nil && info.Mode()&os.ModeCharDevice != 0 {
		settings.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly)
		encoder = zapcore.NewConsoleEncoder(settings)
	}
	core := zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.InfoLevel)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 100, 0))
}
