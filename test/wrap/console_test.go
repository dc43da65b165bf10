package wrap

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

func TestTheConsolesLinkGoesToTheLogAndNotToTheModel(t *testing.T) {
	d := newDesk(t)
	cmd := d.wrap()
	if pending := d.connect(cmd).expect("write", "APPROVAL_PENDING"); strings.Contains(pending, "/enter") {
		t.Fatalf("the model was told %s", pending)
	}
	var link string
	testbed.Eventually(t, "the log has a link", func() bool {
		log, _ := os.ReadFile(cmd.Stderr.(*os.File).Name())
		link = regexp.MustCompile(`http://[\d.:]+/enter\?code=\w+`).FindString(string(log))
		return link != ""
	})
	jar, _ := cookiejar.New(nil)
	for range 2 { // the inbox, and then Activity
		response, err := (&http.Client{Jar: jar}).Get(link)
		testbed.Must(t, err)
		page, _ := io.ReadAll(response.Body)
		if testbed.Must(t, response.Body.Close()); !strings.Contains(string(page), "server/write") {
			t.Fatalf("%s has no call: %s", link, page)
		}
		link = response.Request.URL.JoinPath("../activity").String()
	}
}
