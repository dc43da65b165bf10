package cli

import (
	"strings"
	"time"

	"github.com/postern/postern/internal/yamlfile"
)

// lifetime is a flag that takes a duration as the YAML files do, days included.
type lifetime time.Duration

func (*lifetime) Type() string     { return "duration" }
func (l *lifetime) String() string { return time.Duration(*l).String() }

func (l *lifetime) Set(text string) error {
	parsed, err := yamlfile.ParseDuration(text)
	if (err == nil && parsed == 0) || strings.HasPrefix(text, "-") {
		return usagef("it must be positive, like 30s, 15m or 7d")
	}
	*l = lifetime(parsed)
	return err
}
