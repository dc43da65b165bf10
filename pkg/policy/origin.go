package policy

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// Origin is where a service may be dialled, in the form in which origins compare.
type Origin struct {
	// Address is host:port in lower case, always with the port.
	Address string
}

// String returns the origin as a URL, without the default port.
func (o Origin) String() string { return "https://" + strings.TrimSuffix(o.Address, ":443") }

// OriginOf returns the origin of an https URL that has no user info.
func OriginOf(endpoint string) (Origin, error) {
	u, err := url.Parse(endpoint)
	switch {
	case err != nil:
		return Origin{}, errors.New("it is not a URL")
	case u.Scheme != "https":
		return Origin{}, errors.New("it does not start with https://")
	case u.User != nil:
		return Origin{}, errors.New("it has user info")
	case u.Hostname() == "" || !isASCII(u.Host) || strings.Contains(u.Host, "*"):
		return Origin{}, errors.New("its host is not an ASCII name or an IP address")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	if err != nil || port == 0 {
		return Origin{}, errors.New("its port is not between 1 and 65535")
	}
	return Origin{net.JoinHostPort(strings.ToLower(u.Hostname()), strconv.FormatUint(port, 10))}, nil
}

func (c *compiler) origin(text word) Origin {
	origin, err := OriginOf(text.Value)
	if err == nil && strings.ContainsAny(strings.TrimSuffix(text.Value[len("https://"):], "/"), "/?#") {
		err = errors.New("it has a path or query, which would not be enforced")
	}
	if err != nil {
		c.fail(text.Pos, "%q is not an origin: %w; write https://host or https://host:port", text.Value, err)
	}
	return origin
}
