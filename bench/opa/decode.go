package main

import (
	"bytes"
	"errors"

	"github.com/open-policy-agent/opa/v1/ast"
	"google.golang.org/protobuf/encoding/protowire"
)

const grpcPrefix = 5

// decode returns the tool and the arguments of a CallTool or of a bench.Order.
// Of an order it converts only the fields that the policy reads.
func decode(path string, body []byte) (tool string, args ast.Object, err error) {
	numbers, texts, err := fields(body[min(grpcPrefix, len(body)):])
	if err != nil {
		return "", nil, err
	}
	if path == "/bench.Orders/Read" {
		return "shop/read", ast.NewObject(item("amount", ast.UIntNumberTerm(numbers[1])), item("shop", ast.StringTerm(string(texts[4])))), nil
	}
	value, err := ast.ValueFromReader(bytes.NewReader(texts[2]))
	args, ok := value.(ast.Object)
	if !ok {
		return "", nil, errors.Join(errors.New("the arguments are not an object"), err)
	}
	return string(texts[1]), args, nil
}

// fields returns a message's first fields by their numbers.
func fields(message []byte) (numbers [5]uint64, texts [5][]byte, err error) {
	for len(message) > 0 {
		field, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return numbers, texts, protowire.ParseError(length)
		}
		_, _, tagLength := protowire.ConsumeTag(message)
		switch known := int(field) < len(texts); {
		case known && kind == protowire.VarintType:
			numbers[field], _ = protowire.ConsumeVarint(message[tagLength:])
		case known && kind == protowire.BytesType:
			texts[field], _ = protowire.ConsumeBytes(message[tagLength:])
		}
		message = message[length:]
	}
	return numbers, texts, nil
}
