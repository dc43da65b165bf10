// Package console_test uses the console over HTTP, in front of real sidecars.
package console_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// browser keeps cookies, follows redirects, and resolves links against the last page.
type browser struct {
	*http.Client
	t  testing.TB
	at *url.URL
}

type page struct {
	*http.Response
	t    testing.TB
	html string
}

func newBrowser(t testing.TB) *browser {
	jar, err := cookiejar.New(nil)
	testbed.Must(t, err)
	return &browser{Client: &http.Client{Jar: jar}, t: t, at: &url.URL{}}
}

func enter(t testing.TB, link string) *browser {
	t.Helper()
	b := newBrowser(t)
	b.get(link).is(http.StatusOK)
	return b
}

func (b *browser) request(method, link string, form url.Values) *http.Request {
	b.t.Helper()
	to, err := b.at.Parse(link)
	testbed.Must(b.t, err)
	request, err := http.NewRequestWithContext(b.t.Context(), method, to.String(), strings.NewReader(form.Encode()))
	testbed.Must(b.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return request
}

func (b *browser) send(request *http.Request) page {
	b.t.Helper()
	response, err := b.Do(request)
	testbed.Must(b.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testbed.Must(b.t, err)
	if response.StatusCode == http.StatusOK && b.at.Host == "" {
		b.at = response.Request.URL
	}
	return page{response, b.t, string(body)}
}

func (b *browser) get(link string) page {
	b.t.Helper()
	return b.send(b.request(http.MethodGet, link, nil))
}

func (b *browser) post(link string, form url.Values) page {
	b.t.Helper()
	return b.send(b.request(http.MethodPost, link, form))
}

// until loads a page until it says something.
func (b *browser) until(link, text string) (p page) {
	b.t.Helper()
	testbed.Eventually(b.t, link+" says "+text, func() bool { p = b.get(link); return strings.Contains(p.text(), text) })
	return p
}

var (
	inline, tag = regexp.MustCompile(`</?(bdi|q|mark)>`), regexp.MustCompile(`<[^>]*>`)
	hidden      = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)">`)
)

// text is what a person reads.
func (p page) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(inline.ReplaceAllString(p.html, ""), " "))), " ")
}

// form returns the page's hidden fields, with these names set to these values.
func (p page) form(more ...string) url.Values {
	form := url.Values{}
	for _, field := range hidden.FindAllStringSubmatch(p.html, -1) {
		form.Set(field[1], html.UnescapeString(field[2]))
	}
	for i := 0; i < len(more); i += 2 {
		form.Set(more[i], more[i+1])
	}
	return form
}

// link returns the first link that starts so.
func (p page) link(prefix string) string {
	p.t.Helper()
	found := regexp.MustCompile(`href="(` + regexp.QuoteMeta(prefix) + `[^"]*)"`).FindStringSubmatch(p.html)
	if found == nil {
		p.t.Fatalf("no link to %s in: %s", prefix, p.html)
	}
	return html.UnescapeString(found[1])
}

func (p page) is(code int) page {
	p.t.Helper()
	if p.StatusCode != code {
		p.t.Fatalf("got %s, want %d: %s", p.Status, code, p.text())
	}
	return p
}

func (p page) says(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.text(), text) {
			p.t.Fatalf("%q is not in: %s", text, p.text())
		}
	}
	return p
}

func (p page) lacks(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.html, text) {
			p.t.Fatalf("%q is in: %s", text, p.text())
		}
	}
	return p
}
