//go:build unix

package console_test

import (
	"bufio"
	"io"
	"os"
	"regexp"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

func TestTheDemoGivesALinkToAllFourPages(t *testing.T) {
	cmd := testbed.New(t, "version: 1").Command("demo", "--keep")
	stdout, err := cmd.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Signal(os.Interrupt); _, _ = io.Copy(io.Discard, stdout); _ = cmd.Wait() })
	var link string
	for lines := bufio.NewScanner(stdout); link == "" && lines.Scan(); {
		link = regexp.MustCompile(`http://\S+/enter\S+`).FindString(lines.Text())
	}
	b := enter(t, link)
	b.post("judge", b.get("inbox").says("Pay 750 to shop-A").form("verdict", "approve")).says("finance approved")
	b.get("activity").says("payouts/pay", "refund-reader/refund.read")
	b.get("access").says("by contract", "refund.write not granted")
	b.get("contracts").says("T-1")
}
