package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// forTool returns the call as the tool server gets it: only what the policy has seen.
func (a *arrival) forTool() *call.Call {
	c := a.call
	return &call.Call{
		ID: c.ID, Service: a.request.Service, Tool: a.request.Tool, Args: a.request.Args, Options: c.Options,
		Headers: c.Headers.Only(a.view.catalog.Headers), Verified: a.verified(),
	}
}

// run calls the tool within its time limit, and returns what it gave, unfiltered.
func (a *arrival) run(ctx context.Context) (*call.Result, error) {
	limited, began, timeout := ctx, time.Now(), a.access.Settings.Timeout
	if !a.tool.Streams() {
		timeout = cmp.Or(timeout, policy.DefaultTimeout)
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	c := a.forTool()
	var result *call.Result
	var err error
	if a.call.Emit == nil && a.call.More == nil {
		result, err = a.inbound.service.Tools.Call(limited, c)
	} else {
		result, err = a.stream(limited, c)
	}
	err = namingLimit(err, c.Tool, began, timeout)
	if a.access.Settings.StaleFor > 0 && !a.tool.Streams() && ctx.Err() == nil {
		return a.fallBack(c, result, err)
	}
	return result, err
}

// fallBack keeps a good result, and serves the last one in place of a tool that is down.
func (a *arrival) fallBack(c *call.Call, result *call.Result, err error) (*call.Result, error) {
	key := staleKeyOf(c, a.admitted.CanonicalArgs())
	if err == nil && !result.IsError {
		if _, refused := a.admitted.Filter(outputOf(result)); refused == nil {
			a.inbound.stale.keep(key, result)
		}
	}
	if _, denied := errors.AsType[*call.Denial](err); err == nil || denied {
		return result, err
	}
	if isDown(err) {
		if last := a.inbound.stale.find(key, a.access.Settings.StaleFor); last != nil {
			return last, nil
		}
	}
	return nil, err
}

// isDown reports whether err is that of a tool that is unavailable or too slow.
func isDown(err error) bool {
	if err == nil {
		return false
	}
	code := call.AsFailure(err).Code
	return code == codes.Unavailable || code == codes.DeadlineExceeded
}

// namingLimit says so if it was the policy's timeout that ended a call, and not the caller's deadline.
func namingLimit(err error, tool string, began time.Time, timeout time.Duration) error {
	if err == nil || timeout == 0 || time.Since(began) < timeout {
		return err
	}
	failure := *call.AsFailure(err)
	if failure.Code != codes.DeadlineExceeded {
		return err
	}
	failure.Message = fmt.Sprintf("%s did not finish within %s, its timeout in the policy", tool, timeout)
	return &failure
}
