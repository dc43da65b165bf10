package config

import (
	"cmp"
	"time"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/yamlfile"
)

const defaultDenyAfter, minDenyAfter = yamlfile.Duration(10 * time.Minute), yamlfile.Duration(5 * time.Second)

// Policy says where the policy comes from: Path, or if that is empty, ConfigMap.
type Policy struct {
	// Path is a file or a directory.
	Path      string
	ConfigMap kube.Ref `yaml:"configmap,required"`
	// DenyAfter is how long calls go on under a policy that the API server has not confirmed.
	DenyAfter yamlfile.Duration `yaml:"deny_after"`
	// ServiceAccount is the directory with the token and ca.crt for the API server.
	ServiceAccount string `yaml:"service_account"`
}

// UnmarshalNode decodes a path or a mapping.
func (p *Policy) UnmarshalNode(n yamlfile.Node) error {
	if !n.IsMapping() {
		return n.Decode(&p.Path)
	}
	type fields Policy
	return n.Decode((*fields)(p))
}

func (c *checker) policy(p *Policy, n yamlfile.Node) {
	if !n.IsMapping() {
		c.path(&p.Path, n)
		return
	}
	if bound := n.Get("deny_after"); bound.IsSet() && p.DenyAfter < minDenyAfter {
		c.fail(bound, "one slow answer of the API server would deny every call; write %s or more", time.Duration(minDenyAfter))
	}
	c.path(&p.ServiceAccount, n.Get("service_account"))
	p.DenyAfter, p.ServiceAccount = cmp.Or(p.DenyAfter, defaultDenyAfter), cmp.Or(p.ServiceAccount, kube.ServiceAccountDir)
}
