package transcode

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// API is the descriptors of one server.
type API struct {
	contents *contents
	protos   map[string]*descriptorpb.FileDescriptorProto // by path; never changed
}

// NewAPI indexes a server's files.
func NewAPI(files *protoregistry.Files) *API {
	a := &API{contentsOf(files), map[string]*descriptorpb.FileDescriptorProto{}}
	for file := range files.RangeFiles {
		a.protos[file.Path()] = protodesc.ToFileDescriptorProto(file)
	}
	return a
}

// Methods returns every method of every service, in order of name.
func (a *API) Methods() []protoreflect.MethodDescriptor {
	return slices.SortedFunc(slices.Values(a.contents.methods), func(x, y protoreflect.MethodDescriptor) int {
		return strings.Compare(string(x.FullName()), string(y.FullName()))
	})
}

// Cut returns a FileDescriptorSet with one method and the types that it needs,
// without comments or custom options. A method that uses Any may need any type,
// so it gets all but the other methods' requests and …Response messages. Equal
// descriptors give equal bytes.
func (a *API) Cut(md protoreflect.MethodDescriptor) ([]byte, error) {
	c := cutter{contents: a.contents, kept: map[protoreflect.FullName]bool{}, files: map[string]*cutFile{}}
	c.kept[md.Parent().FullName()], c.kept[md.FullName()] = true, true
	c.need(md, md.Input())
	c.need(md, md.Output())
	if c.kept["google.protobuf.Any"] {
		c.keepPayloads()
	}
	var set descriptorpb.FileDescriptorSet
	for _, path := range slices.Sorted(maps.Keys(c.files)) {
		set.File = append(set.File, c.trim(a.protos[path]))
	}
	return withoutCustomOptions(&set)
}

type cutter struct {
	*contents
	kept  map[protoreflect.FullName]bool // top-level declarations, and the method
	files map[string]*cutFile
}

type cutFile struct {
	protoreflect.FileDescriptor
	imports map[string]bool
}

func (c *cutter) file(d protoreflect.Descriptor) *cutFile {
	path := d.ParentFile().Path()
	if c.files[path] == nil {
		c.files[path] = &cutFile{d.ParentFile(), map[string]bool{}}
	}
	return c.files[path]
}

// need keeps a type that user refers to.
func (c *cutter) need(user, used protoreflect.Descriptor) {
	if from, to := c.file(user), c.file(used); from != to {
		from.imports[to.Path()] = true
	}
	c.keep(used)
}

// keep keeps the whole top-level declaration that holds d.
func (c *cutter) keep(d protoreflect.Descriptor) {
	for d.Parent().Parent() != nil {
		d = d.Parent()
	}
	if !c.kept[d.FullName()] {
		c.kept[d.FullName()] = true
		c.file(d)
		c.follow(d)
	}
}

func (c *cutter) follow(d protoreflect.Descriptor) {
	switch d := d.(type) {
	case protoreflect.MessageDescriptor:
		for _, fd := range slices.Concat(all(d.Fields()), all(d.Extensions())) {
			c.follow(fd)
		}
		for _, nested := range all(d.Messages()) {
			c.follow(nested)
		}
		for _, xd := range c.extensions[d.FullName()] {
			c.keep(xd)
		}
	case protoreflect.FieldDescriptor:
		c.need(d, d.ContainingMessage())
		if d.Message() != nil {
			c.need(d, d.Message())
		} else if d.Enum() != nil {
			c.need(d, d.Enum())
		}
	}
}

func (c *cutter) keepPayloads() {
	telling := map[protoreflect.FullName]bool{} // whose names give a method away
	for _, md := range c.methods {
		telling[md.Input().FullName()] = true
		if output := md.Output().FullName(); strings.HasSuffix(string(output), "Response") {
			telling[output] = true
		}
	}
	for _, md := range c.messages {
		if md.Parent().Parent() == nil && !telling[md.FullName()] && md.ParentFile().Package() != "google.protobuf" {
			c.keep(md)
		}
	}
}

type named interface{ GetName() string }

func (c *cutter) trim(whole *descriptorpb.FileDescriptorProto) *descriptorpb.FileDescriptorProto {
	pkg := protoreflect.FullName(whole.GetPackage())
	part := &descriptorpb.FileDescriptorProto{
		Name: whole.Name, Package: whole.Package, Syntax: whole.Syntax, Edition: whole.Edition, Options: whole.Options,
		Dependency:  slices.Sorted(maps.Keys(c.files[whole.GetName()].imports)),
		MessageType: onlyKept(c.kept, pkg, whole.MessageType),
		EnumType:    onlyKept(c.kept, pkg, whole.EnumType),
		Extension:   onlyKept(c.kept, pkg, whole.Extension),
	}
	for _, s := range onlyKept(c.kept, pkg, whole.Service) {
		methods := onlyKept(c.kept, pkg.Append(protoreflect.Name(s.GetName())), s.Method)
		part.Service = append(part.Service, &descriptorpb.ServiceDescriptorProto{Name: s.Name, Method: methods})
	}
	return part
}

func onlyKept[T named](kept map[protoreflect.FullName]bool, parent protoreflect.FullName, items []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !kept[parent.Append(protoreflect.Name(item.GetName()))] })
}

// withoutCustomOptions encodes set less the options whose definitions were cut.
func withoutCustomOptions(set *descriptorpb.FileDescriptorSet) ([]byte, error) {
	data, err := proto.Marshal(set)
	if err != nil {
		return nil, err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true, Resolver: new(protoregistry.Types)}).Unmarshal(data, set); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(set)
}
