// Package parts is a spare-parts inventory. It checks nothing itself: it returns
// every region's rows, and moves whatever it is told to.
package parts

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/pkg/toolserver"
)

const partSchema = `{"type": "object", "required": ["part"], "properties": {"part": {"type": "string"}}}`

type request struct {
	Part     string `json:"part"`
	Quantity int    `json:"quantity"`
	From     string `json:"from"`
	To       string `json:"to"`
	Record   int    `json:"record"`
}

type part struct {
	UnitPrice int  `json:"unit_price"`
	Locked    bool `json:"locked"`
}

type row struct {
	Region string `json:"region"`
	Stock  int    `json:"stock"`
}

var catalogue = map[string]part{"board": {300, false}, "compressor": {9000, false}, "valve": {40, true}}

type inventory struct {
	mu      sync.Mutex
	stock   map[string][]row
	records []int
}

// Tools returns the service's tools, over a fresh inventory.
func Tools() []toolserver.Tool {
	inv := &inventory{stock: map[string][]row{}, records: []int{7, 8}}
	for name := range catalogue {
		inv.stock[name] = []row{{"east-1", 4}, {"east-3", 0}, {"west-9", 7}}
	}
	return []toolserver.Tool{
		{Name: "query_inventory", Description: "Lists a part's stock by region.", Schema: partSchema, Run: inv.tool(inv.query)},
		{Name: "describe_part", Description: "Gives a part's price, and whether it is locked.", Schema: partSchema, Run: inv.tool(describe)},
		{Name: "allocate_spare_part", Description: "Moves a quantity of a part from one region to another.", Schema: partSchema, Run: inv.tool(inv.allocate)},
		{Name: "delete_maintenance", Description: "Deletes a maintenance record.", Run: inv.tool(inv.deleteRecord)},
	}
}

func (inv *inventory) tool(run func(request) (any, error)) func(context.Context, *toolserver.Call) (any, error) {
	return func(_ context.Context, c *toolserver.Call) (any, error) {
		var r request
		if err := c.Decode(&r); err != nil {
			return nil, err
		}
		inv.mu.Lock()
		defer inv.mu.Unlock()
		return run(r)
	}
}

func (inv *inventory) query(r request) (any, error) {
	return map[string][]row{"items": slices.Clone(inv.stock[r.Part])}, nil
}

func describe(r request) (any, error) {
	if p, known := catalogue[r.Part]; known {
		return p, nil
	}
	return nil, status.Error(codes.NotFound, "there is no such part")
}

func (inv *inventory) allocate(r request) (any, error) {
	rows := inv.stock[r.Part]
	from := slices.IndexFunc(rows, func(w row) bool { return w.Region == r.From })
	to := slices.IndexFunc(rows, func(w row) bool { return w.Region == r.To })
	if from < 0 || to < 0 || rows[from].Stock < r.Quantity {
		return nil, status.Error(codes.FailedPrecondition, "a region is unknown, or there is too little stock")
	}
	rows[from].Stock -= r.Quantity
	rows[to].Stock += r.Quantity
	return map[string]int{"moved": r.Quantity, "left": rows[from].Stock}, nil
}

func (inv *inventory) deleteRecord(r request) (any, error) {
	inv.records = slices.DeleteFunc(inv.records, func(id int) bool { return id == r.Record })
	return map[string]int{"records": len(inv.records)}, nil
}
