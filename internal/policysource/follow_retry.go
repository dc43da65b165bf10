package policysource

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/kube"
)

func refused(err error) bool {
	return kube.Code(err) == http.StatusUnauthorized || kube.Code(err) == http.StatusForbidden
}

// broken reports a fault of the connection or of the server behind it, such as a lost etcd.
func broken(err error) bool {
	return err != nil && (kube.Code(err) == 0 || kube.Code(err) >= http.StatusInternalServerError)
}

func (f *Follower) explain(err error) error {
	if err == nil {
		return nil
	}
	if refused(err) {
		return fmt.Errorf("ConfigMap %s: %w; give the pod's service account a valid token, and list and watch on that ConfigMap", f.remote.Ref, err)
	}
	return fmt.Errorf("ConfigMap %s: %w; check that the API server is healthy, and that the pod's NetworkPolicy lets it through", f.remote.Ref, err)
}

// reconnect leaves a connection that may be hung. The next may reach another API server.
func (f *Follower) reconnect() {
	f.client.Close()
	if client, err := f.remote.Connect(); err == nil { // if not, the old settings are the best that there are
		f.client = client
	}
}

// rest reports err and waits, longer each time, so that a fleet does not come back all at once.
func (f *Follower) rest(ctx context.Context, err error) bool {
	f.report(err)
	f.pause = min(max(2*f.pause, firstPause), f.remote.longestPause())
	wait := jittered(f.pause)
	if refusal, ok := errors.AsType[*kube.StatusError](err); ok {
		wait += min(refusal.RetryAfter, f.remote.confirmEvery())
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return true
	}
}

// jittered is from three to five quarters of d.
func jittered(d time.Duration) time.Duration { return d*3/4 + rand.N(d/2) }

func (f *Follower) report(err error) {
	err = f.explain(err)
	switch last := f.trouble.Swap(&err); {
	case err != nil && (last == nil || *last == nil || (*last).Error() != err.Error()):
		f.remote.Log.Warn("the policy cannot be followed; trying again", zap.Error(err))
	case err == nil && last != nil && *last != nil:
		f.remote.Log.Info("the policy is being followed again")
	}
}
