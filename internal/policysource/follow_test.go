package policysource

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/pkg/policy"
)

// faultyAPI misbehaves in the ways that a real API server cannot be made to. test/interop/kube has a real one.
type faultyAPI struct {
	dir                  string
	peeks, gets, watches atomic.Int64
	hung                 atomic.Int64
	events               chan string // a line for the open watch; "" drops it

	mu           sync.Mutex
	version      int
	text, token  string
	listsFailing int    // a status, or hang
	watcher      string // the address of the latest watch's connection
	only         string // if set, the one connection whose lists fail
}

const hang = -1

func (a *faultyAPI) change(edit func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit()
}

// set changes the ConfigMap and tells no watch. It returns the event that would.
func (a *faultyAPI) set(text string) (event string) {
	a.change(func() {
		a.version, a.text = a.version+1, text
		event = `{"type":"MODIFIED","object":` + a.object() + `}`
	})
	return event
}

func (a *faultyAPI) object() string {
	text, _ := json.Marshal(a.text)
	return fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"data":{"p.yaml":%s}}`, a.version, text)
}

func (a *faultyAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	token, failing, object := a.token, a.listsFailing, a.object()
	if a.only != "" && a.only != r.RemoteAddr {
		failing = 0
	}
	a.mu.Unlock()
	switch {
	case r.Header.Get("Authorization") != "Bearer "+token:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Query().Has("watch"):
		a.watch(w, r)
	case failing == hang:
		a.hung.Add(1)
		<-r.Context().Done()
	case failing != 0:
		w.WriteHeader(failing)
	default:
		map[bool]*atomic.Int64{true: &a.peeks, false: &a.gets}[strings.Contains(r.Header.Get("Accept"), "Metadata")].Add(1)
		fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1"},"items":[%s]}`, object)
	}
}

func (a *faultyAPI) watch(w http.ResponseWriter, r *http.Request) {
	a.change(func() { a.watcher = r.RemoteAddr })
	a.watches.Add(1)
	for {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return
		case line := <-a.events:
			if line == "" {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprintln(w, line)
		}
	}
}

func policyRef(t *testing.T) (ref kube.Ref) {
	must(t, ref.UnmarshalText([]byte("postern/policy")))
	return ref
}

func follow(t *testing.T, denyAfter time.Duration) (*faultyAPI, *Follower) {
	api := &faultyAPI{dir: t.TempDir(), events: make(chan string), token: "first"}
	api.set(policyWith("a"))
	server := httptest.NewUnstartedServer(api)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	host, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	t.Setenv("KUBERNETES_SERVICE_HOST", host)
	t.Setenv("KUBERNETES_SERVICE_PORT", port)
	write(t, filepath.Join(api.dir, "token"), "first\n")
	write(t, filepath.Join(api.dir, "ca.crt"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	connect := func() (*kube.Client, error) { return kube.InCluster(api.dir) }
	f, err := Follow(t.Context(), Remote{Ref: policyRef(t), Connect: connect, DenyAfter: denyAfter, Log: zap.NewNop()}, nil)
	must(t, err)
	t.Cleanup(f.Close)
	return api, f
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func loads(t *testing.T, f *Follower, agent string) {
	t.Helper()
	until(t, agent+" is registered", func() bool { return f.Current().Entry(agent) != nil })
}

func TestABrokenWatchIsReplacedAndWhatItMissedIsLoaded(t *testing.T) {
	api, f := follow(t, time.Hour)
	for i, fault := range []string{"", `{"type":"ERROR","object":{"code":410,"message":"too old"}}`, `{"type":"MODIF`} {
		until(t, "a new watch is open", func() bool { return api.watches.Load() > int64(i) })
		agent := "missed" + strconv.Itoa(i)
		api.set(policyWith(agent))
		api.events <- fault
		loads(t, f, agent)
	}
}

func TestASilentWatchIsFoundOutByARequestForTheVersionAlone(t *testing.T) {
	api, f := follow(t, 2*time.Second)
	gets := api.gets.Load()
	until(t, "it has confirmed several times", func() bool { return api.peeks.Load() > 3 })
	if api.gets.Load() != gets {
		t.Error("it fetched content that had not changed")
	}
	watches := api.watches.Load()
	api.set(policyWith("b"))
	loads(t, f, "b")
	until(t, "the watch is replaced", func() bool { return api.watches.Load() > watches })
}

func TestOnlyAnAnswerWithThePolicyInForceConfirmsIt(t *testing.T) {
	api, f := follow(t, time.Second)
	for _, fault := range []func(){
		func() { api.listsFailing = hang },
		func() { api.listsFailing = http.StatusTooManyRequests },
		func() { api.token = "revoked" },
		func() { api.version, api.text = api.version+1, "version: 99" },
	} {
		api.change(fault)
		until(t, "it is no longer confirmed", func() bool { return !f.Confirmed(time.Now()) })
		until(t, "it says why", func() bool { return f.Trouble() != nil || f.Problem() != nil })
		if f.Overdue() == nil || f.Current().Entry("a") == nil {
			t.Fatal("want it overdue, with the last good policy")
		}
		token := rand.Text()
		write(t, filepath.Join(api.dir, "token"), token)
		api.change(func() { api.listsFailing, api.token = 0, token })
		api.set(policyWith("a"))
		until(t, "it recovers", func() bool { return f.Confirmed(time.Now()) && f.Overdue() == nil && f.Trouble() == nil })
	}
}

func TestChangesArriveWhileTheServerShedsConfirmations(t *testing.T) {
	api, f := follow(t, 8*time.Second)
	until(t, "the watch is open", func() bool { return api.watches.Load() > 0 })
	api.change(func() { api.listsFailing = http.StatusTooManyRequests })
	until(t, "a confirmation is refused", func() bool { return kube.Code(f.Trouble()) == http.StatusTooManyRequests })
	select {
	case api.events <- api.set(policyWith("b")):
	case <-time.After(time.Minute):
		t.Fatal("the watch was given up")
	}
	loads(t, f, "b")
}

func TestAChangeDoesNotWaitForASlowConfirmation(t *testing.T) {
	api, f := follow(t, 40*time.Second)
	until(t, "the watch is open", func() bool { return api.watches.Load() > 0 })
	api.change(func() { api.listsFailing = hang })
	until(t, "a confirmation hangs", func() bool { return api.hung.Load() > 0 })
	select {
	case api.events <- api.set(policyWith("b")):
	case <-time.After(time.Minute):
		t.Fatal("the watch was given up")
	}
	loads(t, f, "b")
}

func TestAFailingServerIsLeftForAnother(t *testing.T) {
	for _, status := range []int{http.StatusGatewayTimeout, http.StatusTooManyRequests} {
		api, f := follow(t, 4*time.Second)
		until(t, "the watch is open", func() bool { return api.watches.Load() > 0 })
		api.change(func() { api.listsFailing, api.only = status, api.watcher })
		if status == http.StatusTooManyRequests { // as when a server's cache has to start again
			api.events <- `{"type":"ERROR","object":{"code":429}}`
		}
		api.set(policyWith("b"))
		loads(t, f, "b")
	}
}

func TestAConfigMapWithNoUsablePolicySaysWhy(t *testing.T) {
	good, err := pack([]policy.File{{Name: "dir/p.yaml", Data: []byte(policyWith("a"))}})
	must(t, err)
	files, err := unpack(policyRef(t), &kube.ConfigMap{BinaryData: map[string][]byte{archiveKey: good}, Data: map[string]string{"README": "x"}})
	if err != nil || len(files) != 1 || files[0].Name != "postern/policy/p.yaml" || string(files[0].Data) != policyWith("a") {
		t.Fatalf("got %q, %v", files, err)
	}
	flipped, oversized := []byte(string(good)), []byte(string(good))
	flipped[45] ^= 1
	oversized[strings.LastIndex(string(good), "PK\x01\x02")+27] = 0x7f // the top byte of the stated size
	for want, m := range map[string]*kube.ConfigMap{
		"does not exist":      nil,
		"holds no policy":     {Data: map[string]string{"notes.txt": ""}},
		"upgrade the sidecar": {BinaryData: map[string][]byte{"policy.v2.zip": good}},
		"holds both":          {BinaryData: map[string][]byte{archiveKey: good}, Data: map[string]string{"p.yaml": ""}},
		"not a valid zip":     {BinaryData: map[string][]byte{archiveKey: good[:len(good)/2]}},
		"is damaged":          {BinaryData: map[string][]byte{archiveKey: flipped}},
		"over 32 MiB":         {BinaryData: map[string][]byte{archiveKey: oversized}},
	} {
		if _, err := unpack(policyRef(t), m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	noise := make([]byte, kube.MaxData)
	_, _ = rand.Read(noise)
	if _, err := pack([]policy.File{{Name: "p.yaml", Data: noise}}); err == nil || !strings.Contains(err.Error(), "a ConfigMap holds 1024") {
		t.Errorf("got %v for a policy that does not fit", err)
	}
}

func TestEditsNameWhatChangedOutsideTheRegistry(t *testing.T) {
	file := func(text string) []policy.File { return []policy.File{{Name: "p.yaml", Data: []byte(text)}} }
	got := Edits(
		file("registry: {a: {}}\ntools: {s/a: {result: {mask: [x]}}, s/b: {pin: p}}\nrules: [{id: r, quorum: 2}, {id: same}]\nrevoked_keys: [k1]\n"),
		file("tools:\n  s/a: {}\n  s/b: # as before\n    pin: p\nrules: [{id: same}, {id: r, quorum: 1}]\nrevoked_keys: [k2]\nusers:\n"))
	if want := "[{revoked_keys.k1 removed} {revoked_keys.k2 added} {rules.r changed} {tools.s/a changed}]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
