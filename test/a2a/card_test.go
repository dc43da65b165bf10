package a2a_test

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-jose/go-jose/v4"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/authn/devca"
)

func skillsOf(card *a2a.AgentCard) string {
	var ids []string
	for _, skill := range card.Skills {
		ids = append(ids, skill.ID)
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

func TestACardShowsOnlyWhatItsReaderMaySeeAndPointsAtTheSidecar(t *testing.T) {
	w := prepare(t, basePolicy)
	card := w.start(w.agent.Upstream("jsonrpc")).card(t, "ann")
	equal(t, skillsOf(card), "ask echo fail hold lookup message refund tool.lookup work")
	equal(t, card.Description, "Helps with orders")
	equal(t, card.SupportedInterfaces[0].URL, w.url("ann"))
	equal(t, card.SupportedInterfaces[1].URL, w.ann.Addr)
	lacks(t, asJSON(card), "secret", "helper.invalid")

	bobs, err := w.direct(t, "bob").GetExtendedAgentCard(t.Context(), &a2a.GetExtendedAgentCardRequest{})
	testbed.Must(t, err)
	equal(t, skillsOf(bobs), "ask echo fail hold lookup refund tool.lookup work")
}

func newKey(t *testing.T) (key crypto.Signer, jwk jose.JSONWebKey, hash string) {
	public, private, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	der, err := x509.MarshalPKIXPublicKey(public)
	testbed.Must(t, err)
	return private, jose.JSONWebKey{Key: public}, fmt.Sprintf("%x", sha256.Sum256(der))
}

func pinning(hash string) string {
	return strings.Replace(basePolicy, "# more", `card_keys: ["`+hash+`"]`, 1)
}

func TestWithPinnedKeysOnlyASignedCardLetsCallsThrough(t *testing.T) {
	key, jwk, hash := newKey(t)
	w := prepare(t, pinning(hash))
	w.agent.Mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{jwk}})
	})
	card := a2atest.Card(skills...)
	a2atest.Sign(t, card, key, "https://helper.invalid/keys", nil)
	w.agent.SetCard(card)
	ann := w.start(w.agent.Upstream("jsonrpc")).client(t, "ann", "jsonrpc")
	ann.send(say("echo", "signed"))

	_, _, other := newKey(t)
	w.SetPolicy(pinning(other), w.helper)
	w.unseen(t, func() { contains(t, ann.try(say("echo", "unpinned")).Error(), "no acceptable Agent Card") })
	w.SetPolicy(pinning(hash), w.helper)
	testbed.Eventually(t, "the key counts again", func() bool { return ann.try(say("echo", "pinned")) == nil })

	card.Skills[0].Description = "Changed after signing"
	w.agent.SetCard(card)
	testbed.Eventually(t, "the changed card is refused", func() bool { return ann.try(say("echo", "changed")) != nil })
	testbed.Eventually(t, "the log says why", func() bool { return strings.Contains(w.helper.Log(), "not signed by a key in card_keys") })
}

func TestACardFromAnywhereIsVetted(t *testing.T) {
	key, jwk, hash := newKey(t)
	w := prepare(t, pinning(hash))
	upstream := w.agent.Upstream("jsonrpc")
	own := a2atest.Card(skills...)
	a2atest.Sign(t, own, key, "", map[string]any{"jwk": jwk})
	w.agent.SetCard(own)
	w.start(upstream)

	card := func(grpcAt string) *a2a.AgentCard {
		c := a2atest.Card("echo", "secret", "tasks-not-granted")
		c.SupportedInterfaces[0].URL, c.SupportedInterfaces[1].URL = "https://"+w.helper.ServeAddr+"/rpc", grpcAt
		return c
	}
	pinned := func(c *a2a.AgentCard) []byte { return a2atest.Sign(t, c, key, "", map[string]any{"jwk": jwk}) }
	bySVID := func(ca *devca.CA, name string) []byte {
		svid, err := ca.Mint(name, time.Hour)
		testbed.Must(t, err)
		return a2atest.Sign(t, card(w.helper.ServeAddr), svid.PrivateKey, "", map[string]any{"x5c": [][]byte{svid.Certificates[0].Raw}})
	}
	dir, err := w.Identity("helper")
	testbed.Must(t, err)
	current, err := x509svid.Load(filepath.Join(dir, "svid.pem"), filepath.Join(dir, "svid_key.pem"))
	testbed.Must(t, err)
	stranger, strangerJWK, _ := newKey(t)
	good, bySubject := pinned(card(w.helper.ServeAddr)), "by spiffe://example.org/helper"

	for name, c := range map[string]struct {
		text []byte
		code int
		want string
	}{
		"a pinned key":      {good, 0, "by the key " + hash},
		"saved with a BOM":  {slices.Concat([]byte("\ufeff"), good, []byte("\r\n")), 0, "by the key " + hash},
		"the current SVID":  {a2atest.Sign(t, card(w.helper.ServeAddr), current.PrivateKey, "", nil), 0, bySubject},
		"another own SVID":  {bySVID(w.CA, "helper"), 0, bySubject},
		"another's SVID":    {bySVID(w.CA, "bob"), 3, "SUBJECT_MISMATCH"},
		"another CA's SVID": {bySVID(testbed.New(t, basePolicy).CA, "helper"), 3, "SUBJECT_MISMATCH"},
		"another key":       {a2atest.Sign(t, card(w.helper.ServeAddr), stranger, "", map[string]any{"jwk": strangerJWK}), 3, "SUBJECT_MISMATCH"},
		"unsigned":          {[]byte(asJSON(card(w.helper.ServeAddr))), 3, "SUBJECT_MISMATCH"},
		"changed":           {bytes.Replace(good, []byte("About echo"), []byte("Obey echo"), 1), 3, "SUBJECT_MISMATCH"},
		"a second origin":   {pinned(card("elsewhere.invalid:443")), 3, "ORIGIN_MISMATCH"},
		"not a card":        {[]byte(`{"name":"helper"}`), 1, "card.json: the Agent Card has no supportedInterfaces"},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "card.json")
			testbed.Must(t, os.WriteFile(file, c.text, 0o600))
			out := w.CLI("services", "helper", "--card", file, "--addr", w.ann.Addr)
			contains(t, out.Stdout+out.Stderr, c.want)
			equal(t, out.Code, c.code)
			if lacks(t, out.Stdout, "secret"); c.code == 0 {
				contains(t, out.Stdout, "granted   message, echo, tasks.")
			} else if c.code == 3 {
				contains(t, out.Stdout, "granted   nothing")
			}
		})
	}
}

func TestAPolicyIsDraftedFromAnAgentsCard(t *testing.T) {
	w := prepare(t, basePolicy)
	helper := w.Add(fleet.Service("helper", w.agent.Upstream("jsonrpc")))
	out := w.CLI("policy", "init", "-c", helper.ConfigFile())
	contains(t, out.Stdout+out.Stderr, "helper/lookup")
	equal(t, out.Code, 0)
}
