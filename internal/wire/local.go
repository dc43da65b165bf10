package wire

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// LocalRequirement says why a request that fails LocalRequest is refused.
const LocalRequirement = "the Host must be a loopback name, and an Origin must be the same"

// LocalRequest reports whether no web page can have sent req, under its own name or a rebound one.
func LocalRequest(req *http.Request) bool {
	if origin := req.Header["Origin"]; origin != nil && !slices.Equal(origin, []string{"http://" + req.Host}) {
		return false
	}
	if _, unix := req.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); unix {
		return true
	}
	host := (&url.URL{Host: req.Host}).Hostname()
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}
