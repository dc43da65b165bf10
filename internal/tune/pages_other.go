//go:build !linux

package tune

// releaseStartUpPages leaves the binary's pages to the operating system.
func releaseStartUpPages() {}
