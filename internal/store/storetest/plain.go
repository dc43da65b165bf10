//go:build !interop || !unix

package storetest

import "testing"

// Main runs a package's tests and returns their exit code.
func Main(m interface{ Run() int }) int { return m.Run() }

func runOnPostgres(*testing.T, func(*testing.T, *Database)) {}
