package console

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	pb "github.com/postern/postern/proto/postern/v1"
)

// streamLife is short of what proxies allow a silent response. Browsers connect again by themselves.
const streamLife = 50 * time.Second

// events tells a page, as server-sent events, that the inbox has changed. The data is the ID, state
// and count of verdicts of the approval that did, or "-" if any may have. It ends with the session.
func (c *Console) events(v *visit) error {
	ctx, cancel := context.WithTimeout(v.ctx, streamLife)
	defer cancel()
	defer context.AfterFunc(v.session.ctx, cancel)()
	watch, err := c.approvals.WatchApprovals(ctx, &pb.WatchApprovalsRequest{UserToken: v.token})
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no")
	fmt.Fprint(v.w, "retry: 250\n\n")
	for response := http.NewResponseController(v.w); response.Flush() == nil; {
		event, err := watch.Recv()
		if err != nil {
			break
		}
		fmt.Fprintf(v.w, "data: %s\n\n", version(event.GetApproval()))
	}
	return nil
}

// version changes when an approval's page does.
func version(a *pb.Approval) string {
	if a == nil {
		return "-"
	}
	return fmt.Sprintf("%s %d.%d", url.QueryEscape(a.GetId()), a.GetState(), len(a.GetVerdicts()))
}
