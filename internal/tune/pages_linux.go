package tune

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// releaseStartUpPages unmaps the pages of the binary that the process has read.
// Initialising packages touches most of them once; those that serve calls come
// back from the page cache as they are needed. It is only an economy, so errors
// are ignored.
func releaseStartUpPages() {
	binary, _ := os.Executable()
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, m := range unchangedMappings(string(smaps), binary) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// unchangedMappings returns the mappings of a file that cannot be written and
// never were: relocations or a debugger's breakpoints would be lost otherwise.
func unchangedMappings(smaps, file string) (found []mapping) {
	var m mapping
	readOnly := false
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &m.start, &m.end)
			readOnly = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+file+"\n")
		case readOnly && fields[0] == "Anonymous:" && fields[1] == "0":
			found = append(found, m)
		}
	}
	return found
}
