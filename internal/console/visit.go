package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// requestPatience is how long a request to one service may take.
const requestPatience = 15 * time.Second

// visit is one request of a browser.
type visit struct {
	*session
	console *Console
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
}

// get returns a field of the query or form.
func (v *visit) get(name string) string { return v.r.Form.Get(name) }

// briefly is the context for a request that the agent port does not limit itself.
func (v *visit) briefly() (context.Context, context.CancelFunc) {
	return context.WithTimeout(v.ctx, requestPatience)
}

// frame is what surrounds every page.
type frame struct {
	Title string
	// Tab is the part of the navigation that the page is in.
	Tab      string
	Problems problems
	Page     any

	Session *session
	query   url.Values
}

// Link returns a link to a page with the present query, less its page token, and these names set to these values.
func (f frame) Link(page string, changes ...string) string {
	query := maps.Clone(f.query)
	query.Del("page")
	for pair := range slices.Chunk(changes, 2) {
		query.Set(pair[0], pair[1])
	}
	return link(page, query)
}

// Get returns a field of the query.
func (f frame) Get(name string) string { return f.query.Get(name) }

func link(page string, query url.Values) string {
	maps.DeleteFunc(query, func(_ string, values []string) bool { return len(values) == 0 || values[0] == "" })
	return strings.TrimSuffix(page+"?"+query.Encode(), "?")
}

func (v *visit) show(name string, f frame) error { return v.render(http.StatusOK, name, f) }

// render sends all of a page or none.
func (v *visit) render(code int, name string, f frame) error {
	f.Session, f.query = v.session, v.r.URL.Query()
	var page bytes.Buffer
	if err := v.console.templates.ExecuteTemplate(&page, name, f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(code)
	_, _ = page.WriteTo(v.w) // the browser may have left
	return nil
}

func (v *visit) redirect(page string, query url.Values) error {
	http.Redirect(v.w, v.r, link(page, query), http.StatusSeeOther)
	return nil
}

// trouble is why a page or a form failed, in words for its user.
type trouble struct {
	code            int
	Reason, Message string
}

func (t *trouble) Error() string { return t.Message }

func mistake(code int, format string, args ...any) error {
	return &trouble{code: code, Message: fmt.Sprintf(format, args...)}
}

var refusalCodes = map[policy.Reason]int{
	call.ApprovalNotFound: http.StatusNotFound, call.ApprovalChanged: http.StatusConflict, call.ApprovalClosed: http.StatusConflict,
	call.StoreUnavailable: http.StatusServiceUnavailable, policy.InvalidArguments: http.StatusBadRequest,
}

// explain turns a sidecar's status into a trouble.
func explain(err error) *trouble {
	if t, ours := errors.AsType[*trouble](err); ours {
		return t
	}
	err = wire.ParseStatus(err)
	refusal, refused := errors.AsType[*call.Denial](err)
	if !refused {
		return &trouble{code: http.StatusBadGateway, Message: "No answer came: " + call.AsFailure(err).Message}
	}
	code, special := refusalCodes[refusal.Reason]
	if !special {
		code = http.StatusForbidden
	}
	return &trouble{code, string(refusal.Reason), refusal.Message}
}

// fail shows err, unless it is nil.
func (v *visit) fail(err error) {
	if err == nil {
		return
	}
	t := explain(err)
	if err := v.render(t.code, "trouble", frame{Title: http.StatusText(t.code), Page: t}); err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
	}
}

// problems are the services that a page lacks.
type problems []*pb.ServiceProblem

// add keeps one problem for each service.
func (p *problems) add(more []*pb.ServiceProblem) {
	for _, problem := range more {
		if !slices.ContainsFunc(*p, func(known *pb.ServiceProblem) bool { return known.GetService() == problem.GetService() }) {
			*p = append(*p, problem)
		}
	}
}

// cause is a problem's message, less the words that only say again that its service is down.
func cause(p *pb.ServiceProblem) string {
	return strings.TrimPrefix(strings.TrimPrefix(p.GetMessage(), "cannot reach service "+p.GetService()), ": ")
}

func closedToReader(p *pb.ServiceProblem) bool { return p.GetReason() == string(call.NotPermitted) }

// Faults are the services that are down, distrusted, or refuse the reader altogether.
func (p problems) Faults() problems { return slices.DeleteFunc(slices.Clone(p), closedToReader) }

// Closed names the services of which the reader is no auditor.
func (p problems) Closed() (services []string) {
	for _, problem := range p {
		if closedToReader(problem) {
			services = append(services, problem.GetService())
		}
	}
	return services
}

// listing is a page of any list API.
type listing interface {
	GetNextPageToken() string
	GetProblems() []*pb.ServiceProblem
}

// fillPatience is how long a page goes on asking for more, when the API's pages come short.
const fillPatience = 2 * time.Second

// turnPages calls fetch with each page's token until it has enough, the list ends or patience
// runs out. It returns the token to go on from.
func turnPages(token string, missing *problems, fetch func(token string) (page listing, enough bool, err error)) (string, error) {
	for began := time.Now(); ; {
		page, enough, err := fetch(token)
		if err != nil {
			return "", err
		}
		missing.add(page.GetProblems())
		if token = page.GetNextPageToken(); token == "" || enough || time.Since(began) > fillPatience {
			return token, nil
		}
	}
}
