// Package upstream joins one service's tool servers into a single set of tools.
package upstream

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

const (
	// listEvery bounds how long a changed definition goes unnoticed, for
	// servers that send no notice. One that is down is tried more often.
	listEvery, retryEvery = 2 * time.Second, 100 * time.Millisecond
	// listTimeout leaves time for a child process to start.
	listTimeout = 60 * time.Second
	// missWait is how long a call to an unknown tool waits for fresh lists.
	missWait = time.Second
)

// Set is a call.Handler over several tool servers. It keeps each server's last
// good list while that server is down.
type Set struct {
	log     *zap.Logger
	servers []*server
	current atomic.Pointer[listing]
	mu      sync.Mutex // guards each server's tools, err and listed
}

type server struct {
	name, prefix string
	handler      call.Handler
	stale        chan struct{}
	tools        []*call.Tool
	err          error
	// listed is closed when the listing after the one under way has ended.
	listed chan struct{}
}

type listing struct {
	version string
	tools   []*call.Tool
	routes  map[string]route
	problem error
}

// route is where a tool lives, and what it is called there.
type route struct {
	handler call.Handler
	name    string
}

// NewSet returns an empty set.
func NewSet(log *zap.Logger) *Set {
	s := &Set{log: log}
	s.current.Store(&listing{})
	return s
}

// Add adds a server, called name in errors, whose tools get prefix before their
// names. It must come before Run.
func (s *Set) Add(name, prefix string, handler call.Handler) {
	s.servers = append(s.servers, &server{
		name: name, prefix: prefix, handler: handler, stale: make(chan struct{}, 1),
		err: errors.New("it has not listed its tools yet"), listed: make(chan struct{}),
	})
}

// Run keeps the lists current until ctx ends.
func (s *Set) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, srv := range s.servers {
		wg.Go(func() { s.follow(ctx, srv) })
	}
	wg.Wait()
}

// Changed has every server listed again soon. It is for a server's change notice.
func (s *Set) Changed() {
	for _, srv := range s.servers {
		select {
		case srv.stale <- struct{}{}:
		default:
		}
	}
}

// Refresh has every server listed again, and waits a short while for that.
func (s *Set) Refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, missWait)
	defer cancel()
	s.mu.Lock()
	var pending []chan struct{}
	for _, srv := range s.servers {
		pending = append(pending, srv.listed)
	}
	s.mu.Unlock()
	s.Changed()
	for _, listed := range pending {
		select {
		case <-listed:
		case <-ctx.Done():
		}
	}
}

func (s *Set) follow(ctx context.Context, srv *server) {
	for ctx.Err() == nil {
		wait := listEvery
		if s.list(ctx, srv) != nil {
			wait = 0
		}
		// However many calls miss, a server is listed no more often than this.
		pause(ctx, retryEvery, nil)
		pause(ctx, wait, srv.stale)
	}
}

func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
}

func (s *Set) list(ctx context.Context, srv *server) error {
	s.mu.Lock()
	listed := srv.listed
	srv.listed = make(chan struct{})
	s.mu.Unlock()
	defer close(listed)

	limited, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	tools, err := srv.handler.List(limited, &call.Call{})
	if err == nil {
		err = checkTools(tools)
	}
	if ctx.Err() == nil {
		s.update(srv, tools, err)
	}
	return err
}

func (s *Set) update(srv *server, tools []*call.Tool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && fmt.Sprint(err) != fmt.Sprint(srv.err) {
		s.log.Warn("a tool server did not list its tools", zap.String("server", srv.name), zap.Error(err))
	}
	srv.err = err
	if err == nil && !slices.EqualFunc(tools, srv.tools, sameTool) {
		srv.tools = tools
		s.current.Store(merge(s.servers))
		s.log.Info("tools listed", zap.String("server", srv.name), zap.Int("tools", len(tools)))
	}
}

func sameTool(a, b *call.Tool) bool {
	return reflect.DeepEqual(a.Definition, b.Definition) && (a.Method == nil) == (b.Method == nil) &&
		(a.Method == nil || bytes.Equal(a.Method.Descriptors, b.Method.Descriptors))
}

// merge leaves out a name that two tools share: either might be the one that was granted.
func merge(servers []*server) *listing {
	uses := map[string]int{}
	for _, srv := range servers {
		for _, t := range srv.tools {
			uses[mcpwire.WithPrefix(srv.prefix, t.Name)]++
		}
	}
	l := &listing{version: rand.Text(), routes: map[string]route{}}
	for _, srv := range servers {
		for _, t := range srv.tools {
			named := *t
			named.Name = mcpwire.WithPrefix(srv.prefix, t.Name)
			if uses[named.Name] > 1 {
				l.problem = fmt.Errorf("two tools are named %q, so neither is served; give one upstream a prefix", named.Name)
				continue
			}
			l.tools, l.routes[named.Name] = append(l.tools, &named), route{srv.handler, t.Name}
		}
	}
	return l
}

// Tools returns the tools as last listed, and a version that changes with them.
func (s *Set) Tools() (tools []*call.Tool, version string) {
	l := s.current.Load()
	return l.tools, l.version
}

// Problem says which servers are not listing their tools, if any.
func (s *Set) Problem() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	problems := []error{s.current.Load().problem}
	for _, srv := range s.servers {
		if srv.err != nil {
			problems = append(problems, fmt.Errorf("tool server %s: %w", srv.name, srv.err))
		}
	}
	return errors.Join(problems...)
}

// List returns the tools as last listed.
func (s *Set) List(context.Context, *call.Call) ([]*call.Tool, error) {
	return s.current.Load().tools, nil
}

// Call passes c to the server that has its tool.
func (s *Set) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	to, found := s.current.Load().routes[c.Tool]
	if !found {
		return nil, call.Unsentf("the service no longer has this tool")
	}
	if to.name != c.Tool {
		bare := *c
		bare.Tool = to.name
		c = &bare
	}
	result, err := to.handler.Call(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := checkResult(result); err != nil {
		return nil, err
	}
	return result, nil
}
