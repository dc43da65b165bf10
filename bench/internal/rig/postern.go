package rig

import (
	"errors"

	"github.com/postern/postern/bench/config"
	"github.com/postern/postern/bench/internal/order"
	"github.com/postern/postern/bench/internal/tool"
	"github.com/postern/postern/internal/fleet"
)

// Postern starts the sidecars of the tool server and of an agent, with default settings.
func Postern(r *Rig) (Contestant, error) {
	upstream, err := r.upstream()
	if err = errors.Join(err, r.WritePolicy(config.Text("policy.yaml"))); err != nil {
		return Contestant{}, err
	}
	if r.Shop, err = r.Start(fleet.Service("shop", upstream)); err != nil {
		return Contestant{}, err
	}
	if r.Clerk, err = r.Start(fleet.Spec{Name: "clerk", Agent: fleet.Settings{"mcp": "@clerk/http@"}}); err != nil {
		return Contestant{}, err
	}
	return r.Door(r.Upstream), nil
}

// Door returns the Postern pair that has been started, as a client of a protocol reaches it.
func (r *Rig) Door(door *tool.Protocol) Contestant {
	c := r.contestant(PosternName, "clerk/agent", r.Clerk.Process().Pid, r.Shop.Process().Pid)
	c.Door, c.Inbound, c.denials = door, r.Shop.ServeAddr, deniesArguments
	if door.Path != "" {
		c.Target.Address, c.Target.Path = r.Address("clerk/http"), door.Path+"/shop"
	}
	return c
}

// Agent starts one more agent's sidecar, and returns the pair that it makes with the service's.
func (r *Rig) Agent(name string) (Contestant, error) {
	sidecar, err := r.Start(fleet.Agent(name))
	if err != nil {
		return Contestant{}, err
	}
	return r.contestant(PosternName, name+"/agent", sidecar.Process().Pid, r.Shop.Process().Pid), nil
}

func (r *Rig) upstream() (fleet.Settings, error) {
	switch r.Upstream {
	case tool.Plain:
		set, err := order.DescriptorSet()
		return fleet.Settings{"grpc": "@tools@", "descriptors": r.path("order.binpb")}, errors.Join(err, r.write("order.binpb", string(set)))
	case tool.MCP:
		return fleet.Settings{"mcp": "http://@tools@" + tool.MCP.Path}, nil
	case tool.A2A:
		return fleet.Settings{"a2a": "http://@tools@" + tool.A2A.Path}, nil
	}
	return fleet.Settings{"grpc": "@tools@"}, nil
}
