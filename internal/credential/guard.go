package credential

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/postern/postern/internal/call"
)

// Guard returns a handler that removes the credentials from all that upstream
// gives back: results, errors, events, headers, trailers and tool definitions.
func (s *Set) Guard(upstream call.Handler) call.Handler {
	if !s.hasSecrets {
		return upstream
	}
	return &guard{s.vault, upstream}
}

type guard struct {
	*vault
	next call.Handler
}

func (g *guard) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	tools, err := g.next.List(ctx, c)
	clean := make([]*call.Tool, len(tools))
	for i, t := range tools {
		clean[i] = g.tool(*t)
	}
	return clean, g.error(err)
}

func (g *guard) tool(t call.Tool) *call.Tool {
	t.Name, t.Description = g.scrubString(t.Name), g.scrubString(t.Description)
	t.InputSchema, t.OutputSchema, t.Extra = g.scrubJSON(t.InputSchema), g.scrubJSON(t.OutputSchema), g.scrubJSON(t.Extra)
	return &t
}

func (g *guard) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	guarded := *c
	if c.Emit != nil {
		guarded.Emit = func(e call.Event) error { return c.Emit(g.event(e)) }
	}
	result, err := g.next.Call(ctx, &guarded)
	if err != nil {
		return nil, g.error(err)
	}
	return g.result(*result), nil
}

func (g *guard) event(e call.Event) call.Event {
	if e.Progress != nil {
		progress := *e.Progress
		progress.Message = g.scrubString(progress.Message)
		e.Progress = &progress
	}
	e.Headers, e.Message = g.scrubHeaders(e.Headers), g.scrubJSON(e.Message)
	return e
}

func (g *guard) result(r call.Result) *call.Result {
	r.Structured, r.Trailers = g.scrubJSON(r.Structured), g.scrubHeaders(r.Trailers)
	r.Content = slices.Clone(r.Content)
	for i, block := range r.Content {
		r.Content[i] = g.scrubJSON(block)
	}
	return &r
}

func (g *guard) error(err error) error {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*call.Failure](err); ok {
		return g.failure(*f)
	}
	clean := g.scrubString(err.Error())
	if clean == err.Error() {
		return err
	}
	if d, ok := errors.AsType[*call.Denial](err); ok {
		denial := *d
		denial.Message = g.scrubString(d.Message)
		return &denial
	}
	return errors.New(clean)
}

func (g *guard) failure(f call.Failure) *call.Failure {
	f.Message, f.Trailers = g.scrubString(f.Message), g.scrubHeaders(f.Trailers)
	f.Details = slices.Clone(f.Details)
	for i, detail := range f.Details {
		f.Details[i] = &anypb.Any{TypeUrl: g.scrubString(detail.GetTypeUrl()), Value: g.scrubBinary(detail.GetValue())}
	}
	return &f
}
