package fleet

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"go.yaml.in/yaml/v3"
)

// Settings is part of a sidecar.yaml. Each @KEY@ in it becomes Fleet.Address(KEY).
type Settings = map[string]any

// Spec describes one sidecar.
type Spec struct {
	// Name names its folder and its addresses.
	Name string
	// Identity is the path of its SPIFFE ID, by default Name. A certificate is
	// issued unless there is one.
	Identity string
	// Agent and Serve, if not nil, add that half, with these settings over the
	// fleet's addresses. More is laid over the top level.
	Agent, Serve, More Settings
}

// Agent describes the sidecar of an agent.
func Agent(name string) Spec { return Spec{Name: name, Agent: Settings{}} }

// Service describes the sidecar of a service.
func Service(name string, upstreams ...Settings) Spec {
	return Spec{Name: name, Serve: Settings{"upstreams": upstreams}}
}

// Identity returns the folder of a workload's certificate, issuing one if there is none.
func (f *Fleet) Identity(name string) (string, error) {
	dir := filepath.Join(f.CA.Dir(), name)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	return f.CA.Issue(name, 24*time.Hour)
}

// Add writes a sidecar's files, and does not start it.
func (f *Fleet) Add(spec Spec) (*Sidecar, error) {
	identity, err := f.Identity(cmp.Or(spec.Identity, spec.Name))
	if err != nil {
		return nil, err
	}
	s := &Sidecar{fleet: f, Dir: filepath.Join(f.Dir, spec.Name), Admin: f.Address(spec.Name + "/admin")}
	settings := Settings{"identity": Settings{"dir": identity}, "policy": f.PolicyFile(), "data_dir": "data", "store": "embedded", "admin": s.Admin}
	if spec.Agent != nil {
		s.Addr = f.Address(spec.Name + "/agent")
		settings["agent"] = over(Settings{"listen": s.Addr}, spec.Agent)
	}
	if spec.Serve != nil {
		s.ServeAddr = f.Address(spec.Name)
		settings["serve"] = over(Settings{"listen": s.ServeAddr}, spec.Serve)
	}
	if err := f.writeConfig(s, over(settings, spec.More)); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sidecars = append(f.sidecars, s)
	return s, nil
}

// Start adds a sidecar, starts it and waits until it is ready.
func (f *Fleet) Start(spec Spec) (*Sidecar, error) {
	s, err := f.Add(spec)
	if err != nil {
		return nil, err
	}
	return s, s.Start()
}

func (f *Fleet) writeConfig(s *Sidecar, settings Settings) error {
	text, err := yaml.Marshal(settings)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(s.ConfigFile(), []byte(f.Expand(string(text))), 0o600)
}

func over(base, top Settings) Settings {
	maps.Copy(base, top)
	return base
}
