// Package fanout asks many services at once for an API on the agent port, and
// merges their pages. A service that is down is reported and holds up no other.
package fanout

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

const (
	// ListPatience is how long one service may hold up a list of all.
	ListPatience = 3 * time.Second
	maxAtOnce    = 32
)

// Peers is the outbound gate.
type Peers interface {
	// Reach calls use with a connection to a sidecar that has proved to be the
	// service's. The context ends if it stops being trusted.
	Reach(ctx context.Context, service string, use func(context.Context, grpc.ClientConnInterface) error) error
}

// Chosen returns the one service that a request names, or else all.
func Chosen(service string, all []string) []string {
	if service != "" {
		return []string{service}
	}
	return all
}

// Ask makes a request of the service at index i, and returns its gRPC error.
type Ask func(ctx context.Context, i int, conn grpc.ClientConnInterface) error

// Each asks the services side by side, and gives each as long as patience. For
// each it returns nil, a *call.Denial or a *call.Failure.
func Each(ctx context.Context, peers Peers, services []string, patience time.Duration, ask Ask) []error {
	errs := make([]error, len(services))
	var asking errgroup.Group
	asking.SetLimit(maxAtOnce)
	for i, service := range services {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			errs[i] = peers.Reach(ctx, service, func(ctx context.Context, conn grpc.ClientConnInterface) error {
				return wire.ParseStatus(ask(ctx, i, conn))
			})
			return nil
		})
	}
	_ = asking.Wait() // the errors are in errs
	return errs
}

// Problems describes the errors that Each returned.
func Problems(services []string, errs []error) (problems []*pb.ServiceProblem) {
	for i, err := range errs {
		if err != nil {
			problems = append(problems, wire.Problem(services[i], err))
		}
	}
	return problems
}

// Request asks for a page of one service or of all.
type Request interface {
	GetService() string
	GetPageToken() string
}

// Listing says how to list one kind of item.
type Listing[T Item] struct {
	// Fetch asks one service for its page.
	Fetch func(context.Context, grpc.ClientConnInterface) (items []T, nextToken string, err error)
	// Belongs keeps one service from showing something in the name of another.
	Belongs func(item T, service string) bool
}

// All merges a page from each service, and reports those that give none.
func (l Listing[T]) All(ctx context.Context, peers Peers, all []string, m Request, size int) (Page[T], []*pb.ServiceProblem, error) {
	before, err := ParseToken(m.GetPageToken())
	if err != nil {
		return Page[T]{}, nil, wire.Status(err)
	}
	services := Chosen(m.GetService(), all)
	pages := make([]Page[T], len(services))
	errs := Each(ctx, peers, services, ListPatience, func(ctx context.Context, i int, conn grpc.ClientConnInterface) (err error) {
		pages[i], err = l.one(ctx, conn, services[i], before)
		return err
	})
	return merge(pages, size), Problems(services, errs), nil
}

func (l Listing[T]) one(ctx context.Context, conn grpc.ClientConnInterface, service string, before int64) (Page[T], error) {
	items, token, err := l.Fetch(ctx, conn)
	if err != nil {
		return Page[T]{}, err
	}
	p := Page[T]{Items: items}
	if token != "" {
		p.Next, err = ParseToken(token)
	}
	if err != nil || p.Next >= before || slices.ContainsFunc(items, func(item T) bool { return !l.Belongs(item, service) }) {
		return Page[T]{}, wire.Status(call.Failf(codes.Internal, "%s answered with a page that is not its own or does not advance", service))
	}
	return p, nil
}
