//go:build !linux

package policysource

// openForWriting reports whether some process is known to have the file open for writing, which
// only Linux tells.
func openForWriting(string) bool { return false }
