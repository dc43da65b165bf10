package rig

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// HAProxy starts a pair with mTLS, HTTP/2 and access logs, which checks no call.
func HAProxy(r *Rig) (Contestant, error) {
	program, err := exec.LookPath("haproxy")
	if err != nil {
		program = "/usr/sbin/haproxy"
	}
	if err := errors.Join(r.joinPEM("clerk"), r.joinPEM("shop")); err != nil {
		return Contestant{}, err
	}
	c := r.contestant(HAProxyName, "haproxy-agent")
	c.Inbound = r.Address("haproxy-service")
	for _, name := range []string{"haproxy-service", "haproxy-agent"} {
		if err := r.write(name+".cfg", r.expanded(name+".cfg")); err != nil {
			return c, err
		}
		pid, err := r.start(process{name: name, command: []string{program, "-db", "-f", name + ".cfg"}})
		if err != nil {
			return c, err
		}
		c.PIDs = append(c.PIDs, pid)
	}
	return c, nil
}

// joinPEM writes a workload's certificate and key to one file, as HAProxy wants them.
func (r *Rig) joinPEM(name string) error {
	dir, err := r.Identity(name)
	if err != nil {
		return err
	}
	cert, certErr := os.ReadFile(filepath.Join(dir, "svid.pem"))
	key, keyErr := os.ReadFile(filepath.Join(dir, "svid_key.pem"))
	return errors.Join(certErr, keyErr, r.write(name+".pem", string(cert)+string(key)))
}
