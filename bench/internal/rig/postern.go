package rig

import (
	"errors"

	"github.com/postern/postern/bench/config"
	"github.com/postern/postern/bench/internal/order"
	"github.com/postern/postern/bench/internal/tool"
	"github.com/postern/postern/internal/fleet"
)

// Postern starts the sidecars of an agent and of the tool server, with default settings.
func Postern(r *Rig) (Contestant, error) {
	upstream, err := r.upstream()
	if err = errors.Join(err, r.WritePolicy(config.Text("policy.yaml"))); err != nil {
		return Contestant{}, err
	}
	shop, err := r.Start(fleet.Service("shop", upstream))
	if err != nil {
		return Contestant{}, err
	}
	clerk, err := r.Start(fleet.Agent("clerk"))
	if err != nil {
		return Contestant{}, err
	}
	c := r.contestant(PosternName, "clerk/agent", clerk.Process().Pid, shop.Process().Pid)
	c.Refusal = `gRPC status "7"`
	return c, nil
}

func (r *Rig) upstream() (fleet.Settings, error) {
	if r.Upstream == tool.Plain {
		set, err := order.DescriptorSet()
		return fleet.Settings{"grpc": "@tools@", "descriptors": r.path("order.binpb")}, errors.Join(err, r.write("order.binpb", set))
	}
	return fleet.Settings{"grpc": "@tools@"}, nil
}
