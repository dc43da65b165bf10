package audit

import (
	"strings"
	"sync"
	"time"
)

const (
	denialBurst  = 256 << 10 // bytes of full records that a quiet peer may cause at once
	denialRefill = 256       // and bytes a second after that
	denialCost   = 600       // charged before a record's size is known
	maxPeers     = 1024      // further peers share one allowance
	maxGroups    = 16        // summaries by tool for each peer and minute; as many again by reason
)

// AppendDenial is Append for a denial. Each peer, told by Subject, has an
// allowance of full records. Beyond it, denials are only counted, and written
// each minute and at Close as summaries; the Receipt is then zero.
func (l *Log) AppendDenial(r *Record) (Receipt, error) {
	if err := l.Err(); err == ErrClosed { //nolint:errorlint // never wrapped
		return Receipt{}, err
	}
	peer, full := l.denials.admit(r, l.options.now())
	if !full {
		return Receipt{}, nil
	}
	written, err := l.append(r)
	l.denials.charge(peer, written.size+tailLen-denialCost)
	return written.receipt, err
}

// summarize writes what AppendDenial counted. What it cannot write stays counted.
func (l *Log) summarize() error {
	for _, s := range l.denials.summaries(l.options.now()) {
		if _, err := l.appendAny(&s.record); err != nil {
			return err
		}
		l.denials.written(s)
	}
	return nil
}

type denials struct {
	mu    sync.Mutex
	peers map[string]*peer
}

type peer struct {
	subject   string // empty for the shared allowance
	allowance float64
	refilled  time.Time
	counts    map[group]*tally
}

type group struct{ gate, caller, service, tool, reason, rule string }

type tally struct {
	count uint64
	since time.Time
}

type summary struct {
	peer   *peer
	group  group
	record Record
}

// admit reports whether r is to be written in full, and counts it if not.
func (d *denials) admit(r *Record, now time.Time) (*peer, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.peer(clip(r.Subject, maxText), now)
	if p.refill(now); p.allowance < denialCost {
		p.count(r, now)
		return p, false
	}
	p.allowance -= denialCost
	return p, true
}

func (d *denials) charge(p *peer, bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p.allowance -= float64(bytes)
}

func (d *denials) peer(subject string, now time.Time) *peer {
	if d.peers[subject] == nil && len(d.peers) >= maxPeers {
		subject = ""
	}
	if d.peers == nil {
		d.peers = map[string]*peer{}
	}
	p := d.peers[subject]
	if p == nil {
		p = &peer{strings.Clone(subject), denialBurst, now, map[group]*tally{}}
		d.peers[p.subject] = p
	}
	return p
}

func (p *peer) refill(now time.Time) {
	p.allowance = min(denialBurst, p.allowance+max(now.Sub(p.refilled).Seconds(), 0)*denialRefill)
	p.refilled = now
}

// count adds r to the most exact group that there is room for.
func (p *peer) count(r *Record, now time.Time) {
	g := group{r.Gate, r.Caller, r.Service, r.Tool, r.Reason, r.Rule}.each(func(s string) string { return clip(s, maxText/4) })
	if p.subject == "" {
		g.caller = ""
	}
	if p.counts[g] == nil && len(p.counts) >= maxGroups {
		g = group{gate: g.gate, caller: g.caller, reason: g.reason}
	}
	if p.counts[g] == nil && len(p.counts) >= 2*maxGroups {
		g.reason, g.caller = "", ""
	}
	if p.counts[g] == nil {
		p.counts[g.each(strings.Clone)] = &tally{since: now} // a copy, or it would pin the whole request
	}
	p.counts[g].count++
}

func (g group) each(f func(string) string) group {
	return group{f(g.gate), f(g.caller), f(g.service), f(g.tool), f(g.reason), f(g.rule)}
}

// summaries returns what is counted, and forgets the peers that have been quiet.
func (d *denials) summaries(now time.Time) (all []summary) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for subject, p := range d.peers {
		if p.refill(now); p.allowance == denialBurst && len(p.counts) == 0 {
			delete(d.peers, subject)
		}
		for g, t := range p.counts {
			all = append(all, summary{p, g, Record{
				Kind: KindSummary, EventTime: t.since, Gate: g.gate, Caller: g.caller, Subject: subject,
				Service: g.service, Tool: g.tool, Decision: Deny, Reason: g.reason, Rule: g.rule, Count: t.count,
			}})
		}
	}
	return all
}

func (d *denials) written(s summary) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := s.peer.counts[s.group]
	if t.count -= s.record.Count; t.count == 0 {
		delete(s.peer.counts, s.group)
	}
}
