package demo

import (
	"context"
	_ "embed" // for the policy and the contract
	"fmt"
	"maps"
	"net"
	"strings"
	"sync/atomic"

	"github.com/postern/postern/examples/refund"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/pkg/toolserver"
)

var (
	//go:embed payouts.yaml
	payoutsPolicy string
	//go:embed contract.yaml
	contract string
)

// setUp starts two tool servers, and a sidecar for each of them and for each agent.
func (d *demo) setUp() {
	d.write("policy/refund.yaml", strings.Replace(refund.Policy, "    grants:", "    auditors: [finance]\n    grants:", 1))
	d.write("policy/payouts.yaml", payoutsPolicy)
	d.write("contract.yaml", contract)
	d.start(d.service("refund-reader", refund.Tools()...))
	d.start(d.service("payouts", payTool()))
	for _, name := range []string{"support", "lead", "worker", "finance"} {
		d.start(fleet.Agent(name))
	}
}

// service starts a tool server, and describes its sidecar.
func (d *demo) service(name string, tools ...toolserver.Tool) fleet.Spec {
	var address string
	d.do(func() error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		server := toolserver.New(tools...)
		go server.Serve(listener) //nolint:errcheck // ends with Stop
		address, d.stops = listener.Addr().String(), append(d.stops, server.Stop)
		return nil
	})
	return fleet.Service(name, fleet.Settings{"grpc": address})
}

func (d *demo) start(spec fleet.Spec) {
	settings := fleet.Settings{"policy": "../policy", "resolve": fleet.Settings{"refund.example:443": "@refund-reader@", "payouts.example:443": "@payouts@"}}
	maps.Copy(settings, spec.More)
	spec.More = settings
	d.do(func() (err error) {
		d.sidecars[spec.Name], err = d.Start(spec)
		return err
	})
}

// standIn puts another sidecar at the refund service's address for as long as scene lasts.
func (d *demo) standIn(spec fleet.Spec, scene func()) {
	spec.Serve["listen"] = "@refund-reader@"
	d.do(d.sidecars["refund-reader"].Stop)
	d.start(spec)
	scene()
	d.do(func() error { return d.sidecars[spec.Name].Stop() })
	d.do(d.sidecars["refund-reader"].Start)
}

func payTool() toolserver.Tool {
	var payouts atomic.Int64
	return toolserver.Tool{
		Name: "pay", Description: "Pays an amount to a shop.",
		Schema: `{"type": "object", "required": ["shop", "amount"], "additionalProperties": false,
			"properties": {"shop": {"type": "string"}, "amount": {"type": "integer", "minimum": 1}}}`,
		Run: func(context.Context, *toolserver.Call) (any, error) {
			return map[string]string{"payout": fmt.Sprint("P-", payouts.Add(1))}, nil
		},
	}
}
