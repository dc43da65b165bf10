//go:build interop

// Package release_test installs Postern in each way that it ships, for this machine's platform.
package release_test

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/testbed"
)

const (
	checkout = "../../.."
	module   = "github.com/postern/postern"
	version  = "v1.2.3-test"
	prefix   = "postern_" + version + "_"
)

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", command, err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	testbed.Must(t, err)
	return data
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// release runs a make target twice, checks that it gave the same files, and returns their folder.
func release(t *testing.T, target string) (dir string) {
	var sums []string
	for range 2 {
		dir = t.TempDir()
		run(t, checkout, "make", target, "DIST="+dir, "VERSION="+version, "ARGS=-trimpath=false -platforms="+runtime.GOOS+"/"+runtime.GOARCH)
		sums = append(sums, string(read(t, dir, prefix+"checksums.txt")))
	}
	if sums[0] != sums[1] {
		t.Errorf("two builds differ: %q", sums)
	}
	wantText(t, run(t, dir, "sha256sum", "--check", prefix+"checksums.txt"), ": OK")
	return dir
}

func wantDemo(t *testing.T, binary, version string) {
	elsewhere := t.TempDir()
	wantText(t, run(t, elsewhere, binary, "version"), version)
	wantText(t, run(t, elsewhere, binary, "demo"), "NOT_GRANTED", "unbroken chain")
}

func TestTheArchive(t *testing.T) {
	dir, name := release(t, "dist"), prefix+runtime.GOOS+"_"+runtime.GOARCH
	run(t, dir, "tar", "xzf", name+".tar.gz")
	wantText(t, string(read(t, dir, name, "LICENSE")), "Apache License")
	wantText(t, run(t, filepath.Join(dir, name), "bash", "-c", "source completions/sidecar.bash && complete -p sidecar"), "sidecar")
	for _, script := range []string{"_sidecar", "sidecar.fish", "sidecar.ps1"} {
		wantText(t, string(read(t, dir, name, "completions", script)), "completion for sidecar")
	}
	wantDemo(t, filepath.Join(dir, name, "sidecar"), version)
}

// object has the fields that the tests read from an OCI index, manifest, descriptor or configuration.
type object struct {
	MediaType, Digest, Architecture, User string
	Manifests, Layers                     []object
	Config, Platform                      *object
	Entrypoint                            []string
	RootFS                                *struct {
		DiffIDs []string `json:"diff_ids"`
	}
}

func parse(t *testing.T, text []byte) (o object) {
	testbed.Must(t, json.Unmarshal(text, &o, json.MatchCaseInsensitiveNames(true)))
	return o
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func TestTheImage(t *testing.T) {
	dir := release(t, "image")
	run(t, dir, "tar", "xf", prefix+"image.tar")
	path := func(o object) string { return filepath.Join(dir, "blobs", strings.Replace(o.Digest, ":", "/", 1)) }
	follow := func(o object) object {
		blob := read(t, path(o))
		wantText(t, digest(blob), o.Digest)
		return parse(t, blob)
	}
	image := follow(parse(t, read(t, dir, "index.json")).Manifests[0]).Manifests[0]
	manifest := follow(image)
	settings, layer := follow(*manifest.Config), manifest.Layers[0]
	if c := settings.Config; c.User != "65532:65532" || !slices.Equal(c.Entrypoint, []string{"/sidecar"}) || image.Platform.Architecture != runtime.GOARCH {
		t.Errorf("the image for %+v has the settings %+v", image.Platform, c)
	}
	wantText(t, layer.MediaType, "vnd.oci.image.layer.v1.tar+gzip")
	wantText(t, digest([]byte(run(t, dir, "sh", "-c", `gunzip < "$0"`, path(layer)))), settings.RootFS.DiffIDs[0])

	root := t.TempDir()
	run(t, root, "tar", "xzf", path(layer))
	if !x509.NewCertPool().AppendCertsFromPEM(read(t, root, "etc/ssl/certs/ca-certificates.crt")) {
		t.Error("the image has no CA roots")
	}
	program, err := elf.NewFile(bytes.NewReader(read(t, root, "sidecar")))
	testbed.Must(t, err)
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
	wantDemo(t, filepath.Join(root, "sidecar"), version)
}

func TestGoInstallFromAGitURL(t *testing.T) {
	repository, bin := t.TempDir(), t.TempDir()
	run(t, checkout, "git", "clone", "--quiet", "--bare", ".", repository)
	commit := run(t, repository, "git", "rev-parse", "HEAD")[:12]
	for name, value := range map[string]string{
		"GOBIN": bin, "GOPRIVATE": module, "CGO_ENABLED": "0", "GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_COUNT": "1",
		"GIT_CONFIG_KEY_0": "url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
	} {
		t.Setenv(name, value)
	}
	run(t, bin, "go", "install", module+"/cmd/sidecar@"+commit)
	binary := filepath.Join(bin, "sidecar")
	// A tagged commit reports its tag, and any other a version that ends in its hash.
	wantDemo(t, binary, cmp.Or(strings.TrimSpace(run(t, repository, "git", "tag", "--points-at", commit, "v*")), commit))
}
