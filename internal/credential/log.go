package credential

import (
	"bytes"
	"encoding/json"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Logger returns a logger that removes the credentials from messages and
// fields. An upstream logs through it, a child's standard error included.
func (s *Set) Logger(log *zap.Logger) *zap.Logger {
	if !s.hasSecrets {
		return log
	}
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return &scrubbingCore{&scrubbingCore{core, s.lines}, s.vault}
	}))
}

// minLine spares the log the removal of lines such as "{".
const minLine = 4

// keepLines keeps each line of a secret, since a child's standard error is logged line by line.
func (s *Set) keepLines(secret string) {
	if !strings.Contains(secret, "\n") {
		return
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= minLine {
			s.lines.keep(line)
		}
	}
}

type scrubbingCore struct {
	zapcore.Core
	vault *vault
}

func (c *scrubbingCore) With(fields []zap.Field) zapcore.Core {
	return &scrubbingCore{c.Core.With(c.fields(fields)), c.vault}
}

// Check leaves the choice to the wrapped core, which may be sampling.
func (c *scrubbingCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Core.Check(entry, nil) == nil {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c *scrubbingCore) Write(entry zapcore.Entry, fields []zap.Field) error {
	entry.Message = c.vault.scrubString(entry.Message)
	return c.Core.Write(entry, c.fields(fields))
}

// fields replaces each field that holds a secret, of whatever type, with its scrubbed text.
func (c *scrubbingCore) fields(fields []zap.Field) []zap.Field {
	clean := make([]zap.Field, len(fields))
	for i, f := range fields {
		clean[i] = f
		if text, changed := c.vault.scrub(render(f)); changed {
			clean[i] = zap.ByteString(f.Key, text)
		}
	}
	return clean
}

func render(f zap.Field) []byte {
	values := zapcore.NewMapObjectEncoder()
	f.AddTo(values)
	if text, ok := values.Fields[f.Key].(string); ok && len(values.Fields) == 1 {
		return []byte(text)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(values.Fields) // what cannot be encoded here cannot be by zap either
	return bytes.TrimSpace(text.Bytes())
}
