package rig

import (
	"errors"
	"path/filepath"
	"strings"
)

// OPA returns the path of the program in bench/opa.
func (p Paths) OPA() string { return filepath.Join(p.Tools, "opa-authz") }

// Envoy starts a pair with mTLS, whose serving side asks OPA about each call.
func Envoy(r *Rig) (Contestant, error) {
	c := r.contestant(EnvoyName, "envoy-agent")
	c.Inbound, c.denials = r.Address("envoy-service"), deniesArguments
	_, noClerk := r.Identity("clerk")
	_, noShop := r.Identity("shop")
	service, noService := r.envoy("envoy-service")
	agent, noAgent := r.envoy("envoy-agent")
	if err := errors.Join(noClerk, noShop, noService, noAgent); err != nil {
		return c, err
	}
	opa := process{name: "opa", socket: "opa.sock", command: []string{r.paths.OPA(), "serve", "opa.sock"}}
	var err error
	c.PIDs, err = r.startAll(opa, service, agent)
	return c, err
}

// envoy writes one's configuration. It gets one worker, as a connection is only ever served by one.
func (r *Rig) envoy(name string) (process, error) {
	program, file := filepath.Join(r.paths.Tools, "envoy", "bin", "envoy"), name+".yaml"
	p := process{name: name, command: []string{program, "-c", file, "--concurrency", "1", "--disable-hot-restart", "--log-level", "warn"}}
	return p, r.write(file, strings.ReplaceAll(r.expanded(file), "port_value: 127.0.0.1:", "port_value: "))
}
