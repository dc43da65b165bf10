package main

import (
	"fmt"
	"time"

	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/report"
	"github.com/postern/postern/bench/internal/rig"
	"github.com/postern/postern/bench/internal/tool"
)

// Each list of contestants has no proxy first and Postern last.
var (
	grpcPeers = []starter{rig.Direct, rig.HAProxy, rig.Envoy, rig.Postern}
	mcpPeers  = []starter{rig.Direct, rig.ContextForge, rig.Postern}
)

func posterns(scores []score) score { return scores[len(scores)-1] }

func posternsRate(scores []score) column {
	return column{"Postern's rate", func(o score) string { return report.Ratio(posterns(scores).PerSecond, o.PerSecond) }}
}

// outpaces records a target for Postern's rate over a peer's, if that peer ran.
func (s *session) outpaces(what string, scores []score, peer string, goal float64) {
	if other, ran := find(scores, peer); ran {
		s.atLeast(what+", against "+peer, posterns(scores).PerSecond/other.PerSecond, goal, "x")
	}
}

func (s *session) chart(title string, scores []score, value func(score) float64) {
	panel := report.Panel{Title: title}
	for _, o := range scores {
		panel.Bars = append(panel.Bars, report.Bar{Label: o.name, Value: value(o), Emphasised: o.name == rig.PosternName})
	}
	s.plot = append(s.plot, panel)
}

func perSecond(s score) float64 { return s.PerSecond }

func reads(s *session) error {
	return s.withRig(tool.ToolService, grpcPeers, func(_ *rig.Rig, contestants []rig.Contestant) error {
		time.Sleep(2 * time.Second) // until every contestant has finished starting
		idle := map[string]int{}
		for _, c := range contestants {
			idle[c.Name] = load.Resident(c.PIDs)
		}
		scores, err := s.race(entries(contestants, small, busy), 2*s.cell)
		if err != nil {
			return err
		}
		idleColumn := column{"Idle MB", func(o score) string { return report.Megabytes(idle[o.name]) }}
		s.show(scoreTable("Reads of 256 B, 64 in flight", scores, idleColumn, posternsRate(scores)))
		s.chart("Reads a second through a proxy: 256 B, 64 in flight", scores[1:], perSecond)
		s.outpaces("Reads", scores, rig.EnvoyName, 3)
		s.outpaces("Reads", scores, rig.HAProxyName, 1)
		s.atMost("Memory of a sidecar, idle", float64(idle[rig.PosternName])/1e6, 30, " MB")
		s.atMost("Memory of a sidecar, under load", float64(posterns(scores).peak)/1e6, 50, " MB")
		return nil
	})
}

func latency(s *session) error {
	scores, err := s.delays("Reads of 256 B, one in flight", single)
	if err != nil {
		return err
	}
	direct, postern := scores[0], posterns(scores)
	s.chart("Microseconds added to the median read: one in flight", scores[1:], func(o score) float64 { return float64((o.P50 - direct.P50).Microseconds()) })
	if envoy, ran := find(scores, rig.EnvoyName); ran {
		s.atMost("Added p50, against "+envoy.name, float64(postern.P50-direct.P50)/float64(envoy.P50-direct.P50), 0.5, "x")
		s.atMost("Added p99, against "+envoy.name, float64(postern.P99-direct.P99)/float64(envoy.P99-direct.P99), 0.5, "x")
	}
	return nil
}

func paced(s *session) error {
	_, err := s.delays(fmt.Sprintf("Reads of 256 B, arriving at %s a second", report.Number(float64(*rate))), load.Shape{InFlight: 64, Rate: *rate})
	return err
}

// delays shows what each proxy adds to a read.
func (s *session) delays(title string, shape load.Shape) (scores []score, err error) {
	err = s.withRig(tool.ToolService, grpcPeers, func(_ *rig.Rig, contestants []rig.Contestant) (err error) {
		scores, err = s.race(entries(contestants, small, shape), s.cell)
		return err
	})
	if err == nil {
		s.show(scoreTable(title, scores,
			column{"Added p50", func(o score) string { return report.Micros(o.P50 - scores[0].P50) }},
			column{"Added p99", func(o score) string { return report.Micros(o.P99 - scores[0].P99) }}))
	}
	return scores, err
}

func plain(s *session) error {
	return s.withRig(tool.Plain, grpcPeers, func(_ *rig.Rig, contestants []rig.Contestant) error {
		for _, size := range []int{small, 64 << 10, 1 << 20} {
			shape := shapeFor(size)
			scores, err := s.race(entries(contestants, size, shape), s.cell)
			if err != nil {
				return err
			}
			what := "Plain gRPC, " + report.Bytes(size)
			s.show(scoreTable(fmt.Sprintf("%s, %d in flight", what, shape.InFlight), scores, posternsRate(scores)))
			s.outpaces(what, scores, rig.EnvoyName, 2)
		}
		return nil
	})
}

// shapeFor keeps at most 8 MiB in flight.
func shapeFor(size int) load.Shape { return load.Shape{InFlight: min(busy.InFlight, 8<<20/size)} }

func mcp(s *session) error {
	return s.withRig(tool.MCP, mcpPeers, func(_ *rig.Rig, contestants []rig.Contestant) error {
		scores, err := s.race(entries(contestants, small, busy), 2*s.cell)
		if err != nil {
			return err
		}
		s.show(scoreTable("MCP in and out, 256 B, 64 in flight", scores, posternsRate(scores)))
		s.chart("MCP calls a second: 256 B, 64 in flight", scores, perSecond)
		s.outpaces("MCP", scores, rig.DirectName, 0.35)
		s.outpaces("MCP", scores, rig.ContextForgeName, 5)
		return nil
	})
}

func connections(s *session) error {
	return s.withRig(tool.ToolService, grpcPeers[1:], func(r *rig.Rig, contestants []rig.Contestant) error {
		var all []entry
		for _, c := range contestants {
			all = append(all, entry{name: c.Name, pids: c.PIDs, shape: load.Shape{InFlight: 8}, dial: func() (load.Caller, error) { return r.Newcomer(c, small) }})
		}
		scores, err := s.race(all, s.cell/2)
		if err == nil {
			s.show(scoreTable("A new mTLS connection to the serving side for each read, 8 in flight", scores, posternsRate(scores)))
		}
		return err
	})
}

func quickRatio(s *session) error {
	return s.withRig(tool.ToolService, []starter{rig.Direct, rig.HAProxy, rig.Postern}, func(_ *rig.Rig, contestants []rig.Contestant) error {
		if len(contestants) < 3 {
			return fmt.Errorf("haproxy is %w; on Debian, run apt-get install haproxy", rig.ErrMissing)
		}
		scores, err := s.race(entries(contestants, *size, load.Shape{InFlight: *inFlight}), 2*s.cell)
		if err != nil {
			return err
		}
		s.show(scoreTable(fmt.Sprintf("Reads of %s, %d in flight", report.Bytes(*size), *inFlight), scores, posternsRate(scores)))
		fmt.Printf("Postern / HAProxy, calls a second: %.2f\n", scores[2].PerSecond/scores[1].PerSecond)
		return nil
	})
}

func holdLoad(s *session) error {
	upstream, err := tool.Named(*protocol)
	if err != nil {
		return err
	}
	return s.withPostern(upstream, func(_ *rig.Rig, c rig.Contestant) error {
		fmt.Printf("PIDs (agent's, service's): %d,%d\n", c.PIDs[0], c.PIDs[1])
		s.rounds = 1
		scores, err := s.race([]entry{sending(c.Name, c, *size, load.Shape{InFlight: *inFlight})}, *hold)
		if err == nil {
			s.show(scoreTable(fmt.Sprintf("%s for %s", upstream.Name, hold.Round(time.Millisecond)), scores))
		}
		return err
	})
}
