package gate

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// fetchFacts asks the service's own tools for the facts, all at once.
func (a *arrival) fetchFacts(ctx context.Context) {
	if len(a.facts) == 0 {
		return
	}
	fetch := func(f *policy.Fact) {
		f.Result, f.Err = a.fetchFact(ctx, f.Tool, f.Args)
		f.Unanswered = isDown(f.Err)
	}
	var others sync.WaitGroup
	for i := range a.facts[1:] {
		others.Go(func() { fetch(&a.facts[i+1]) })
	}
	fetch(&a.facts[0])
	others.Wait()
}

func (a *arrival) fetchFact(ctx context.Context, name string, args []byte) ([]byte, error) {
	tool, settings := a.view.catalog.Tool(name), a.policy.Settings(a.request.Service, name)
	switch {
	case tool == nil || tool.Streams():
		return nil, call.Unsentf("the service has no tool %s that gives one answer", name)
	case settings.Pin != "" && settings.Pin != tool.Pin():
		return nil, call.Unsentf("the definition of %s is not the pinned one", name)
	}
	began, timeout := time.Now(), cmp.Or(settings.Timeout, policy.DefaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c := a.forTool()
	c.Tool, c.Args, c.Key = name, args, ""
	result, err := a.inbound.service.Tools.Call(ctx, c)
	if err != nil {
		return nil, namingLimit(err, name, began, timeout)
	}
	if result.IsError {
		return nil, errors.New(name + " reported an error")
	}
	return outputOf(result).Value()
}

func outputOf(r *call.Result) policy.Output {
	return policy.Output{Structured: r.Structured, Content: r.Content, IsError: r.IsError}
}
