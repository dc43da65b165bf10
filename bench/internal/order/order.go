// Package order is the payload of every call, as JSON and as protobuf.
package order

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"
)

// Schema is the JSON Schema that the tool servers announce.
const Schema = `{"type":"object","additionalProperties":false,"required":["amount","id","shop"],"properties":{` +
	`"amount":{"type":"integer","minimum":1},"id":{"type":"string","maxLength":32},"note":{"type":"string"},"shop":{"type":"string"}}}`

// Order is the arguments of a call. Tool servers send it back.
type Order struct {
	Amount int64  `json:"amount"`
	ID     string `json:"id"`
	Note   string `json:"note"`
	Shop   string `json:"shop"`
}

const prose = "The parcel left the depot on Tuesday and the customer asked for a refund of order 20260114-7731 because the lid was cracked. "

// Sized returns an order that every policy allows, and whose JSON has size bytes.
func Sized(size int) Order {
	o := Order{Amount: 42, Shop: "north"}.Fresh()
	room := max(1, size-len(o.JSON()))
	o.Note = strings.Repeat(prose, room/len(prose)+1)[:room]
	return o
}

var serial atomic.Int64

// Fresh returns the order with a new ID, so that no answer fits two calls.
func (o Order) Fresh() Order {
	o.ID = "n" + strconv.FormatInt(1e9+serial.Add(1), 10)
	return o
}

// JSON returns the order with its keys sorted. No field needs escaping.
func (o Order) JSON() string {
	return `{"amount":` + strconv.FormatInt(o.Amount, 10) + `,"id":"` + o.ID + `","note":"` + o.Note + `","shop":"` + o.Shop + `"}`
}

// Proto returns the order as a bench.Order.
func (o Order) Proto() []byte {
	b := protowire.AppendTag(make([]byte, 0, len(o.Note)+64), 1, protowire.VarintType)
	b = protowire.AppendVarint(b, uint64(o.Amount))
	for i, text := range []string{o.ID, o.Note, o.Shop} {
		b = protowire.AppendString(protowire.AppendTag(b, protowire.Number(i+2), protowire.BytesType), text)
	}
	return b
}

// Check returns an error unless an answer is what was wanted.
func Check[T string | []byte](got, want T) error {
	if string(got) != string(want) {
		return fmt.Errorf("wrong answer: got %.300q, want %.300q", got, want)
	}
	return nil
}
