package transcode

import (
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // either side may compress
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// GRPCCodec returns gRPC's protobuf codec, extended to send an Encoded and to
// receive into a *Received.
func GRPCCodec() encoding.CodecV2 { return grpcCodec{encoding.GetCodecV2(proto.Name)} }

// Encoded is a message in the wire format.
type Encoded []byte

// Received is a message that is turned into JSON as it arrives.
type Received struct {
	Codec *Codec
	JSON  []byte
	// Err says why there is no JSON. It is kept from gRPC, which would end the
	// call with a status of its own.
	Err error
}

type grpcCodec struct{ encoding.CodecV2 }

func (c grpcCodec) Marshal(v any) (mem.BufferSlice, error) {
	if data, ok := v.(Encoded); ok {
		return mem.BufferSlice{mem.SliceBuffer(data)}, nil
	}
	return c.CodecV2.Marshal(v)
}

func (c grpcCodec) Unmarshal(data mem.BufferSlice, v any) error {
	r, ok := v.(*Received)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	r.JSON, r.Err = r.Codec.ToJSON(whole.ReadOnlyData())
	return nil
}
