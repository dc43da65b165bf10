package main

import (
	"fmt"
	"os/exec"
)

var completions = []struct{ shell, name string }{
	{"bash", "sidecar.bash"}, {"zsh", "_sidecar"}, {"fish", "sidecar.fish"}, {"powershell", "sidecar.ps1"},
}

func (r *release) writeArchives() error {
	shared, err := r.completions()
	if err != nil {
		return err
	}
	for _, name := range []string{"LICENSE", "README.md", "CHANGELOG.md"} {
		f, err := r.sourceFile(name)
		if err != nil {
			return err
		}
		shared = append(shared, f)
	}
	for _, p := range r.platforms {
		if err := r.writeArchive(p, shared); err != nil {
			return err
		}
	}
	return nil
}

func (r *release) completions() (files []file, err error) {
	sidecar, err := r.build(host)
	if err != nil {
		return nil, err
	}
	for _, c := range completions {
		script, err := exec.Command(sidecar, "completion", c.shell).Output()
		if err != nil {
			return nil, fmt.Errorf("sidecar completion %s: %w", c.shell, err)
		}
		files = append(files, file{name: "completions/" + c.name, mode: 0o644, data: script})
	}
	return files, nil
}

// writeArchive puts everything in one folder, named like the archive.
func (r *release) writeArchive(p platform, shared []file) error {
	binary, err := r.binary(p)
	if err != nil {
		return err
	}
	files := append([]file{binary}, shared...)
	for i := range files {
		files[i].name = r.name(p.String()) + "/" + files[i].name
	}
	pack, extension := packTarGz, ".tar.gz"
	if p.os == "windows" {
		pack, extension = packZip, ".zip"
	}
	archive, err := pack(files)
	if err != nil {
		return err
	}
	return r.write(p.String()+extension, archive)
}
