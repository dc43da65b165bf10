// Command dist builds Postern's release archives and its container image. The
// same commit, version and Go toolchain give the same bytes on any machine.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
)

const allPlatforms = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64"

// versionForm fits a file name, a linker flag and an image tag.
var versionForm = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

func main() {
	var r release
	flag.StringVar(&r.source, "source", "../..", "the repository's root")
	flag.StringVar(&r.out, "out", "../../dist", "where to write")
	flag.StringVar(&r.version, "version", "", "the version that the binaries report")
	flag.BoolVar(&r.trimPath, "trimpath", true, "false shares the build cache with other builds, and is not reproducible")
	platforms := flag.String("platforms", allPlatforms, "what to build for; the image takes the Linux ones")
	flag.Parse()
	if err := r.run(strings.Join(flag.Args(), " "), *platforms); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func (r *release) run(target, platforms string) (err error) {
	write, known := map[string]func() error{"archives": r.writeArchives, "image": r.writeImage}[target]
	if !known {
		return errors.New("usage: dist [FLAGS] archives|image")
	}
	if !versionForm.MatchString(r.version) {
		return fmt.Errorf("the version %q must be letters, digits, dots and dashes; give one, as in `make dist VERSION=v1.0.0`", r.version)
	}
	if r.platforms, err = parsePlatforms(platforms); err != nil {
		return err
	}
	if r.work, err = os.MkdirTemp("", "postern-dist-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.work)
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return r.writeChecksums()
}
