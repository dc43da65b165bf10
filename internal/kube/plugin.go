package kube

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
)

// plugin is a kubeconfig's exec: a program that prints an ExecCredential. It gets no standard input.
type plugin struct {
	APIVersion  string `yaml:"apiVersion"`
	Command     string
	Args        []string
	Env         []struct{ Name, Value string }
	InstallHint string `yaml:"installHint"`
	ClusterInfo bool   `yaml:"provideClusterInfo"`
}

func (p *plugin) run(ctx context.Context, dir string, c cluster, ca []byte) (credentials, error) {
	cmd, err := p.command(ctx, dir, c, ca)
	if err != nil {
		return credentials{}, err
	}
	output, err := cmd.Output()
	if err != nil {
		return credentials{}, fmt.Errorf("the credential plugin %s failed: %w%s", p.Command, err, strings.TrimRight("\n"+p.InstallHint, "\n"))
	}
	var answer struct {
		Status struct {
			Token string `json:"token"`
			Cert  string `json:"clientCertificateData"`
			Key   string `json:"clientKeyData"`
		} `json:"status"`
	}
	if err := json.Unmarshal(output, &answer); err != nil || answer.Status.Token+answer.Status.Cert == "" {
		return credentials{}, fmt.Errorf("the credential plugin %s printed no ExecCredential with a token or a certificate; check that kubectl works", p.Command)
	}
	return credentials{answer.Status.Token, []byte(answer.Status.Cert), []byte(answer.Status.Key)}, nil
}

func (p *plugin) command(ctx context.Context, dir string, c cluster, ca []byte) (*exec.Cmd, error) {
	spec := map[string]any{"interactive": false}
	if p.ClusterInfo {
		spec["cluster"] = map[string]any{"server": c.Server, "certificate-authority-data": ca, "tls-server-name": c.ServerName, "proxy-url": c.ProxyURL}
	}
	info, err := json.Marshal(map[string]any{"apiVersion": p.APIVersion, "kind": "ExecCredential", "spec": spec})
	program := p.Command
	if filepath.Base(program) != program {
		program = from(dir, program)
	}
	cmd := exec.CommandContext(ctx, program, p.Args...)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "KUBERNETES_EXEC_INFO="+string(info))
	for _, variable := range p.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	return cmd, err
}
