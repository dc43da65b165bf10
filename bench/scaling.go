package main

import (
	"fmt"

	"github.com/postern/postern/bench/internal/h2"
	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/report"
	"github.com/postern/postern/bench/internal/rig"
	"github.com/postern/postern/bench/internal/tool"
	pb "github.com/postern/postern/proto/postern/v1"
)

// sweep races the entries that rows makes for one Postern pair after another,
// each in front of another upstream. Its rows are many, and get half a cell each.
func (s *session) sweep(upstreams []*tool.Protocol, rows func(*rig.Rig, rig.Contestant) ([]entry, error)) (all []score, err error) {
	for _, upstream := range upstreams {
		if err := s.withPostern(upstream, func(r *rig.Rig, c rig.Contestant) error {
			entries, err := rows(r, c)
			if err != nil {
				return err
			}
			scores, err := s.race(entries, s.cell/2)
			all = append(all, scores...)
			return err
		}); err != nil {
			return nil, fmt.Errorf("in front of %s: %w", upstream.Name, err)
		}
	}
	return all, nil
}

// sizes starts a new pair for each row, so that its peak memory is its own.
func sizes(s *session) error {
	var all []score
	kibibytes := map[string]float64{}
	for _, size := range []int{100, 4 << 10, 64 << 10, 1 << 20, 4 << 20} {
		name := fmt.Sprintf("%s, %d in flight", report.Bytes(size), shapeFor(size).InFlight)
		scores, err := s.alone(name, size, shapeFor(size))
		if err != nil {
			return err
		}
		all, kibibytes[name] = append(all, scores...), float64(size)/1024
	}
	s.show(scoreTable("Postern: reads by size", all, column{"CPU µs a KiB", func(o score) string {
		return report.Number(o.CPU.Seconds() * 1e6 / kibibytes[o.name])
	}}))
	return nil
}

func concurrency(s *session) error {
	var all []score
	for _, n := range []int{1, 8, 64, 256, 1000} {
		scores, err := s.alone(report.Number(float64(n))+" in flight", small, load.Shape{InFlight: n})
		if err != nil {
			return err
		}
		all = append(all, scores...)
	}
	s.show(scoreTable("Postern: reads of 256 B by calls in flight", all))
	return nil
}

func (s *session) alone(name string, size int, shape load.Shape) ([]score, error) {
	return s.sweep([]*tool.Protocol{tool.ToolService}, func(_ *rig.Rig, c rig.Contestant) ([]entry, error) {
		return []entry{sending(name, c, size, shape)}, nil
	})
}

func doors(s *session) error {
	scores, err := s.sweep(tool.Protocols, func(r *rig.Rig, _ rig.Contestant) (rows []entry, _ error) {
		for _, door := range tool.Protocols {
			if door == tool.Plain && r.Upstream != tool.Plain {
				continue // stubs need a server with descriptors
			}
			if err := r.Door(door).Prove(); err != nil {
				return nil, fmt.Errorf("through %s: %w", door.Name, err)
			}
			rows = append(rows, sending(door.Name+" → "+r.Upstream.Name, r.Door(door), small, busy))
		}
		return rows, nil
	})
	if err == nil {
		s.show(scoreTable("Postern: each door to each upstream, 256 B, 64 in flight", scores))
	}
	return err
}

func listing(s *session) error {
	scores, err := s.sweep(tool.Catalogs, func(r *rig.Rig, c rig.Contestant) ([]entry, error) {
		count := r.Upstream.Tools
		list := func(client *h2.Client) error { return listTools(client, count) }
		among := report.Number(float64(count)) + " tools"
		return []entry{calling("List "+among+", one in flight", c, single, list), sending("Read among "+among+", 64 in flight", c, small, busy)}, nil
	})
	if err == nil {
		s.show(scoreTable("Postern: by number of tools", scores))
	}
	return err
}

func listTools(client *h2.Client, want int) error {
	var list pb.ListToolsResponse
	if err := tool.Invoke(client, pb.ToolService_ListTools_FullMethodName, &pb.ListToolsRequest{Service: "shop"}, &list); err != nil {
		return err
	}
	if len(list.GetTools()) != want {
		return fmt.Errorf("%d tools were listed, not %d; problems: %v", len(list.GetTools()), want, list.GetProblems())
	}
	return nil
}

// calling is an entry that makes its own calls on a contestant's gRPC port.
func calling(name string, c rig.Contestant, shape load.Shape, call func(*h2.Client) error) entry {
	return entry{name: name, pids: c.PIDs, shape: shape, dial: func() (load.Caller, error) {
		client, err := tool.DialGRPC(c.Target.Address)
		return load.Caller{Call: func() error { return call(client) }, Close: client.Close}, err
	}}
}
