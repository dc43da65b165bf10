package rig

import (
	"fmt"
	"strings"
	"time"

	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/order"
	"github.com/postern/postern/bench/internal/tool"
)

// The contestants' names.
const (
	DirectName  = "No proxy"
	HAProxyName = "HAProxy pair"
	PosternName = "Postern pair"
)

// Contestant is a running way to reach the tool server.
type Contestant struct {
	Name   string
	Door   *tool.Protocol
	Target tool.Target
	// PIDs are the processes that are charged to it.
	PIDs []int
	// Refusal is text in its every denial, or empty if it checks nothing.
	Refusal string
}

// Direct is the tool server with nothing in front.
func Direct(r *Rig) (Contestant, error) { return r.contestant(DirectName, "tools"), nil }

func (r *Rig) contestant(name, addressKey string, pids ...int) Contestant {
	return Contestant{Name: name, Door: r.Upstream, Target: tool.Target{Address: r.Address(addressKey), Tool: r.Upstream.Tool}, PIDs: pids}
}

// Caller connects, to send fresh orders of a size.
func (c Contestant) Caller(size int) (load.Caller, error) {
	client, err := c.Door.Dial(c.Target)
	o := order.Sized(size)
	return load.Caller{Call: func() error { return client.Send(o.Fresh()) }, Close: client.Close}, err
}

// Prove shows that a good order passes and, if the contestant checks, that it
// refuses one for too large an amount and one for another shop.
func (c Contestant) Prove() error {
	client, err := c.Door.Dial(c.Target)
	if err != nil {
		return err
	}
	defer client.Close()
	defer time.AfterFunc(patience, func() { client.Close() }).Stop()
	good := order.Sized(256)
	if err := client.Send(good); err != nil {
		return fmt.Errorf("%s failed a good order: %w", c.Name, err)
	}
	if c.Refusal == "" {
		return nil
	}
	large, foreign := good.Fresh(), good.Fresh()
	large.Amount, foreign.Shop = 1001, "south"
	for _, bad := range []order.Order{large, foreign} {
		if err := client.Send(bad); err == nil || !strings.Contains(err.Error(), c.Refusal) {
			return fmt.Errorf("%s did not deny %d for %s, but answered: %v", c.Name, bad.Amount, bad.Shop, fmt.Sprint(err))
		}
	}
	return nil
}
