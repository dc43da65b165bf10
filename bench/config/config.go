// Package config holds the contestants' configuration. In these files @KEY@
// stands for a loopback address, and paths start at the run's directory.
package config

import "embed"

//go:embed *.cfg *.env *.yaml
var files embed.FS

// Text returns a file of this directory, and panics if there is none.
func Text(name string) string {
	text, err := files.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return string(text)
}
