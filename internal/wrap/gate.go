package wrap

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/internal/wait"
	"github.com/postern/postern/pkg/policy"
)

// startWait is how long requests wait for the server to start, and is less than clients wait for them.
const startWait = 45 * time.Second

// Gate is the client's gate, with what a developer needs added to its answers:
// desktop clients show those, and hide the log.
type Gate struct {
	*telemetry.Outbound
	home    *Home
	started chan struct{}
}

// NewGate holds requests back until the server has tools, since many clients list only once.
func (h *Home) NewGate(ctx context.Context, outbound *telemetry.Outbound) Gate {
	g := Gate{outbound, h, make(chan struct{})}
	go func() {
		defer close(g.started)
		ctx, cancel := context.WithTimeout(ctx, startWait)
		defer cancel()
		for !g.hasTools(ctx) && wait.For(ctx, pollEvery/2) {
			continue
		}
	}()
	return g
}

// hasTools is also true if the policy refuses the service, which waiting will not change.
func (g Gate) hasTools(ctx context.Context) bool {
	reports, err := g.Discover(ctx, &call.Call{Service: Service}, nil)
	if len(reports) == 1 {
		err = reports[0].Problem
	}
	if _, denied := errors.AsType[*call.Denial](err); err != nil || len(reports) != 1 {
		return denied
	}
	return reports[0].Claims != nil && len(reports[0].Claims.Tools) > 0
}

func (g Gate) await(ctx context.Context) {
	select {
	case <-g.started:
	case <-ctx.Done():
	}
}

// List returns the visible tools.
func (g Gate) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	g.await(ctx)
	return g.Outbound.List(ctx, c)
}

// Call says how to approve a pending call, and how to accept a changed tool.
func (g Gate) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	g.await(ctx)
	result, err := g.Outbound.Call(ctx, c)
	denial, ok := errors.AsType[*call.Denial](err)
	if !ok {
		return result, err
	}
	told, said := *denial, strings.TrimSuffix(denial.Message, ".")
	switch {
	case denial.Pending():
		told.Message = fmt.Sprintf("%s. The user, and only the user, reviews it in a terminal with `sidecar approvals show %s %s`, "+
			"and allows it with `approve` in place of `show`", said, denial.ApprovalID, g.home.ApprovalsFlags())
	case denial.Reason == policy.DefinitionChanged:
		told.Message = fmt.Sprintf("%s. The user can compare %s with what `sidecar wrap --draft` prints", said, g.home.PolicyFile())
	}
	return nil, &told
}
