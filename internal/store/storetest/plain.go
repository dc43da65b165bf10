//go:build !interop || !unix

package storetest

// Main runs a package's tests and returns their exit code.
func Main(m interface{ Run() int }) int { return m.Run() }

var kinds = []kind{{"sqlite", SQLite}}
