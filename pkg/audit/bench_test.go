package audit

import (
	"runtime"
	"testing"
)

func BenchmarkAppend(b *testing.B) {
	l, r := open(b, optionsFor(b, newCA(b), "refund")), decision(1)
	b.ReportAllocs()
	for b.Loop() {
		must(l.Append(r))
	}
}

func BenchmarkAppendSynced64(b *testing.B) {
	l, r := open(b, optionsFor(b, newCA(b), "refund")), decision(1)
	b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			must(l.AppendSynced(r))
		}
	})
}

func BenchmarkDigest(b *testing.B) {
	l, content := open(b, optionsFor(b, newCA(b), "refund")), make([]byte, 256)
	b.ReportAllocs()
	for b.Loop() {
		l.Digest(content)
	}
}

// BenchmarkMillion reads a log of a million decisions.
func BenchmarkMillion(b *testing.B) {
	const records = 1_000_000
	ca := newCA(b)
	options := optionsFor(b, ca, "refund")
	l := open(b, options)
	for i := range records {
		r := decision(i)
		r.CorrelationID = randomHex(32)
		must(l.Append(r))
	}
	check(l.Close())
	b.Run("verify", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			mustVerify(b, ca, options.Dir)
		}
		b.ReportMetric(records*float64(b.N)/b.Elapsed().Seconds(), "records/s")
	})
	for name, filter := range map[string]Filter{
		"newest 100":        {Caller: "support"},
		"no such trace":     {CorrelationID: randomHex(32)},
		"no denial":         {Caller: "support", Decision: Deny},
		"no such tool":      {Tool: "refund/issue*"},
		"none of two kinds": {Kinds: []Kind{KindVerdict, KindContract}},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(Newest(options.Dir, filter, 0, 100))
			}
		})
	}
	b.Run("reopen", func(b *testing.B) {
		for b.Loop() {
			check(must(Open(options)).Close())
		}
	})
}
