package detect

import (
	"fmt"
	"strings"
	"testing"
)

const (
	englishText = "The fund returned 4.2% in the quarter to 2026-03-31, ahead of its benchmark. Order 20260331004512 " +
		"settled at 1.2345 a share; see the prospectus for risks, fees and the manager's outlook on interest rates.\n"
	chineseText = "本基金（代码159511）截至2026年3月31日的单位净值为1.2345元，过去一个季度上涨4.2%。基金管理人提示：" +
		"过往业绩不预示未来表现，投资者应当认真阅读基金合同和招募说明书，并根据自身风险承受能力作出决定。\n"
)

var ordinary = [][2]string{
	{"english", englishText},
	{"chinese", chineseText},
	{"with_findings", strings.Repeat(englishText+chineseText, 4) + "请联系13800138000或 desk@example.com\n"},
}

func fill(unit string, size int) string { return strings.Repeat(unit, size/len(unit)) }

func benchmark(b *testing.B, name, text string, f func(string)) {
	b.Run(name, func(b *testing.B) {
		b.SetBytes(int64(len(text)))
		b.ReportAllocs()
		for b.Loop() {
			f(text)
		}
	})
}

func BenchmarkRedact(b *testing.B) {
	for _, c := range ordinary {
		benchmark(b, c[0], fill(c[1], 64<<10), func(text string) { everything.Redact(text) })
	}
}

func BenchmarkForbid(b *testing.B) {
	ps := phrases(b, "guaranteed return", "保本保收益")
	for _, c := range ordinary[:2] {
		benchmark(b, c[0], fill(c[1], 64<<10), func(text string) { ps.Find(text) })
	}
}

// BenchmarkHostileText shows that cost is linear: each text has the same MB/s at both sizes.
func BenchmarkHostileText(b *testing.B) {
	units := []string{
		"1", "1 ", "+1-", "a@", "a.", "@a.", "sk-", "eyJ.", "eyJa-", `\`, `\ud800`, "%e4", ":", ": ", `="`, "://", "a:",
		"password=", "-----BEGIN ", "Bearer ", "\u200b", "１", "é", "13800138000 ",
	}
	ps := phrases(b, "a a a b")
	for _, unit := range units {
		for _, size := range []int{16 << 10, 256 << 10} {
			benchmark(b, fmt.Sprintf("%+q/%d", unit, size), fill(unit, size), func(text string) { ps.Find(everything.Redact(text)) })
		}
	}
}
