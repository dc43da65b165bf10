package tune

import (
	"slices"
	"testing"
)

func TestOnlyUnchangedPagesOfTheBinaryAreReleased(t *testing.T) {
	const smaps = `00400000-00500000 r-xp 00000000 fe:00 7   /opt/my app/sidecar
Rss:        900 kB
Anonymous:    0 kB
00500000-00600000 r--p 00100000 fe:00 7   /opt/my app/sidecar
Anonymous:    8 kB
00600000-00700000 rw-p 00200000 fe:00 7   /opt/my app/sidecar
Anonymous:    0 kB
00700000-00800000 r--s 00000000 fe:00 9   /data/store.db
Anonymous:    0 kB
`
	if got := unchangedMappings(smaps, "/opt/my app/sidecar"); !slices.Equal(got, []mapping{{0x400000, 0x500000}}) {
		t.Errorf("got %x", got)
	}
}
