package rig

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/order"
	"github.com/postern/postern/bench/internal/tool"
)

// The contestants' names.
const (
	DirectName       = "No proxy"
	HAProxyName      = "HAProxy pair"
	EnvoyName        = "Envoy pair + OPA"
	ContextForgeName = "ContextForge"
	PosternName      = "Postern pair"
)

// Contestant is a running way to reach the tool server.
type Contestant struct {
	Name   string
	Door   *tool.Protocol
	Target tool.Target
	// Inbound is the mTLS port of a pair.
	Inbound string
	// PIDs are the processes that are charged to it.
	PIDs []int

	// denials returns an error unless it refuses what it should. It is nil if it checks nothing.
	denials func(Contestant) error
}

// Direct is the tool server with nothing in front.
func Direct(r *Rig) (Contestant, error) { return r.contestant(DirectName, "tools"), nil }

func (r *Rig) contestant(name, addressKey string, pids ...int) Contestant {
	target := tool.Target{Address: r.Address(addressKey), Tool: r.Upstream.Tool, Path: r.Upstream.Path}
	return Contestant{Name: name, Door: r.Upstream, Target: target, PIDs: pids}
}

// Caller connects, to send fresh orders of a size.
func (c Contestant) Caller(size int) (load.Caller, error) {
	client, err := c.Door.Dial(c.Target)
	o := order.Sized(size)
	return load.Caller{Call: func() error { return client.Send(o.Fresh()) }, Close: client.Close}, err
}

// Prove shows that a good order passes and that the contestant refuses what it is set to.
func (c Contestant) Prove() error {
	if err := c.Send(order.Sized(256)); err != nil {
		return fmt.Errorf("%s failed a good order: %w", c.Name, err)
	}
	if c.denials == nil {
		return nil
	}
	return c.denials(c)
}

// Send sends one order on a connection of its own.
func (c Contestant) Send(o order.Order) error {
	client, err := c.Door.Dial(c.Target)
	if err != nil {
		return err
	}
	defer client.Close()
	defer time.AfterFunc(patience, client.Close).Stop()
	return client.Send(o)
}

// denialMarks tell a denial from any other failure, at each door.
var denialMarks = map[*tool.Protocol]string{tool.MCP: `"postern-reason"`, tool.A2A: `"code":-31403`}

// deniesArguments sends an order for too large an amount, and one for another shop.
func deniesArguments(c Contestant) error {
	mark, ok := denialMarks[c.Door]
	if !ok {
		mark = `gRPC status "7"`
	}
	large, foreign := order.Sized(256), order.Sized(256)
	large.Amount, foreign.Shop = 1001, "south"
	return errors.Join(c.denies("too large an amount", large, mark), c.denies("another shop", foreign, mark))
}

func (c Contestant) denies(what string, o order.Order, mark string) error {
	switch err := c.Send(o); {
	case err == nil:
		return fmt.Errorf("%s allowed %s", c.Name, what)
	case !strings.Contains(err.Error(), mark):
		return fmt.Errorf("%s failed on %s, but not with a denial: %w", c.Name, what, err)
	}
	return nil
}
