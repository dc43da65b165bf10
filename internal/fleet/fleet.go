// Package fleet runs real sidecar processes on loopback, with a development CA
// and one policy file. The demo, the benchmarks and the tests are built on it.
package fleet

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"syscall"

	"github.com/postern/postern/pkg/authn/devca"
)

// TrustDomain is that of every workload in a fleet.
const TrustDomain = "example.org"

// Fleet is a directory with certs/, policy.yaml, and a folder for each sidecar.
type Fleet struct {
	Dir string
	CA  *devca.CA
	// Binary is the program that is run as `sidecar`, with Env added to its environment.
	Binary string
	Env    []string

	mu        sync.Mutex
	addresses map[string]string
	sidecars  []*Sidecar
}

// New makes a fleet in dir.
func New(dir, binary string) (*Fleet, error) {
	ca, err := devca.OpenOrInit(filepath.Join(dir, "certs"), TrustDomain)
	return &Fleet{Dir: dir, CA: ca, Binary: binary, addresses: map[string]string{}}, err
}

// Address returns a free loopback address, the same each time for one key. A
// sidecar serves mTLS at the address of its name.
func (f *Fleet) Address(key string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.addresses[key] == "" {
		f.addresses[key] = freeAddress()
	}
	return f.addresses[key]
}

// handedOut keeps a UDP socket on each port that has been given out, so that no
// other fleet, in this process or another, takes it while its TCP side is unused.
var handedOut sync.Map

// freeAddress picks below the ephemeral range, where no outgoing connection
// takes the port while its sidecar is starting or restarting.
func freeAddress() string {
	var address string
	for range 1000 {
		address = fmt.Sprintf("127.0.0.1:%d", 10000+rand.N(22000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		if handedOut.Store(address, claim); canListen(address) {
			break
		}
	}
	return address // if none was free, whoever listens will say why
}

func canListen(address string) bool {
	// A child forked meanwhile would hold the port until it execs. On some other
	// systems package net takes this lock itself, and twice could deadlock.
	if runtime.GOOS == "linux" {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	l, err := net.Listen("tcp", address)
	return err == nil && l.Close() == nil
}

var placeholder = regexp.MustCompile(`@[\w./-]+@`)

// Expand replaces each @KEY@ in text by Address(KEY).
func (f *Fleet) Expand(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(m string) string { return f.Address(m[1 : len(m)-1]) })
}

// PolicyFile returns the path of the policy that sidecars load by default.
func (f *Fleet) PolicyFile() string { return filepath.Join(f.Dir, "policy.yaml") }

// WritePolicy replaces the policy by Expand(text), in one step.
func (f *Fleet) WritePolicy(text string) error {
	next := filepath.Join(f.Dir, ".policy.next")
	if err := os.WriteFile(next, []byte(f.Expand(text)), 0o600); err != nil {
		return err
	}
	return os.Rename(next, f.PolicyFile())
}

// Close stops every sidecar that is still running.
func (f *Fleet) Close() error {
	f.mu.Lock()
	sidecars := f.sidecars
	f.mu.Unlock()
	errs := make([]error, len(sidecars))
	var wg sync.WaitGroup
	for i, s := range sidecars {
		wg.Go(func() { errs[i] = s.Stop() })
	}
	wg.Wait()
	return errors.Join(errs...)
}
