// Package refund is a service that looks up refunds. It also advertises a write, which the policy does not grant.
package refund

import (
	"context"
	_ "embed" // for Policy
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/pkg/toolserver"
)

// Policy is the text of policy.yaml.
//
//go:embed policy.yaml
var Policy string

const orderSchema = `{"type": "object", "required": ["order"], "additionalProperties": false,
  "properties": {"shop": {"type": "string"}, "order": {"type": "string"}}}`

type order struct {
	Shop  string `json:"shop"`
	Order string `json:"order"`
}

type refund struct {
	order        `json:",inline"`
	Status       string `json:"status"`
	RulesVersion int    `json:"rules_version"`
}

// Tools returns the service's tools, over three orders. The one called O-9 was judged under old rules.
func Tools() []toolserver.Tool {
	var mu sync.Mutex
	refunds := []refund{{order{"shop-A", "O-17"}, "refundable", 3}, {order{"shop-A", "O-9"}, "refundable", 2}, {order{"shop-B", "O-17"}, "too late", 3}}
	onOrder := func(change func(*refund)) func(context.Context, *toolserver.Call) (any, error) {
		return func(_ context.Context, c *toolserver.Call) (any, error) {
			var wanted order
			if err := c.Decode(&wanted); err != nil {
				return nil, err
			}
			mu.Lock()
			defer mu.Unlock()
			i := slices.IndexFunc(refunds, func(r refund) bool { return r.order == wanted })
			if i < 0 {
				return nil, status.Error(codes.NotFound, "there is no such order")
			}
			change(&refunds[i])
			return refunds[i], nil
		}
	}
	return []toolserver.Tool{
		{Name: "refund.read", Description: "Says whether an order can be refunded.", Schema: orderSchema, Run: onOrder(func(*refund) {})},
		{Name: "refund.write", Description: "Refunds an order.", Schema: orderSchema, Run: onOrder(func(r *refund) { r.Status = "refunded" })},
	}
}
