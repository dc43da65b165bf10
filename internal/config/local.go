package config

// IsLocal reports whether an address is on loopback or names a Unix socket.
func IsLocal(address string) bool {
	network, _ := Network(address)
	host, _, ok := splitHostPort(address)
	return network == "unix" || ok && isLoopback(host)
}
