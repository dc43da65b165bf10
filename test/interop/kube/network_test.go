//go:build interop

package kube_test

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/testbed"
)

type selector struct {
	MatchLabels map[string]string `yaml:"matchLabels"`
}

func (s selector) selects(labels map[string]string) bool {
	for name, value := range s.MatchLabels {
		if labels[name] != value {
			return false
		}
	}
	return true
}

type rule struct {
	Ports []struct{ Port int }
	To    []struct {
		PodSelector selector `yaml:"podSelector"`
	}
}

func (r rule) hasPeerPort() bool {
	return len(r.Ports) == 0 || slices.Contains(r.Ports, struct{ Port int }{7443})
}

// workload is the labels of a rendering's pods, and the rules of the NetworkPolicies that select them.
type workload struct {
	labels          map[string]string
	ingress, egress []rule
}

type manifest struct {
	Kind string
	Spec struct {
		Template struct {
			Metadata struct{ Labels map[string]string }
		}
		PodSelector     selector `yaml:"podSelector"`
		Ingress, Egress []rule
	}
}

func workloadIn(t *testing.T, rendered string) (w workload) {
	var all []manifest
	for documents := yaml.NewDecoder(strings.NewReader(rendered)); ; {
		var m manifest
		err := documents.Decode(&m)
		if errors.Is(err, io.EOF) {
			break
		}
		testbed.Must(t, err)
		if all = append(all, m); m.Kind == "StatefulSet" {
			w.labels = m.Spec.Template.Metadata.Labels
		}
	}
	for _, m := range all {
		if m.Kind == "NetworkPolicy" && m.Spec.PodSelector.selects(w.labels) {
			w.ingress, w.egress = append(w.ingress, m.Spec.Ingress...), append(w.egress, m.Spec.Egress...)
		}
	}
	return w
}

func (w workload) mayDial(other workload) bool {
	for _, r := range w.egress {
		for _, peer := range r.To {
			if r.hasPeerPort() && peer.PodSelector.selects(other.labels) {
				return true
			}
		}
	}
	return false
}

// In an agent's pod no sidecar holds port 7443, so two agents could use it to talk around both gates.
func TestThePeerPortIsOpenOnlyWhereASidecarHoldsIt(t *testing.T) {
	c := &cluster{t: t, dir: t.TempDir()}
	testbed.Must(t, os.CopyFS(c.dir, os.DirFS(deploy+"kustomize")))
	example := c.path("example/shop.yaml")
	write(t, example, strings.Replace(read(t, example), `, postern/serves: "true"`, "", 1))
	both := func(values, kustomization string) []workload {
		return []workload{workloadIn(t, c.run("", "helm", chart("template", "x", values)...)), workloadIn(t, c.run("", "kustomize", "build", kustomization))}
	}
	agents, services := both("agent", c.path("example")), both("service", deploy+"kustomize/example")
	for i, target := range slices.Concat(agents, services) {
		serves := i >= len(agents)
		if open := slices.ContainsFunc(target.ingress, rule.hasPeerPort); open != serves {
			t.Errorf("%v: the port is open: %t", target.labels, open)
		}
		for _, agent := range agents {
			if may := agent.mayDial(target); may != serves {
				t.Errorf("%v may dial %v: %t", agent.labels, target.labels, may)
			}
		}
	}
}
