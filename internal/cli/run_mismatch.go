package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/upstream"
	"github.com/postern/postern/pkg/policy"
)

// watchMismatches reports what refuses some of a service's calls while the sidecar stays ready.
func (s *sidecar) watchMismatches(tools *upstream.Set) {
	s.watch("pins", false, func() error { return s.changedDefinitions(tools) })
	s.watch("jwks", false, s.missingKeySets)
}

func (s *sidecar) changedDefinitions(set *upstream.Set) error {
	p := s.policy.Current()
	own := p.EntryFor(s.identity.Self().Subject())
	if own == nil {
		return nil
	}
	var changed []string
	tools, _ := set.Tools()
	for _, tool := range tools {
		if pinned := p.Settings(own.Name, tool.Name).Pin; pinned != "" && own.Granted(tool.Name) && pinned != tool.Pin() {
			changed = append(changed, fmt.Sprintf("%q is now %s", tool.Name, tool.Pin()))
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return fmt.Errorf("a tool that differs from its pin is refused: %s; review its definition, then update the pin", strings.Join(changed, ", "))
}

func (s *sidecar) missingKeySets() error {
	var missing []error
	for _, issuer := range slices.Sorted(maps.Keys(s.config.JWKS)) {
		if _, err := os.Stat(s.config.JWKS[issuer]); err != nil {
			missing = append(missing, fmt.Errorf("the keys of %s cannot be read: %w; correct `jwks` in the sidecar's settings", issuer, err))
		}
	}
	return errors.Join(missing...)
}

// warnOfIdleCeiling only logs, since one ceiling may ship to fleets with different services.
func (s *sidecar) warnOfIdleCeiling() {
	for _, pattern := range s.config.Agent.Ceiling {
		service, _, _ := strings.Cut(pattern, "/")
		named := func(e *policy.Entry) bool { return policy.Matches(service, e.Name) }
		if !slices.ContainsFunc(s.policy.Current().Services(), named) {
			s.log.Warn("agent.ceiling names no registered service; check the spelling", zap.String("pattern", pattern))
		}
	}
}
