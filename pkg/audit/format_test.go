package audit

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/pkg/authn"
)

// The sample logs are never made again: every release must read them as they are.
const (
	sampleService = "testdata/v1/refund"
	sampleCaller  = "testdata/v1/support"
)

func sampleRoots() []*x509.Certificate { return must(authn.ReadCertificates("testdata/v1/bundle.pem")) }

// verifyFromTheDoc follows docs/audit-format.md, and uses nothing but the standard library.
func verifyFromTheDoc(dir string, roots []*x509.Certificate) error {
	var head struct {
		Receipt   string
		Signature []byte
	}
	content, _ := os.ReadFile(filepath.Join(dir, "head.json"))
	if err := json.Unmarshal(content, &head); err != nil {
		return err
	}
	trusted := x509.NewCertPool()
	for _, root := range roots {
		trusted.AddCert(root)
	}
	var (
		log, subject, previous       string
		first, seq, anchor, anchored int
		headFound                    bool
		chain                        []*x509.Certificate
	)
	signed := func(message string, signature []byte) bool {
		algorithm := map[x509.PublicKeyAlgorithm]x509.SignatureAlgorithm{x509.ECDSA: x509.ECDSAWithSHA256, x509.RSA: x509.SHA256WithRSA, x509.Ed25519: x509.PureEd25519}
		return len(chain) > 0 && chain[0].CheckSignature(algorithm[chain[0].PublicKeyAlgorithm], []byte(message), signature) == nil
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		lines := strings.Split(string(content), "\n")
		for i, text := range lines[:len(lines)-1] {
			var l struct {
				Seq                         int
				Time, Kind, Witnessed, Hash string
				Data                        struct {
					Log, Subject, Previous string
					Certificates           [][]byte
					Signature              []byte
				}
			}
			if err := json.Unmarshal([]byte(text), &l); err != nil {
				return err
			}
			if first == 0 {
				log, subject, previous, first, seq = l.Data.Log, l.Data.Subject, l.Data.Previous, l.Seq, l.Seq-1
			}
			if (i == 0) != (l.Kind == "segment") || l.Seq != seq+1 || l.Hash != fmt.Sprintf("%x", sha256.Sum256([]byte(previous+text[:len(text)-75]))) {
				return fmt.Errorf("record %d breaks the chain", l.Seq)
			}
			if l.Kind == "checkpoint" {
				if l.Data.Certificates != nil {
					chain, _ = x509.ParseCertificates(bytes.Join(l.Data.Certificates, nil))
				}
				if !signed(fmt.Sprintf("postern audit v1 checkpoint\n%s\n%d\n%s\n%s\n", log, seq, previous, l.Time), l.Data.Signature) {
					return fmt.Errorf("checkpoint %d has a bad signature", l.Seq)
				}
				options := x509.VerifyOptions{Roots: trusted, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
				options.CurrentTime, _ = time.Parse(time.RFC3339, l.Time)
				for _, c := range chain[1:] {
					options.Intermediates.AddCert(c)
				}
				if _, err := chain[0].Verify(options); err != nil || fmt.Sprint(chain[0].URIs) != "["+subject+"]" {
					return fmt.Errorf("checkpoint %d has a bad signer", l.Seq)
				}
				anchored = max(anchored, anchor)
				headFound = headFound || strings.HasSuffix(head.Receipt, fmt.Sprintf("/%s/%d/%s", log, l.Seq, l.Hash)) &&
					signed(fmt.Sprintf("postern audit v1 head\n%s\n%d\n%s\n", log, l.Seq, l.Hash), head.Signature)
			}
			seq, previous, anchor = l.Seq, l.Hash, 0
			if receipt := strings.Split(l.Witnessed, "/"); l.Kind == "anchor" && receipt[1] == log {
				anchor, _ = strconv.Atoi(receipt[2])
			}
		}
	}
	if !headFound || anchored < first-1 {
		return errors.New("the start or the end is missing")
	}
	return nil
}

func TestTheDocIsEnoughToVerify(t *testing.T) {
	ca := newCA(t)
	fresh, _ := closedLog(t, ca, "refund")
	for dir, roots := range map[string][]*x509.Certificate{sampleService: sampleRoots(), sampleCaller: sampleRoots(), fresh.Dir: trusting(ca).Roots} {
		if err := verifyFromTheDoc(dir, roots); err != nil {
			t.Errorf("%s: %v", dir, err)
		}
		wantError(t, verifyFromTheDoc(dir, trusting(newCA(t)).Roots), "bad signer")
		damaged := copyOf(t, dir)
		for _, s := range must(listSegments(damaged)) {
			lines := linesOf(s.path)
			for i := range lines {
				writeLines(s.path, slices.Delete(slices.Clone(lines), i, i+1))
				wantError(t, verifyFromTheDoc(damaged, roots), "")
			}
			writeLines(s.path, lines)
		}
	}
}

func TestVersion1StillVerifiesAndIsStillWritten(t *testing.T) {
	v := must(Verify([]string{sampleService, sampleCaller}, VerifyOptions{Roots: sampleRoots()}))
	if r := v.Logs[0]; !v.OK || r.First == 1 || r.ReceiptsConfirmed != 2 {
		t.Fatalf("%+v", r)
	}
	entries := readAll(sampleService, Filter{})
	for i, e := range entries[1:] {
		before := must(parseLine(entries[i].Line))
		if text, _ := before.next(nil, e.Time, encode(&e.Record).Bytes()); string(text[hashLen:]) != string(e.Line)+"\n" {
			t.Errorf("was    %s\nis now %s", e.Line, text[hashLen:])
		}
	}
}
