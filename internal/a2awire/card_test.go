package a2awire

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern/postern/internal/a2atest"
)

func signersOf(t *testing.T, text []byte, known ...jose.JSONWebKey) Signers {
	t.Helper()
	card, err := ParseCard(text)
	if err != nil {
		t.Fatal(err)
	}
	return card.Signers(known...)
}

func TestASignatureHoldsOnlyForItsKeyAndItsCard(t *testing.T) {
	ec, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	other, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, ed, _ := ed25519.GenerateKey(rand.Reader)
	large, _ := rsa.GenerateKey(rand.Reader, 2048)
	for _, key := range []crypto.Signer{ec, ed, large} {
		public := jose.JSONWebKey{Key: key.Public()}
		bare := a2atest.Sign(t, a2atest.Card("read"), key, "", nil)
		carried := a2atest.Sign(t, a2atest.Card("read"), key, "", map[string]any{"jwk": public})
		posing := a2atest.Sign(t, a2atest.Card("read"), other, "", map[string]any{"jwk": public})
		if len(signersOf(t, bare, public)) != 1 || len(signersOf(t, carried)) != 1 {
			t.Errorf("%T: a good signature does not hold", key)
		}
		for name, text := range map[string][]byte{
			"no key": bare, "another's key": posing,
			"another skill": bytes.Replace(carried, []byte(`"id":"read"`), []byte(`"id":"drop"`), 1),
			"another field": bytes.Replace(carried, []byte(`{`), []byte(`{"iconUrl":"x",`), 1),
		} {
			if signers := signersOf(t, text); signers != nil {
				t.Errorf("%T, %s: the signature holds", key, name)
			}
		}
	}
}

func TestUnusableCardsAreRefused(t *testing.T) {
	const start = `{"name":"n","supportedInterfaces":[{"url":"u"}],`
	for text, want := range map[string]string{
		`<html>`:              "not valid JSON",
		start + `"name":"m"}`: "unique keys",
		start + `"supported_interfaces":[{"url":"v"}]}`: "form of A2A 1.0",
		`{"name":"n","url":"u"}`:                        "before 1.0",
		start + `"skills":[{"id":"a"},{"id":"a"}]}`:     "two skills",
		start + `"skills":[{"id":"tasks.get"}]}`:        "kept for operations",
		start + `"skills":[{"id":"a\u0000"}]}`:          "not printable",
		start + strings.Repeat(" ", maxCard):            "over 1 MiB",
	} {
		if _, err := ParseCard([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v, want %q", text, err, want)
		}
	}
}
