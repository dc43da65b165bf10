package audit

import "iter"

// Merge interleaves logs by time, and keeps each log's own order.
func Merge(logs ...iter.Seq2[*Entry, error]) iter.Seq2[*Entry, error] {
	if len(logs) == 1 {
		return logs[0]
	}
	return func(yield func(*Entry, error) bool) {
		sources := make([]*source, len(logs))
		for i, log := range logs {
			next, stop := iter.Pull2(log)
			defer stop()
			sources[i] = &source{next: next}
			sources[i].advance()
		}
		for s := earliest(sources); s != nil && yield(s.entry, s.err); s = earliest(sources) {
			s.advance()
		}
	}
}

type source struct {
	next  func() (*Entry, error, bool)
	entry *Entry
	err   error
}

func (s *source) advance() { s.entry, s.err, _ = s.next() }

func earliest(sources []*source) (first *source) {
	for _, s := range sources {
		if s.err != nil {
			return s
		}
		if s.entry != nil && (first == nil || s.entry.Time.Before(first.entry.Time)) {
			first = s
		}
	}
	return first
}
