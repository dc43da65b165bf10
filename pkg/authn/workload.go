package authn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
	"github.com/spiffe/go-spiffe/v2/workloadapi"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/postern/postern/internal/wait"
)

// retryInterval spaces attempts to reach the agent. It does not grow: the agent
// is local, and every second without it is taken from the SVID's life.
const retryInterval = 400 * time.Millisecond

// OpenWorkloadAPI follows the SVID and bundles that a SPIFFE agent serves at
// socket: a unix:// or tcp:// address, an absolute path, or "" for
// $SPIFFE_ENDPOINT_SOCKET. Where the agent offers several SVIDs, wantID picks
// one; if it is "", the first is taken and then kept to.
//
// It waits for the first SVID until ctx ends; ctx has no effect after that.
// While the agent is away the last SVID serves until it expires. The logger may
// be nil.
func OpenWorkloadAPI(ctx context.Context, socket, wantID string, log *zap.Logger) (*Source, error) {
	if _, err := spiffeid.FromString(wantID); wantID != "" && err != nil {
		return nil, fmt.Errorf("%q is not a SPIFFE ID: %w", wantID, err)
	}
	address, err := agentAddress(socket)
	if err != nil {
		return nil, err
	}
	client, err := dialAgent(address)
	if err != nil {
		return nil, fmt.Errorf("SPIFFE Workload API at %s: %w", address, err)
	}
	s := newSource(log)
	s.jwts = &jwtCache{client: client}
	ready := make(chan struct{})
	w := &agentWatcher{source: s, client: client, address: address, wantID: wantID, ready: sync.OnceFunc(func() { close(ready) })}
	s.stop = inBackground(w.run)
	select {
	case <-ready:
		return s, nil
	case <-ctx.Done():
		err := cmp.Or(s.Problem(), fmt.Errorf("no answer from %s; check that the SPIFFE agent runs", address))
		s.Close()
		return nil, fmt.Errorf("no SVID arrived (%w): %w", ctx.Err(), err)
	}
}

func agentAddress(socket string) (string, error) {
	if socket == "" {
		socket, _ = workloadapi.GetDefaultAddress()
	}
	switch {
	case socket == "":
		return "", errors.New("no identity is configured; name a directory of certificates or a Workload API socket, or set " + workloadapi.SocketEnv)
	case filepath.IsAbs(socket):
		return "unix://" + socket, nil
	}
	return socket, nil
}

func dialAgent(address string) (*workloadapi.Client, error) {
	reconnect := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: retryInterval, Multiplier: 1, Jitter: 0.2, MaxDelay: retryInterval},
		MinConnectTimeout: 5 * time.Second,
	})
	return workloadapi.New(context.Background(), workloadapi.WithAddr(address),
		workloadapi.WithBackoffStrategy(steadyBackoff{}), workloadapi.WithDialOptions(reconnect, grpc.WithNoProxy()))
}

type steadyBackoff struct{}

func (b steadyBackoff) NewBackoff() workloadapi.Backoff { return b }
func (steadyBackoff) Next() time.Duration               { return retryInterval }
func (steadyBackoff) Reset()                            {}

// agentWatcher feeds a Source from the Workload API.
type agentWatcher struct {
	source  *Source
	client  *workloadapi.Client
	address string
	wantID  string
	ready   func()
	watch   context.Context
	restart context.CancelFunc
}

// run watches again whenever a watch ends, as go-spiffe's does for good on
// some status codes.
func (w *agentWatcher) run(ctx context.Context) {
	defer w.client.Close()
	for again := true; again; again = wait.For(ctx, retryInterval) {
		w.watch, w.restart = context.WithCancel(ctx)
		_ = w.client.WatchX509Context(w.watch, w) // already given to OnX509ContextWatchError
		w.restart()
	}
}

func (w *agentWatcher) OnX509ContextUpdate(update *workloadapi.X509Context) {
	w.source.setBundles(update.Bundles)
	svid, err := w.pick(update.SVIDs)
	if err == nil {
		err = w.source.setSVID(svid)
	}
	if err != nil {
		w.source.report(fmt.Errorf("SPIFFE Workload API at %s: %w", w.address, err))
		w.restart() // the agent sends nothing when an SVID merely becomes valid
		return
	}
	w.wantID = svid.ID.String()
	w.source.report(nil)
	w.ready()
}

func (w *agentWatcher) OnX509ContextWatchError(err error) {
	if w.watch.Err() == nil {
		w.source.report(fmt.Errorf("SPIFFE Workload API at %s: %w; check that the agent runs and has an entry for this workload", w.address, err))
	}
}

func (w *agentWatcher) pick(svids []*x509svid.SVID) (*x509svid.SVID, error) {
	var offered []string
	for _, svid := range svids {
		if w.wantID == "" || svid.ID.String() == w.wantID {
			return svid, nil
		}
		offered = append(offered, svid.ID.String())
	}
	return nil, fmt.Errorf("the agent offers %s, but not %s; register that ID for this workload", strings.Join(offered, ", "), w.wantID)
}
