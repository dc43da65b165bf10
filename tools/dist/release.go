package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const versionSymbol = "github.com/postern/postern/internal/cli.release"

type release struct {
	source, out, work string
	version           string
	platforms         []platform
	trimPath          bool
}

type platform struct{ os, arch string }

var host = platform{runtime.GOOS, runtime.GOARCH}

func parsePlatforms(list string) (platforms []platform, err error) {
	for item := range strings.SplitSeq(list, ",") {
		system, arch, found := strings.Cut(item, "/")
		if !found {
			return nil, fmt.Errorf("%q is not a platform; write OS/ARCH, as in %s", item, allPlatforms)
		}
		platforms = append(platforms, platform{system, arch})
	}
	return platforms, nil
}

func (p platform) String() string { return p.os + "_" + p.arch }

func (p platform) program() string {
	if p.os == "windows" {
		return "sidecar.exe"
	}
	return "sidecar"
}

// build compiles the static binary for p, and returns its path. Settings that
// would change its bytes are fixed, whatever the environment says.
func (r *release) build(p platform) (string, error) {
	path := filepath.Join(r.work, p.String(), p.program())
	cmd := exec.Command("go", "build", fmt.Sprintf("-trimpath=%t", r.trimPath), "-buildvcs=false",
		"-ldflags=-s -w -X "+versionSymbol+"="+r.version, "-o", path, "./cmd/sidecar")
	cmd.Dir, cmd.Stderr = r.source, os.Stderr
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-mod=readonly", "GOWORK=off")
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("building for %s: %w", p, err)
	}
	return path, nil
}

func (r *release) binary(p platform) (file, error) {
	path, err := r.build(p)
	if err != nil {
		return file{}, err
	}
	data, err := os.ReadFile(path)
	return file{name: p.program(), mode: 0o755, data: data}, err
}

func (r *release) sourceFile(name string) (file, error) {
	data, err := os.ReadFile(filepath.Join(r.source, name))
	return file{name: name, mode: 0o644, data: data}, err
}

// name is that of one of the release's files, without its folder.
func (r *release) name(suffix string) string { return "postern_" + r.version + "_" + suffix }

func (r *release) write(suffix string, data []byte) error {
	path := filepath.Join(r.out, r.name(suffix))
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	fmt.Println(path)
	return nil
}

// writeChecksums covers every file of this version that is there, in the form that sha256sum reads.
func (r *release) writeChecksums() error {
	const suffix = "checksums.txt"
	entries, err := os.ReadDir(r.out)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, r.name("")) && name != r.name(suffix) {
			data, err := os.ReadFile(filepath.Join(r.out, name))
			if err != nil {
				return err
			}
			sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
		}
	}
	return r.write(suffix, sums)
}
