// Package console is the web page where people judge calls and see what their
// agents did. It is a client of an agent port, and has no authority of its own:
// each service decides what the console's identity, or the user whom it relays, may see and do.
package console

import (
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc"

	pb "github.com/postern/postern/proto/postern/v1"
)

const maxForm = 64 << 10

//go:embed assets templates
var files embed.FS

// Options says what a console shows.
type Options struct {
	// Conn leads to an agent port.
	Conn grpc.ClientConnInterface
	// URL is the only scheme and host at which the console answers.
	URL *url.URL
	// AgentLogs are audit directories of agents' sidecars, which no API serves.
	AgentLogs []string
}

// Console is an http.Handler. Its event streams end with the context that it was made with.
type Console struct {
	http.Handler
	options   Options
	ctx       context.Context
	approvals pb.ApprovalServiceClient
	audit     pb.AuditServiceClient
	contracts pb.ContractServiceClient
	status    pb.StatusServiceClient
	templates *template.Template
	sessions  *sessions
	mux       *http.ServeMux
	// team is set if people sign in as themselves.
	team bool
}

// newConsole serves the pages under base, which begins and ends with a slash.
func newConsole(ctx context.Context, options Options, base string) *Console {
	c := &Console{
		options: options, ctx: ctx, mux: http.NewServeMux(), sessions: newSessions(ctx, base, options.URL.Scheme == "https"),
		approvals: pb.NewApprovalServiceClient(options.Conn), audit: pb.NewAuditServiceClient(options.Conn),
		contracts: pb.NewContractServiceClient(options.Conn), status: pb.NewStatusServiceClient(options.Conn),
		templates: template.Must(template.New("").Funcs(functions()).ParseFS(files, "templates/*.html")),
	}
	for pattern, serve := range c.routes() {
		method, path, _ := strings.Cut(pattern, " ")
		c.mux.Handle(method+" "+base+path, c.signedIn(serve))
	}
	c.mux.HandleFunc("GET /assets/{name}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
	})
	c.mux.HandleFunc("/", c.askToSignIn)
	c.Handler = c.guard(http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(c.mux, maxForm)))
	return c
}

// All pages are side by side, so their links are relative and name no base.
func (c *Console) routes() map[string]func(*visit) error {
	return map[string]func(*visit) error{
		"GET {$}":          func(v *visit) error { return v.redirect("inbox", nil) },
		"GET {missing}":    func(*visit) error { return mistake(http.StatusNotFound, "There is no such page.") },
		"GET inbox":        c.inbox,
		"GET queue":        c.queue,
		"GET events":       c.events,
		"POST judge":       c.judge,
		"GET remembered":   c.remembered,
		"POST withdraw":    c.withdraw,
		"GET activity":     c.activity,
		"GET activity.csv": c.export,
		"GET call":         c.call,
		"GET access":       c.access,
		"GET contracts":    c.listContracts,
		"POST revoke":      c.revoke,
		"POST sign-out":    c.signOut,
	}
}

var safetyHeaders = [...][2]string{
	{"Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"},
	{"Cache-Control", "no-store"},
	{"Cross-Origin-Opener-Policy", "same-origin"},
	{"Cross-Origin-Resource-Policy", "same-origin"},
	{"Referrer-Policy", "same-origin"},
	{"X-Content-Type-Options", "nosniff"},
}

// guard refuses any other host's name, which a page could have rebound to this address.
func (c *Console) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, header := range safetyHeaders {
			w.Header().Set(header[0], header[1])
		}
		if c.team {
			w.Header().Set("Strict-Transport-Security", "max-age=31536000")
		}
		if !strings.EqualFold(strings.TrimSuffix(r.Host, ":443"), strings.TrimSuffix(c.options.URL.Host, ":443")) {
			http.Error(w, fmt.Sprintf("This console answers only at %s. A proxy must pass that Host header on.", c.options.URL), http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}
