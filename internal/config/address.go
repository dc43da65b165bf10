package config

import (
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/yamlfile"
)

const unixScheme = "unix:"

// Network splits an address from a Config into the arguments of net.Listen or net.Dial.
func Network(address string) (network, target string) {
	if path, ok := strings.CutPrefix(address, unixScheme); ok {
		return "unix", path
	}
	return "tcp", address
}

// unixSocket reports whether address names a Unix socket, and if so rewrites it as unix:/absolute/path.
func (c *checker) unixSocket(address *string, n yamlfile.Node) bool {
	path, ok := strings.CutPrefix(*address, unixScheme)
	if ok {
		path = strings.TrimPrefix(path, "//")
		c.path(&path, n)
		*address = unixScheme + path
	}
	return ok
}

// address reports whether a Unix socket or a host:port is given.
func (c *checker) address(address *string, n yamlfile.Node) bool {
	if !n.IsSet() {
		return false
	}
	if _, _, ok := splitHostPort(*address); c.unixSocket(address, n) || ok {
		return true
	}
	c.fail(n, "this is not an address; write HOST:PORT with no scheme, such as 127.0.0.1:7400, or unix:PATH")
	return false
}

func (c *checker) listener(address *string, n yamlfile.Node) bool {
	if !c.address(address, n) {
		return false
	}
	if other, taken := c.bound[*address]; taken && !strings.HasSuffix(*address, ":0") {
		c.fail(n, "%s is also used on line %d; give each its own address", *address, other.Line)
	}
	c.bound[*address] = n.Pos()
	return true
}

func (c *checker) localListener(address *string, n yamlfile.Node) {
	if !c.listener(address, n) || strings.HasPrefix(*address, unixScheme) {
		return
	}
	if host, port, _ := splitHostPort(*address); !isLoopback(host) {
		c.fail(n, "whoever reaches %s would act as this agent; use 127.0.0.1:%s, or unix:PATH", *address, port)
	}
}

// resolve returns the table with lower-case keys, and with the key's port on each bare host.
func (c *checker) resolve(table map[string]yamlfile.List[string], n yamlfile.Node) map[string]yamlfile.List[string] {
	resolved := make(map[string]yamlfile.List[string], len(table))
	for origin, addresses := range table {
		entry := n.Get(origin)
		host, port, ok := splitHostPort(origin)
		key := net.JoinHostPort(strings.ToLower(host), port)
		switch {
		case !ok || host == "":
			c.fail(entry, "this is not an origin's host and port; write one such as refund.example:443")
		case resolved[key] != nil:
			c.fail(entry, "%s is given twice; give it one list of addresses", key)
		case len(addresses) == 0:
			c.fail(entry, "there is no address; write one such as 127.0.0.1:7443, or remove it")
		default:
			for i := range addresses {
				c.dialled(&addresses[i], port, entry.Index(i))
			}
			resolved[key] = addresses
		}
	}
	return resolved
}

func (c *checker) dialled(address *string, defaultPort string, n yamlfile.Node) {
	if _, _, err := net.SplitHostPort(*address); err != nil {
		*address = net.JoinHostPort(strings.Trim(*address, "[]"), defaultPort)
	}
	if host, port, ok := splitHostPort(*address); !ok || host == "" || port == "0" {
		c.fail(n, "this is not an address to dial; write HOST:PORT, such as 127.0.0.1:7443")
	}
}

// url returns the parsed URL, or nil. Its messages do not quote the text, which may hold a secret.
func (c *checker) url(text string, n yamlfile.Node) *url.URL {
	parsed, err := url.Parse(text)
	switch {
	case !n.IsSet():
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		c.fail(n, "this is not an http or https URL; write one such as https://host:8443/path")
	case parsed.User != nil:
		c.fail(n, "the URL has a user or a password in it; remove them, and give an upstream's credentials under headers")
	default:
		return parsed
	}
	return nil
}

// privateURL checks a URL to which secrets or the arguments of calls are sent.
func (c *checker) privateURL(text string, n yamlfile.Node) {
	if parsed := c.url(text, n); parsed != nil && parsed.Scheme != "https" && !isLoopback(parsed.Hostname()) {
		c.fail(n, "what is sent to %s could be read on the way; use https, or a loopback address", parsed.Host)
	}
}

// splitHostPort also checks both parts, and returns the port without leading zeros. The host may be empty.
func splitHostPort(address string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	_, ipErr := netip.ParseAddr(host)
	return host, strconv.FormatUint(number, 10), err == nil && portErr == nil && (ipErr == nil || onlyLettersAnd("0123456789.-_", host))
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
