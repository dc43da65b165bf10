package main

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const nonRoot = 65532

// writeImage writes a tar of an OCI layout that holds one multi-architecture image.
func (r *release) writeImage() error {
	index, err := r.index()
	if err != nil {
		return err
	}
	dir, err := layout.Write(filepath.Join(r.work, "layout"), empty.Index)
	if err != nil {
		return err
	}
	if err := dir.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": r.version})); err != nil {
		return err
	}
	files, err := filesIn(os.DirFS(string(dir)))
	if err != nil {
		return err
	}
	archive, err := packTar(files)
	if err != nil {
		return err
	}
	return r.write("image.tar", archive)
}

func (r *release) index() (v1.ImageIndex, error) {
	var images []mutate.IndexAddendum
	for _, p := range slices.DeleteFunc(slices.Clone(r.platforms), func(p platform) bool { return p.os != "linux" }) {
		image, err := r.image(p)
		if err != nil {
			return nil, err
		}
		images = append(images, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}}})
	}
	if len(images) == 0 {
		return nil, errors.New("an image needs a Linux platform; add one to -platforms")
	}
	return mutate.AppendManifests(empty.Index, images...), nil
}

func (r *release) image(p platform) (v1.Image, error) {
	layer, err := r.layer(p)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/sidecar"}, User: fmt.Sprintf("%d:%[1]d", nonRoot), WorkingDir: "/var/lib/postern",
			Labels: map[string]string{
				"org.opencontainers.image.title":    "Postern",
				"org.opencontainers.image.version":  r.version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}, CreatedBy: "make image"}})
}

// layer is the whole file system. Its user can write only to /tmp and its working directory.
func (r *release) layer(p platform) (v1.Layer, error) {
	binary, err := r.binary(p)
	if err != nil {
		return nil, err
	}
	licence, err := r.sourceFile("LICENSE")
	if err != nil {
		return nil, err
	}
	packed, err := packTarGz([]file{
		binary, licence,
		{name: "etc/", mode: 0o755},
		{name: "etc/passwd", mode: 0o644, data: fmt.Appendf(nil, "postern:x:%d:%[1]d::/var/lib/postern:/sbin/nologin\n", nonRoot)},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, data: publicRoots()},
		{name: "tmp/", mode: 0o1777},
		{name: "var/", mode: 0o755},
		{name: "var/lib/", mode: 0o755},
		{name: "var/lib/postern/", mode: 0o700, owner: nonRoot},
	})
	if err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }, tarball.WithMediaType(types.OCILayer))
}

// publicRoots is Mozilla's list, less the roots that it trusts only under
// conditions, which a PEM file cannot state.
func publicRoots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

func filesIn(dir fs.FS) (files []file, err error) {
	err = fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(dir, name)
		files = append(files, file{name: name, mode: 0o644, data: data})
		return err
	})
	return files, err
}
