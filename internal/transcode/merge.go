package transcode

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Merge reads FileDescriptorSets that include their imports, and may each hold
// a part of one file. Where two declare one name, the first wins.
func Merge(sets [][]byte) (*protoregistry.Files, error) {
	var merged descriptorpb.FileDescriptorSet
	for _, data := range sets {
		var set descriptorpb.FileDescriptorSet
		if err := proto.Unmarshal(data, &set); err != nil {
			return nil, fmt.Errorf("not a binary FileDescriptorSet: %w", err)
		}
		merged.File = union(merged.File, set.File, mergeFile)
	}
	return protodesc.NewFiles(&merged)
}

func mergeFile(into, from *descriptorpb.FileDescriptorProto) {
	for _, path := range from.Dependency {
		if !slices.Contains(into.Dependency, path) {
			into.Dependency = append(into.Dependency, path)
		}
	}
	into.MessageType = union(into.MessageType, from.MessageType, nil)
	into.EnumType = union(into.EnumType, from.EnumType, nil)
	into.Extension = union(into.Extension, from.Extension, nil)
	into.Service = union(into.Service, from.Service, func(into, from *descriptorpb.ServiceDescriptorProto) {
		into.Method = union(into.Method, from.Method, nil)
	})
}

// union adds the items with new names, and joins the others if join is set.
func union[T named](items, more []T, join func(into, from T)) []T {
	for _, item := range more {
		if i := slices.IndexFunc(items, func(have T) bool { return have.GetName() == item.GetName() }); i < 0 {
			items = append(items, item)
		} else if join != nil {
			join(items[i], item)
		}
	}
	return items
}

// Linked returns a FileDescriptorSet for those of the named services and messages that are
// compiled into this program.
func Linked(names ...string) ([]byte, error) {
	var files []protoreflect.FileDescriptor
	for _, name := range names {
		if d, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name)); err == nil {
			files = append(files, d.ParentFile())
		}
	}
	return Set(files...)
}

// Set returns a FileDescriptorSet of files and all that they import.
func Set(files ...protoreflect.FileDescriptor) ([]byte, error) {
	var set descriptorpb.FileDescriptorSet
	seen := map[string]bool{}
	for queue := slices.Clone(files); len(queue) > 0; queue = queue[1:] {
		if file := queue[0]; !seen[file.Path()] {
			seen[file.Path()] = true
			set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
			for _, imported := range all(file.Imports()) {
				queue = append(queue, imported.FileDescriptor)
			}
		}
	}
	return proto.Marshal(&set)
}
