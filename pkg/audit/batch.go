package audit

import (
	"runtime"
	"sync"

	"go.uber.org/zap/buffer"
)

// maxWrite bounds the bytes of one write, and so the memory that a burst leaves in use.
const maxWrite = 128 << 10

// pending is an encoded record on its way into the file. Log.mu guards all but body.
type pending struct {
	body    *buffer.Buffer
	settled bool
	link    link
	commit  *commit
	err     error
}

var pendings = sync.Pool{New: func() any { return new(pending) }}

// queue holds the records that wait for the next write.
type queue struct {
	mu      sync.Mutex
	waiting []*pending
}

func (q *queue) add(p *pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, p)
}

// take returns what is waiting, and collects what comes next in spare.
func (q *queue) take(spare []*pending) (taken []*pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken, q.waiting = q.waiting, spare[:0]
	return taken
}

// appendAny returns once r has reached the kernel. It first lets the other calls
// that are ready to run add their records, so that one system call serves them all.
func (l *Log) appendAny(r *Record) (appended, error) {
	p := pendings.Get().(*pending)
	*p = pending{body: encode(r)}
	defer pendings.Put(p)
	defer p.body.Free()
	l.queue.add(p)
	runtime.Gosched()

	l.mu.Lock()
	if !p.settled {
		l.flush()
	}
	l.mu.Unlock()
	if p.err != nil {
		return appended{}, p.err
	}
	return appended{l.receipt(p.link), p.body.Len(), p.commit}, nil
}

// flush settles all that is waiting. It needs Log.mu held.
func (l *Log) flush() {
	l.spare = l.queue.take(l.spare)
	for rest := l.spare; len(rest) > 0; {
		n := 0
		for size := 0; n < len(rest) && size < maxWrite; n++ {
			size += rest[n].body.Len()
		}
		l.settle(rest[:n])
		rest = rest[n:]
	}
}

func (l *Log) settle(batch []*pending) {
	now, err := l.prepare()
	if err == nil {
		err = l.write(now, batch...)
	}
	if err != nil {
		l.failures += uint64(len(batch))
	}
	for _, p := range batch {
		p.settled, p.commit, p.err = true, l.commit, err
	}
}
