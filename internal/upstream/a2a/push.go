package a2a

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/postern/postern/internal/a2awire"
)

// pushRequest has the parameters of all four methods on push configurations.
// The schema of each tool allows only its own.
type pushRequest struct {
	a2awire.PushConfig
	PageSize  int32  `json:"pageSize,omitzero"`
	PageToken string `json:"pageToken,omitempty"`
}

type pushList struct {
	Configs       []a2awire.PushConfig `json:"configs"`
	NextPageToken string               `json:"nextPageToken,omitempty"`
}

func (v *visit) push(ctx context.Context, method string) (result any, err error) {
	var r pushRequest
	if err := a2awire.ParseParams(v.call.Args, &r); err != nil {
		return nil, invalid(err)
	}
	own, err := v.own(ctx, r.TaskID)
	if err == nil && method == a2awire.CreatePush {
		err = v.checkPush(r.URL, own.skill)
	}
	if err != nil {
		return nil, err
	}
	switch result = (&a2awire.PushConfig{}); method {
	case a2awire.ListPush:
		result = &pushList{}
	case a2awire.DeletePush:
		result = &struct{}{}
	}
	return result, v.ask(ctx, method, r, into(result))
}

// checkPush vets a URL to which the agent would post a task's events, past the sidecar.
func (v *visit) checkPush(address, skill string) error {
	switch {
	case !slices.ContainsFunc(v.settings.PushURLs, func(prefix string) bool { return under(prefix, address) }):
		return a2awire.Unsentf(a2a.ErrPushNotificationNotSupported, "the service's push_urls do not allow this push URL; poll the task or subscribe to it")
	case !v.sees(skill):
		return lostSkill()
	case v.rules(skill).any():
		return a2awire.Unsentf(a2a.ErrPushNotificationNotSupported, "pushed events would avoid this skill's result rules; poll the task or subscribe to it")
	}
	return nil
}

// under reports whether address is at or below prefix, by whole segments. It is
// false for a spelling that the agent's HTTP client or the receiver may read otherwise.
func under(prefix, address string) bool {
	allowed, err1 := url.Parse(prefix)
	u, err2 := url.Parse(address)
	if err1 != nil || err2 != nil || u.User != nil || u.RawPath != "" || strings.ContainsAny(address, "\\ #") || strings.ContainsAny(u.Path, "\\%;") {
		return false
	}
	dir := strings.TrimSuffix(u.Path, "/")
	return u.Scheme == allowed.Scheme && strings.EqualFold(u.Host, allowed.Host) && (dir == "" || path.Clean(dir) == dir) &&
		strings.HasPrefix(dir+"/", strings.TrimSuffix(allowed.Path, "/")+"/") && (allowed.RawQuery == "" || u.RawQuery == allowed.RawQuery)
}
