package audit

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"math/big"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/devca"
)

// closedLog writes a log of several segments.
func closedLog(t *testing.T, ca *devca.CA, service string) (Options, []Receipt) {
	options := optionsFor(t, ca, service)
	options.segmentSize = 3 << 10
	l := open(t, options)
	receipts := fill(l, 14)
	check(l.Close())
	return options, receipts
}

func TestEveryRemovedMovedRepeatedOrAlteredRecordIsCaught(t *testing.T) {
	ca := newCA(t)
	options, _ := closedLog(t, ca, "refund")
	for _, s := range must(listSegments(options.Dir)) {
		original := linesOf(s.path)
		for i, line := range original {
			next, altered := (i+1)%len(original), bytes.Replace(line, []byte(`"time":"2`), []byte(`"time":"1`), 1)
			swapped := slices.Clone(original)
			swapped[i], swapped[next] = swapped[next], swapped[i]
			for _, lines := range [][][]byte{
				slices.Delete(slices.Clone(original), i, i+1),
				slices.Insert(slices.Clone(original), i, line),
				slices.Replace(slices.Clone(original), i, i+1, altered),
				swapped,
			} {
				writeLines(s.path, lines)
				mustFail(t, "", trusting(ca), options.Dir)
			}
		}
		writeLines(s.path, original)
	}
	mustVerify(t, ca, options.Dir)
}

func TestEveryAlteredByteIsCaught(t *testing.T) {
	options := optionsFor(t, newCA(t), "refund")
	check(open(t, options).Close())
	path := segmentAt(options.Dir, 1).path
	content := must(os.ReadFile(path))
	f := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer f.Close()
	for i, b := range content {
		must(f.WriteAt([]byte{b ^ 1<<(i%8)}, int64(i)))
		mustFail(t, "", VerifyOptions{}, options.Dir)
		must(f.WriteAt([]byte{b}, int64(i)))
	}
}

func TestEveryRemovedOrSwappedSegmentIsCaught(t *testing.T) {
	ca := newCA(t)
	options, _ := closedLog(t, ca, "refund")
	count := len(must(listSegments(options.Dir)))
	for i := range count {
		dir := copyOf(t, options.Dir)
		segments := must(listSegments(dir))
		a, b := segments[i].path, segments[(i+1)%count].path
		first, second := linesOf(a), linesOf(b)
		check(os.Remove(a))
		mustFail(t, map[bool]string{false: "are missing", true: "it was cut"}[i == count-1], trusting(ca), dir)
		writeLines(a, second)
		writeLines(b, first)
		mustFail(t, "renamed or swapped", trusting(ca), dir)
	}
}

func TestARechainedLogFailsAtItsCheckpoint(t *testing.T) {
	options := optionsFor(t, newCA(t), "refund")
	l := open(t, options)
	fill(l, 3)
	check(l.Close())
	path, end := segmentAt(options.Dir, 1).path, link{0, genesis()}
	lines := linesOf(path)
	for i, text := range lines {
		body := bytes.Replace(text[:len(text)-1-tailLen], []byte("support"), []byte("someone"), 1)
		end.hash = hashOf(slices.Concat(end.hash[:], body))
		lines[i] = slices.Concat(body, []byte(hashPrefix), end.hash[:], []byte(lineSuffix+"\n"))
	}
	writeLines(path, lines)
	mustFail(t, "signature does not match", VerifyOptions{}, options.Dir)
}

func TestTheHeadCannotBeMadeFromAnOlderCheckpoint(t *testing.T) {
	ca := newCA(t)
	options := optionsFor(t, ca, "refund")
	l := open(t, options)
	receipts := fill(l, 3)
	check(l.Close())
	old, path := ofKind(options.Dir, KindCheckpoint)[0], segmentAt(options.Dir, 1).path
	writeLines(path, linesOf(path)[:old.Sequence])
	line := must(parseLine(old.Line))
	writeLines(filepath.Join(options.Dir, headFile), [][]byte{asData(head{Version, old.Position, must(dataOf[seal](&line)).Signature})})
	verify := trusting(ca)
	mustFail(t, "does not match checkpoint", verify, options.Dir)

	check(os.Remove(filepath.Join(options.Dir, headFile)))
	mustFail(t, "head.json is missing", verify, options.Dir)
	verify.WithoutHead = true
	if v := must(Verify([]string{options.Dir}, verify)); !v.OK || v.Logs[0].HeadChecked {
		t.Errorf("%+v", v.Logs[0])
	}
	verify.Receipts = receipts
	mustFail(t, "the log was cut", verify, options.Dir)
}

func TestCallersLogsExposeEvenTheKeysHolder(t *testing.T) {
	ca := newCA(t)
	service, caller := optionsFor(t, ca, "refund"), optionsFor(t, ca, "support")
	service.segmentSize = 1 << 20
	replica, replicaReceipts := closedLog(t, ca, "refund")
	check(open(t, service).Close())
	backup := service
	backup.Dir = copyOf(t, service.Dir)

	l, witness := open(t, service), open(t, caller)
	receipts := append(fill(l, receiptBatch+500), replicaReceipts...)
	slices.Reverse(receipts[100:400])
	receipts = slices.Delete(receipts, 1000, 2000)
	for _, r := range append(receipts, receipts[0]) {
		must(witness.Append(&Record{Kind: KindReceipt, Witnessed: r}))
	}
	check(l.Close())
	check(witness.Close())
	if r := mustVerify(t, ca, service.Dir, replica.Dir, caller.Dir); r.ReceiptsConfirmed != receiptBatch+500-1000+1 {
		t.Errorf("%+v", r)
	}
	if v := must(Verify([]string{caller.Dir}, trusting(ca))); !v.OK || v.Unchecked["refund"] != uint64(len(receipts)+1) {
		t.Errorf("%+v", v)
	}

	mustVerify(t, ca, backup.Dir)
	mustFail(t, "the log was cut", trusting(ca), backup.Dir, replica.Dir, caller.Dir)
	rewritten := open(t, backup)
	fill(rewritten, 10)
	check(rewritten.Close())
	mustFail(t, "the log was rewritten", trusting(ca), caller.Dir, backup.Dir, replica.Dir)
	replaced, _ := closedLog(t, ca, "refund")
	mustFail(t, "the log was replaced", trusting(ca), replaced.Dir, replica.Dir, caller.Dir)
	mustFail(t, "not among these", VerifyOptions{Receipts: receipts[:1]}, caller.Dir)
	_, err := Verify([]string{service.Dir, backup.Dir}, VerifyOptions{})
	wantError(t, err, "one at a time")
}

func TestSignersAreCheckedAsOfSigningTime(t *testing.T) {
	ca := newCA(t)
	options, _ := closedLog(t, ca, "refund")
	for _, step := range []devca.Step{devca.AddRoot, devca.SwitchRoot, devca.RetireRoot} {
		check(ca.Rotate(step))
	}
	options.SVID = fixed(must(ca.Mint("refund", 0)))
	check(open(t, options).Close())
	mustVerify(t, ca, options.Dir)
	mustFail(t, "retired roots", VerifyOptions{Roots: must(authn.ReadCertificates(ca.BundleFile()))}, options.Dir)
	mustFail(t, "does not vouch", trusting(newCA(t)), options.Dir)
	if r := must(Verify([]string{options.Dir}, VerifyOptions{})).Logs[0]; r.SignersChecked {
		t.Errorf("%+v", r)
	}
}

func TestACheckpointByAnExpiredOrOtherSVIDFails(t *testing.T) {
	ca := newCA(t)
	for want, name := range map[string]string{"was not valid at": "refund", "but the log belongs to": "support"} {
		options := optionsFor(t, ca, "refund")
		l, svid := open(t, options), must(ca.Mint(name, time.Hour))
		l.mu.Lock()
		check(l.writeSeal(svid, time.Now()))
		check(l.writeSeal(svid, time.Now().Add(2*time.Hour)))
		l.mu.Unlock()
		mustFail(t, want, trusting(ca), options.Dir)
	}
}

// mintWith makes an SVID with this key, under an intermediate and a root that names rootDomain.
func mintWith(key crypto.Signer, rootDomain string) (*x509svid.SVID, VerifyOptions) {
	id := spiffeid.RequireFromString("spiffe://example.org/refund")
	var chain []*x509.Certificate
	for i, uri := range []*url.URL{{Scheme: "spiffe", Host: rootDomain}, id.TrustDomain().ID().URL(), id.URL()} {
		c := &x509.Certificate{
			SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
			URIs: []*url.URL{uri}, BasicConstraintsValid: true, IsCA: i < 2, KeyUsage: x509.KeyUsageCertSign,
		}
		if c.Subject.CommonName = string(rune('a' + i)); !c.IsCA {
			c.KeyUsage = x509.KeyUsageDigitalSignature
		}
		der := must(x509.CreateCertificate(rand.Reader, c, append(chain, c)[0], key.Public(), key))
		chain = slices.Insert(chain, 0, must(x509.ParseCertificate(der)))
	}
	return &x509svid.SVID{ID: id, Certificates: chain[:2], PrivateKey: key}, VerifyOptions{Roots: chain[2:]}
}

func TestKeyTypesIntermediatesAndForeignRoots(t *testing.T) {
	for _, key := range []crypto.Signer{ed25519.NewKeyFromSeed(make([]byte, 32)), must(rsa.GenerateKey(rand.Reader, 2048))} {
		for domain, want := range map[string]bool{"example.org": true, "other.example": false} {
			svid, verify := mintWith(key, domain)
			dir := filepath.Join(t.TempDir(), "audit")
			check(open(t, Options{Dir: dir, Service: "refund", SVID: fixed(svid)}).Close())
			if v := must(Verify([]string{dir}, verify)); v.OK != want || (verifyFromTheDoc(dir, verify.Roots) != nil) && want {
				t.Errorf("%T under %s: ok=%v %s", key, domain, v.OK, problemsOf(v))
			}
		}
	}
}

func TestAResavedLogNamesTheCause(t *testing.T) {
	ca := newCA(t)
	for want, resave := range map[string]func([]byte) []byte{
		"Windows line endings": func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("\n"), []byte("\r\n")) },
		"byte order mark":      func(b []byte) []byte { return append([]byte("\ufeff"), b...) },
		"line is blank":        func(b []byte) []byte { return append([]byte("\n"), b...) },
		"use a newer sidecar":  func(b []byte) []byte { return bytes.Replace(b, []byte(`"version":1`), []byte(`"version":2`), 1) },
	} {
		options, _ := closedLog(t, ca, "refund")
		for _, s := range must(listSegments(options.Dir)) {
			check(os.WriteFile(s.path, resave(must(os.ReadFile(s.path))), 0o600))
		}
		mustFail(t, "0000000000000001.jsonl:1: ", VerifyOptions{}, options.Dir)
		mustFail(t, want, VerifyOptions{}, options.Dir)
		_, err := Open(options)
		wantError(t, err, want)
		_, err = Newest(options.Dir, Filter{Caller: "nobody"}, 0, 1)
		wantError(t, err, want)
		_, err = Summarize(Read(options.Dir, Filter{}))
		wantError(t, err, want)
	}
}

func TestOtherDamage(t *testing.T) {
	options, _ := closedLog(t, newCA(t), "refund")
	_, err := Verify([]string{filepath.Dir(options.Dir)}, VerifyOptions{})
	wantError(t, err, "did you mean "+options.Dir)
	writeLines(filepath.Join(options.Dir, "extra.jsonl"), nil)
	mustFail(t, "not part of the log", VerifyOptions{}, options.Dir)
	path := segmentAt(options.Dir, 1).path
	writeLines(path, append(linesOf(path)[:2], make([]byte, 2*maxLine)))
	mustFail(t, ":3: the line is longer", VerifyOptions{}, options.Dir)
}

func TestAReceiptThatNamesAnotherServicesLogIsHeldAgainstItsGiver(t *testing.T) {
	ca := newCA(t)
	innocent, receipts := closedLog(t, ca, "refund")
	caller := optionsFor(t, ca, "support")
	witness := open(t, caller)
	for _, sequence := range []uint64{receipts[0].Sequence, 1 << 40} {
		forged := Receipt{Service: "liar", Log: receipts[0].Log, Sequence: sequence, Hash: strings.Repeat("0", hashLen)}
		must(witness.Append(&Record{Kind: KindReceipt, Witnessed: forged}))
	}
	check(witness.Close())
	mustFail(t, "liar gave a false receipt", trusting(ca), innocent.Dir, caller.Dir)
	if r := must(Verify([]string{innocent.Dir, caller.Dir}, trusting(ca))).Logs[0]; len(r.Problems) > 0 || r.ReceiptsRefuted > 0 {
		t.Errorf("the other service's log is blamed: %+v", r)
	}
}
