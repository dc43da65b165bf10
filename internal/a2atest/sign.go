package a2atest

import (
	"crypto"
	"encoding/json"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
)

// Sign has the SDK add a signature to card, with this "jku" and unprotected header, and returns the card as JSON.
func Sign(t testing.TB, card *a2a.AgentCard, key crypto.Signer, jku string, header map[string]any) []byte {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	signer, err := a2acrypto.NewSigner(a2acrypto.SignerConfig{PrivateKey: key, KeyID: "k1", JWKSURL: jku})
	must(err)
	text, err := json.Marshal(card)
	must(err)
	signature, err := signer.Sign(t.Context(), text)
	must(err)
	signature.Header = header
	card.Signatures = append(card.Signatures, *signature)
	text, err = json.Marshal(card)
	must(err)
	return text
}
