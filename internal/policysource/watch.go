package policysource

import (
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"sync"
	"time"

	"github.com/postern/postern/pkg/policy"
)

// A change is offered once settlePolls further polls have seen the same content, which is 400 to
// 600 ms after the last write.
const (
	pollInterval = 200 * time.Millisecond
	settlePolls  = 2
)

// Watcher is a Source that is kept current until Close.
type Watcher struct {
	*Source
	stop      context.CancelFunc
	following sync.WaitGroup
}

// Watch loads the policy at path as [Load] does, and then follows it until Close. It goes by
// content, so neither sizes, times nor symlinks can hide a change. onChange is as for [New].
func Watch(path string, onChange func(Change)) (*Watcher, error) {
	p, err := newPoller(path, onChange)
	if err != nil {
		return nil, err
	}
	w := &Watcher{Source: p.source}
	w.start(p.run)
	return w, nil
}

func (w *Watcher) start(follow func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	w.following.Go(func() { follow(ctx) })
}

// Close stops following, and waits for a running onChange to return. The last policy stays available.
func (w *Watcher) Close() {
	w.stop()
	w.following.Wait()
}

func (p *poller) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval): // Not a ticker: after a stall, two polls must not come at once.
			p.poll()
		}
	}
}

// version identifies what was at the path: the hash of its files, or why they could not be read.
type version struct {
	hash    uint64
	failure string
}

// poller decides when what is at a path is offered to a Source.
type poller struct {
	path          string
	source        *Source
	hash          maphash.Hash
	buffer        []byte
	offered, seen version
	steady        int // how many polls have confirmed seen
}

func newPoller(path string, onChange func(Change)) (*poller, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: a pipe or a device cannot be followed; put the policy in a file", path)
	}
	p := &poller{path: path, buffer: make([]byte, 32<<10)}
	files, err := Read(path)
	if err != nil {
		return nil, err
	}
	p.offered = p.versionOf(files, nil)
	p.source, err = New(files, onChange)
	return p, err
}

func (p *poller) poll() {
	if now := p.look(); now != p.seen {
		p.seen, p.steady = now, 0
		return
	}
	if p.steady++; p.steady >= settlePolls && p.seen != p.offered {
		p.offer()
	}
}

// offer offers the files if they are still the ones that settled.
func (p *poller) offer() {
	files, err := Read(p.path)
	if p.versionOf(files, err) != p.seen {
		return
	}
	if unfinished := beingWritten(files); unfinished != nil {
		if known := p.source.Problem(); known == nil || known.Error() != unfinished.Error() {
			p.source.Offer(nil, unfinished)
		}
		p.offered = version{}
		return
	}
	p.offered = p.seen
	p.source.Offer(files, err)
}

// beingWritten catches a writer that has paused for longer than the content takes to settle.
func beingWritten(files []policy.File) error {
	for _, file := range files {
		if openForWriting(file.Name) {
			return fmt.Errorf("%s: a program still has the file open for writing; it will be loaded once that closes it", file.Name)
		}
	}
	return nil
}

// look hashes the files without keeping them, so that an idle poll of a large policy makes no garbage.
func (p *poller) look() version {
	p.hash.Reset()
	return p.version(eachFile(p.path, func(name string, content io.Reader) error {
		size, err := io.CopyBuffer(&p.hash, content, p.buffer)
		p.endFile(name, int(size))
		return err
	}))
}

func (p *poller) versionOf(files []policy.File, err error) version {
	p.hash.Reset()
	for _, file := range files {
		_, _ = p.hash.Write(file.Data)
		p.endFile(file.Name, len(file.Data))
	}
	return p.version(err)
}

func (p *poller) endFile(name string, size int) { fmt.Fprintf(&p.hash, "\x00%s\x00%d\x00", name, size) }

func (p *poller) version(err error) version {
	if err != nil {
		return version{failure: err.Error()}
	}
	return version{hash: p.hash.Sum64()}
}
