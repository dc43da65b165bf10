package transcode

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Method converts the messages of one gRPC method.
type Method struct {
	// Path is "/pkg.Service/Method".
	Path              string
	Request, Response *Codec
}

// Load reads the method "pkg.Service.Method" from a FileDescriptorSet.
func Load(descriptors []byte, name string) (*Method, error) {
	files, err := Merge([][]byte{descriptors})
	if err != nil {
		return nil, err
	}
	found, _ := files.FindDescriptorByName(protoreflect.FullName(name))
	md, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return nil, fmt.Errorf("the descriptors have no method %s", name)
	}
	types := plan(files)
	return &Method{
		Path:     "/" + string(md.Parent().FullName()) + "/" + string(md.Name()),
		Request:  &Codec{types[string(md.Input().FullName())], types},
		Response: &Codec{types[string(md.Output().FullName())], types},
	}, nil
}

// plan works out every message of files. An Any may hold any of them, or a
// well-known type.
func plan(files *protoregistry.Files) map[string]*message {
	contents := contentsOf(files)
	p := planner{plans: map[string]*message{}, extensions: contents.extensions}
	for _, md := range contents.messages {
		p.message(md)
	}
	if p.plans["google.protobuf.Any"] != nil {
		for _, file := range wellKnownFiles() {
			for _, md := range all(file.Messages()) {
				p.message(md)
			}
		}
	}
	return p.plans
}

// contents is what a set of files declares, at any depth.
type contents struct {
	messages   []protoreflect.MessageDescriptor
	methods    []protoreflect.MethodDescriptor
	extensions map[protoreflect.FullName][]protoreflect.FieldDescriptor // by the message extended
}

// scope is a file or a message.
type scope interface {
	Messages() protoreflect.MessageDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

func contentsOf(files *protoregistry.Files) *contents {
	c := &contents{extensions: map[protoreflect.FullName][]protoreflect.FieldDescriptor{}}
	for file := range files.RangeFiles {
		c.add(file)
		for _, service := range all(file.Services()) {
			c.methods = append(c.methods, all(service.Methods())...)
		}
	}
	return c
}

func (c *contents) add(s scope) {
	for _, xd := range all(s.Extensions()) {
		extended := xd.ContainingMessage().FullName()
		c.extensions[extended] = append(c.extensions[extended], xd)
	}
	for _, md := range all(s.Messages()) {
		c.messages = append(c.messages, md)
		c.add(md)
	}
}
