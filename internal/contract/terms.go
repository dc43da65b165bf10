package contract

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Limits on what an issuer writes.
const (
	defaultTTL     = time.Hour
	maxTTL         = 30 * 24 * time.Hour
	maxTermsBytes  = 32 << 10
	maxLabel       = 256
	maxPatterns    = 256
	maxScopeValues = 256
	maxReason      = 1 << 10
)

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return policy.Deny(policy.ContractInvalid, "The contract is refused: %v.", err)
}

// checkTerms finds the faults that no policy could excuse.
func checkTerms(m *pb.Terms) error {
	return invalid(cmp.Or(
		checkSize(m), checkNames(m), checkTTL(m), checkPatterns(m), checkDeliverable(m),
		checkDimensions("scope", m.GetScope()), checkDimensions("read_scope", m.GetReadScope()),
	))
}

func checkSize(m *pb.Terms) error {
	if proto.Size(m) > maxTermsBytes {
		return fmt.Errorf("it is larger than %d KiB; shorten its goal or its lists", maxTermsBytes>>10)
	}
	if len(m.GetTools())+len(m.GetForbidden())+len(m.GetRequires()) > maxPatterns {
		return fmt.Errorf("it names more than %d tools; use patterns such as service/*", maxPatterns)
	}
	return nil
}

func checkNames(m *pb.Terms) error {
	if m.GetTask() == "" || m.GetHolder() == "" || len(m.GetTools()) == 0 {
		return errors.New("it needs a task, a holder and tools")
	}
	if m.GetTask() != strings.TrimSpace(m.GetTask()) {
		return errors.New("its task starts or ends with white space, which a header cannot carry")
	}
	if !areLabels(m.GetTask(), m.GetHolder(), m.GetParent(), m.GetCorrelationId()) {
		return fmt.Errorf("its task, holder, parent and correlation_id must each be at most %d bytes, with no control characters", maxLabel)
	}
	return nil
}

func areLabels(labels ...string) bool {
	return !slices.ContainsFunc(labels, func(label string) bool {
		return len(label) > maxLabel || strings.ContainsFunc(label, func(r rune) bool { return r < ' ' || r == 0x7f })
	})
}

func checkTTL(m *pb.Terms) error {
	if ttl := m.GetTtl(); ttl != nil && (ttl.AsDuration() <= 0 || ttl.AsDuration() > maxTTL) {
		return errors.New("its ttl must be more than zero and at most 30 days")
	}
	return nil
}

func checkPatterns(m *pb.Terms) error {
	for _, pattern := range slices.Concat(m.GetTools(), m.GetForbidden()) {
		if err := policy.CheckPattern(pattern); err != nil {
			return fmt.Errorf("%q is not a tool pattern: %w", pattern, err)
		}
	}
	return nil
}

func checkDeliverable(m *pb.Terms) error {
	deliverable := m.GetDeliverable()
	if deliverable == "" {
		if len(m.GetRequires()) > 0 {
			return errors.New("it has requires but no deliverable; name the tool that they must come before")
		}
		return nil
	}
	if slices.Contains(m.GetRequires(), deliverable) {
		return errors.New("its deliverable requires itself; take it out of requires")
	}
	for _, tool := range append([]string{deliverable}, m.GetRequires()...) {
		if err := checkNeeded(m, tool); err != nil {
			return err
		}
	}
	return nil
}

// checkNeeded holds the deliverable, or a tool that it requires, to be one that the holder can call.
func checkNeeded(m *pb.Terms, tool string) error {
	matches := func(pattern string) bool { return policy.Matches(pattern, tool) }
	switch {
	case policy.CheckPattern(tool) != nil || strings.HasSuffix(tool, "*"):
		return fmt.Errorf("%q in deliverable or requires is not one tool; write service/name", tool)
	case !slices.ContainsFunc(m.GetTools(), matches) || slices.ContainsFunc(m.GetForbidden(), matches):
		return fmt.Errorf("its holder could never call %q; add that to tools, and do not forbid it", tool)
	case serviceOf(tool) != serviceOf(m.GetDeliverable()):
		return fmt.Errorf("%q is not of the deliverable's service, which cannot see it succeed; require tools of %s", tool, serviceOf(m.GetDeliverable()))
	}
	return nil
}

func checkDimensions(key string, dimensions []*pb.Dimension) error {
	values, seen := 0, map[string]bool{}
	for _, d := range dimensions {
		if d.GetName() == "" || !areLabels(d.GetName()) || seen[d.GetName()] {
			return fmt.Errorf("its %s has a dimension that is unnamed, malformed or named twice", key)
		}
		values, seen[d.GetName()] = values+max(len(d.GetValues()), 1), true
	}
	if values > maxScopeValues {
		return fmt.Errorf("its %s has more than %d values; name directories in place of files, or split the task", key, maxScopeValues)
	}
	return nil
}

func serviceOf(tool string) string {
	service, _ := call.SplitName(tool)
	return service
}

// named returns, sorted, the services that patterns name: outright, or by a
// prefix that enabled services have.
func named(p *policy.Policy, patterns []string) (services []string) {
	for _, pattern := range patterns {
		if service := serviceOf(pattern); service != "" {
			services = append(services, service)
			continue
		}
		for _, service := range p.Services() {
			if service.Enabled && policy.Matches(pattern, service.Name) {
				services = append(services, service.Name)
			}
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

// ScopeOf returns the scope that the API carries as dimensions.
func ScopeOf(dimensions []*pb.Dimension) policy.Scope {
	if len(dimensions) == 0 {
		return nil
	}
	scope := policy.Scope{}
	for _, d := range dimensions {
		scope[d.GetName()] = append([]string{}, d.GetValues()...)
	}
	return scope
}

// cleaned puts a scope's values into the form in which they are compared, which
// spares each call the work. CheckContract has found them valid.
func cleaned(p *policy.Policy, scope policy.Scope) policy.Scope {
	for name, values := range scope {
		for i, value := range values {
			if clean, err := p.Dimension(name).Clean(value); err == nil {
				values[i] = clean
			}
		}
		slices.Sort(values)
		scope[name] = slices.Compact(values)
	}
	return scope
}
