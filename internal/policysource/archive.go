package policysource

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/policy"
)

// A ConfigMap holds a policy either as plain *.yaml keys or as one key policy.vN.zip. Version 1 is
// a ZIP archive of the policy's files, under their base names.
const (
	archiveKey  = "policy.v1.zip"
	maxUnpacked = yamlfile.MaxSize
)

var errTooLarge = fmt.Errorf("the policy's files are over %d MiB together; register agents by prefix (spiffe://example.org/team/*)", maxUnpacked>>20)

func pack(files []policy.File) ([]byte, error) {
	var packed bytes.Buffer
	archive, size := zip.NewWriter(&packed), 0
	for _, file := range files {
		if size += len(file.Data); size > maxUnpacked {
			return nil, errTooLarge
		}
		member, err := archive.Create(filepath.Base(file.Name))
		if err != nil {
			return nil, err
		}
		_, _ = member.Write(file.Data) // Close reports it
	}
	err := archive.Close()
	if packed.Len() > kube.MaxData {
		err = fmt.Errorf("the policy compresses to %d KiB, and a ConfigMap holds %d; register agents by prefix (spiffe://example.org/team/*)", packed.Len()>>10, kube.MaxData>>10)
	}
	return packed.Bytes(), err
}

// policyKeys returns the sorted keys that hold a policy in any format.
func policyKeys(m *kube.ConfigMap) []string {
	if m == nil {
		return nil
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(m.Data)), maps.Keys(m.BinaryData))
	slices.Sort(keys)
	return slices.DeleteFunc(keys, func(key string) bool { return !isPolicyFile(key) && !isArchive(key) })
}

func isArchive(key string) bool {
	return strings.HasPrefix(key, "policy.v") && strings.HasSuffix(key, ".zip")
}

// unpack returns the policy's files in a ConfigMap, which is nil if there is none.
func unpack(ref kube.Ref, m *kube.ConfigMap) (files []policy.File, err error) {
	switch keys := policyKeys(m); {
	case m == nil:
		err = errors.New("it does not exist; create it with `sidecar policy publish`")
	case len(keys) == 0:
		err = errors.New("it holds no policy; put one there with `sidecar policy publish`")
	case !slices.ContainsFunc(keys, isArchive):
		for _, key := range keys {
			files = append(files, policy.File{Name: key, Data: append([]byte(m.Data[key]), m.BinaryData[key]...)})
		}
	case len(keys) > 1:
		err = fmt.Errorf("it holds both %s and %s; publish again, which leaves one", keys[0], keys[1])
	case keys[0] != archiveKey:
		err = fmt.Errorf("%s is a format that this version cannot read; upgrade the sidecar", keys[0])
	default:
		files, err = unzip(m.BinaryData[archiveKey])
	}
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", ref, err)
	}
	for i := range files {
		files[i].Name = ref.String() + "/" + files[i].Name
	}
	return files, nil
}

func unzip(packed []byte) (files []policy.File, err error) {
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil || len(archive.File) == 0 {
		return nil, damaged(cmp.Or(err, io.ErrUnexpectedEOF))
	}
	room := uint64(maxUnpacked)
	for _, member := range archive.File {
		if member.UncompressedSize64 > room { // the reader holds each member to its stated size
			return nil, errTooLarge
		}
		room -= member.UncompressedSize64
		data, err := readMember(member)
		if err != nil {
			return nil, damaged(err)
		}
		files = append(files, policy.File{Name: member.Name, Data: data})
	}
	return files, nil
}

func readMember(member *zip.File) ([]byte, error) {
	content, err := member.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func damaged(err error) error {
	return fmt.Errorf("%s is damaged (%w); publish again", archiveKey, err)
}
