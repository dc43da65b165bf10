//go:build interop

package console_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/test/console/scene"
)

func refund(shop, order string, amount int) string {
	return fmt.Sprintf(`{"shop":%q,"order":%q,"amount":%d}`, shop, order, amount)
}

// resume has the agent resume a call, and checks its answer and all that the tool server has seen.
func resume(t *testing.T, s *scene.Scene, id, answer string, refunded ...string) {
	t.Helper()
	if out := s.Resume(id); !strings.Contains(out.Stdout, answer) || !slices.Equal(s.Refunded(), refunded) {
		t.Fatalf("the agent got %+v and the tool server %v; want %s and %v", out, s.Refunded(), answer, refunded)
	}
}

func TestAPersonJudgesCallsAsTheyArrive(t *testing.T) {
	s := scene.New(t)
	b := newBrowser(t).do("open", s.Console("lena")()).do("see", "Nothing is waiting").do("see", "Live")

	first := refund("north", "<script>alert(1)</script>", 901)
	id := s.Ask(first)
	asked := time.Now()
	b.do("see", "901")
	t.Logf("the call was on the page %s after it asked", time.Since(asked))
	b.do("press", "j").do("press", "Enter").do("see", "Refund 901").do("see", "<script>alert(1)</script>")
	b.do("fill", "[name=comment]", "Checked").do("press", "Enter").do("press", "Tab")
	resume(t, s, id, `"ask"`)
	b.do("click", "h1").do("press", "a").do("press", "Enter").do("see", "It runs once")
	resume(t, s, id, `"allow"`, first)

	id = s.Ask(refund("north", "A-2", 902))
	b.do("click", ".queue a:has-text('902')").do("see", "Refund 902")
	b.do("press", "r").do("type", "FIN-7").do("press", "Enter").do("see", "rejected it under FIN-7")
	resume(t, s, id, "FIN-7", first)

	third := refund("north", "A-3", 903)
	id = s.Ask(third)
	b.do("look", "390", "844", "dark").do("click", ".back").do("click", ".queue a:has-text('903')").do("click", "text=Ask for information")
	b.do("fill", "[name=needs]", "Which invoice?").do("click", "text=Send to the agent").do("see", "asked for information")
	resume(t, s, id, "Which invoice?", first)
	s.CLI("approvals", "answer", id, "Invoice 12", "--addr", s.Support.Addr)
	b.do("see", "This call has changed").do("click", "[data-key=a]").do("see", "was not taken").do("see", "Invoice 12")
	resume(t, s, id, `"ask"`, first)
	b.do("click", "[data-key=a]").do("see", "It runs once")
	resume(t, s, id, `"allow"`, first, third)
}

func startProvider(t *testing.T, s *scene.Scene, redirect string) {
	cmd := exec.Command("node", "provider.js", s.Issuer, redirect)
	cmd.Stderr = os.Stderr
	testbed.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	testbed.Eventually(t, "the provider listens", func() bool {
		conn, err := net.Dial("tcp", s.Address("provider"))
		return err == nil && conn.Close() == nil
	})
}

func TestATeamSignsInAtACertifiedProvider(t *testing.T) {
	s := scene.New(t)
	origin, secret := "https://"+s.Address("console"), filepath.Join(s.Dir, "secret")
	startProvider(t, s, origin+"/callback")
	testbed.Must(t, os.WriteFile(secret, []byte("a secret for tests\r\n"), 0o600))
	web, err := s.Identity("web") // the browser accepts any certificate
	testbed.Must(t, err)
	s.Console("portal", "--listen", s.Address("console"), "--url", origin, "--tls-cert", web+"/svid.pem", "--tls-key", web+"/svid_key.pem",
		"--oidc-issuer", s.Issuer, "--oidc-client-id", "console", "--oidc-secret-file", secret)()
	north := refund("north", "A-1", 901)
	id, south := s.Ask(north), s.Ask(refund("south", "A-2", 902))

	b := newBrowser(t).do("open", origin+"/inbox?id="+id).do("click", "a:has-text('Sign in')").do("fill", "[name=login]", "mei").do("press", "Enter")
	b.do("see", "Mei Lin").do("see", "Live").do("click", "[data-key=a]").do("see", "mei approved")
	resume(t, s, id, `"allow"`, north)
	b.do("open", "inbox?id="+south).do("see", "APPROVAL_NOT_FOUND").do("see", "Nothing is waiting")
	b.do("open", "activity").do("see", "#mei").do("click", "text=Sign out").do("see", "Sign in to judge")
	b.do("open", "inbox").do("see", "Sign in to judge")
}

// populate gives each page something to show, and returns a call that has run and one that waits.
func populate(t *testing.T, s *scene.Scene) (done, waiting string) {
	s.Delegate("lead", "{task: restock-42, goal: Restock brake pads in every shop, holder: worker, tools: [inventory/*], max_calls: 20, max_failures: 3, ttl: 8h}")
	s.Delegate("worker", "{task: restock-42-north, parent: restock-42, goal: Find pads for the north shop, holder: picker, tools: [inventory/find_part], scope: {shop: [north]}, max_calls: 5}")
	for i, shop := range []string{"north", "south", "north", "west", "south"} {
		_, _ = s.Support.Call("refunds/read_order", fmt.Sprintf(`{"shop":%q,"order":"A-10%d"}`, shop, i)) // west is denied
	}
	s.CLI(append([]string{"call", "inventory/find_part", "--task", "restock-42-north"}, s.Directly("picker")...)...)
	s.CLI(append([]string{"call", "inventory/reserve", `{"part":"BP-220","quantity":400}`, "--task", "restock-42"}, s.Directly("worker")...)...)
	ran := refund("south", "A-0977", 640)
	done = s.Ask(ran)
	s.CLI(append([]string{"approvals", "approve", done, "--remember"}, s.Directly("lena")...)...)
	resume(t, s, done, `"allow"`, ran)
	s.Ask(refund("north", "A-1038", 720))
	s.Ask(refund("north", "A-1040", 1200))
	return done, s.Ask(`{"shop":"north","order":"A-1042","amount":900,"note":"Arrived broken, see photo\u202egpj.exe"}`)
}

func TestEveryPageFitsADesktopAndAPhone(t *testing.T) {
	s := scene.New(t)
	done, waiting := populate(t, s)
	b := newBrowser(t).do("open", s.Console("lena", "--agent-log", s.Support.AuditDir())())
	view := func(name, words string) {
		t.Helper()
		for _, look := range [][]string{{"look", "390", "844", "dark"}, {"look", "1280", "800", "light"}} {
			b.do(look...).do("see", words).do("fits")
			if dir := os.Getenv("POSTERN_SCREENSHOTS"); dir != "" {
				b.do("shoot", filepath.Join(dir, name+"-"+look[1]+".png"))
			}
		}
	}
	b.do("see", "Live")
	view("inbox", "A-1040")
	b.do("open", "inbox?id="+waiting).do("click", "text=Suggested rule").do("click", "text=Reject…")
	view("approval", "Arrived broken")
	b.do("open", "inbox?id="+done).do("click", "text=Identity and references").do("click", "text=Follow this call")
	view("call", "Its receipt matches")
	for _, page := range [][3]string{
		{"remembered", "remembered", "uses are left"}, {"activity", "activity?period=1h", "OUT_OF_SCOPE"},
		{"access", "access?agent=support&tool=refunds/issue_refund", "If no rule matches"}, {"contracts", "contracts", "restock-42-north"},
	} {
		b.do("open", page[1])
		view(page[0], page[2])
	}
	testbed.Must(t, s.Inventory.Stop())
	b.do("open", "contracts")
	view("down", "is down")
	b.do("click", "text=Sign out")
	view("door", "Print a new link")
}
