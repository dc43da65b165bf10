package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/postern/postern/bench/config"
	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/order"
	"github.com/postern/postern/bench/internal/report"
	"github.com/postern/postern/bench/internal/rig"
	"github.com/postern/postern/bench/internal/tool"
	"github.com/postern/postern/internal/fleet"
)

const manyAgents = 10_000

func lifecycle(s *session) error {
	t := &report.Table{Title: "Postern: start and reload, by agents added to the policy", Headings: []string{
		"", "Agent's start ms", "Service's start ms", "Reload ms", "Slowest read during it ms", "Resident MB",
	}}
	for _, agents := range []int{10, 1000, manyAgents} {
		if err := s.withPostern(tool.ToolService, func(r *rig.Rig, c rig.Contestant) error { return s.lifecycleRow(t, r, c, agents) }); err != nil {
			return err
		}
	}
	s.show(t)
	return nil
}

func (s *session) lifecycleRow(t *report.Table, r *rig.Rig, c rig.Contestant, agents int) error {
	var reloads, stalls, agentStarts, serviceStarts []time.Duration
	for round := range s.rounds {
		took, slowest, err := s.reload(r, c, agents, int64(2000+round))
		if err != nil {
			return err
		}
		reloads, stalls = append(reloads, took), append(stalls, slowest)
	}
	resident := load.Resident(c.PIDs)
	for range s.rounds {
		agent, noAgent := s.restart(r.Clerk)
		service, noService := s.restart(r.Shop)
		if err := errors.Join(noAgent, noService); err != nil {
			return err
		}
		agentStarts, serviceStarts = append(agentStarts, agent), append(serviceStarts, service)
	}
	agent, service, reload := millis(agentStarts), millis(serviceStarts), millis(reloads)
	t.Add(report.Number(float64(agents)), report.Number(agent), report.Number(service), report.Number(reload), report.Number(millis(stalls)), report.Megabytes(resident))
	switch agents {
	case 10:
		s.atMost("Start to ready", max(agent, service), 100, " ms")
	case manyAgents:
		s.atMost("Reload with 10,000 agents", reload, 1000, " ms")
	}
	return nil
}

func millis(times []time.Duration) float64 { return load.Middle(times).Seconds() * 1000 }

func (s *session) restart(sidecar *fleet.Sidecar) (time.Duration, error) {
	if err := sidecar.Stop(); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := sidecar.Launch(); err != nil {
		return 0, err
	}
	return s.until(began, time.Millisecond, func() (bool, error) { return sidecar.Ready(), nil })
}

// reload raises the largest amount allowed, and times how soon such an order
// passes. Ordinary reads go on meanwhile, and all must succeed.
func (s *session) reload(r *rig.Rig, c rig.Contestant, agents int, amount int64) (took, slowest time.Duration, err error) {
	client, err := c.Door.Dial(c.Target)
	if err != nil {
		return 0, 0, err
	}
	defer client.Close()
	large := usual
	large.Amount = amount
	if client.Send(large) == nil {
		return 0, 0, errors.New("the order passed before the policy allowed it")
	}
	if err := r.WritePolicy(policyWith(agents, amount)); err != nil {
		return 0, 0, err
	}
	timed := func(o order.Order) error {
		defer func(began time.Time) { slowest = max(slowest, time.Since(began)) }(time.Now())
		return client.Send(o)
	}
	took, err = s.until(time.Now(), 2*time.Millisecond, func() (bool, error) {
		return timed(large) == nil, timed(usual.Fresh())
	})
	return took, slowest, err
}

func policyWith(agents int, largestAmount int64) string {
	text := []byte(strings.Replace(config.Text("policy.yaml"), "args.amount > 1000", fmt.Sprint("args.amount > ", largestAmount), 1))
	for i := range agents {
		text = fmt.Appendf(text, "  agent%d:\n    subject: spiffe://example.org/agent%[1]d\n    roles: [clerk]\n    scope: {shop: [shop-%[1]d]}\n", i)
	}
	return string(text)
}

// until polls for at most a minute, and returns the time since began.
func (s *session) until(began time.Time, every time.Duration, done func() (bool, error)) (time.Duration, error) {
	ctx, cancel := context.WithTimeoutCause(s.ctx, time.Minute, errors.New("a sidecar took over a minute to start or reload"))
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(every) {
		if ok, err := done(); ok || err != nil {
			return time.Since(began), err
		}
	}
	return 0, context.Cause(ctx)
}
