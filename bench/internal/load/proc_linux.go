package load

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// tick is the unit of /proc/PID/stat on every Linux port that Go supports.
const tick = 10 * time.Millisecond

// CPU returns the user and system time that processes and their children have taken.
func CPU(pids []int) (total time.Duration) {
	for _, pid := range withChildren(pids) {
		stat := procFile(pid, "stat")
		if fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(fields) > 12 {
			total += time.Duration(number(fields[11])+number(fields[12])) * tick
		}
	}
	return total
}

// Resident returns, in bytes, the resident memory of the largest of the processes with its children.
func Resident(pids []int) int { return largest(pids, "VmRSS:") }

// Peak is Resident at its highest since ResetPeak.
func Peak(pids []int) int { return largest(pids, "VmHWM:") }

// ResetPeak makes the kernel forget the processes' highest resident memory.
func ResetPeak(pids []int) error {
	for _, pid := range withChildren(pids) {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0); err != nil {
			return err
		}
	}
	return nil
}

func largest(pids []int, label string) (most int) {
	for _, parent := range pids {
		total := 0
		for _, pid := range withChildren([]int{parent}) {
			if _, rest, found := strings.Cut(procFile(pid, "status"), label); found {
				total += number(strings.Fields(rest)[0]) << 10
			}
		}
		most = max(most, total)
	}
	return most
}

func withChildren(pids []int) (all []int) {
	for _, pid := range pids {
		all = append(all, pid)
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is valid
		for _, list := range lists {
			text, _ := os.ReadFile(list) // a thread may have ended
			for child := range strings.FieldsSeq(string(text)) {
				all = append(all, withChildren([]int{number(child)})...)
			}
		}
	}
	return all
}

// procFile returns nothing for a process that has ended.
func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func number(digits string) int {
	n, _ := strconv.Atoi(digits) // the kernel wrote them
	return n
}

// sleepUntil asks the kernel, since Go's timers may wake a millisecond late.
func sleepUntil(due time.Time) {
	for wait := time.Until(due); wait > 0; wait = time.Until(due) {
		span := syscall.NsecToTimespec(wait.Nanoseconds())
		_ = syscall.Nanosleep(&span, nil) // if interrupted, sleep again
	}
}
