package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

const headFile = "head.json"

// head names the newest checkpoint from outside the chain, so that cutting the
// chain shows. Its signature is its own: it cannot be made from an older checkpoint.
type head struct {
	Version   int     `json:"version"`
	Receipt   Receipt `json:"receipt"`
	Signature []byte  `json:"signature"`
}

func readHead(dir string) (head, error) {
	f, err := os.Open(filepath.Join(dir, headFile))
	if err != nil {
		return head{}, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, blockSize))
	if err != nil {
		return head{}, err
	}
	var h head
	err = json.Unmarshal(bytes.TrimPrefix(content, []byte("\ufeff")), &h)
	if err != nil || h.Version != Version || !h.Receipt.Valid() {
		return head{}, fmt.Errorf("%s is damaged, or is not a head file of version %d", f.Name(), Version)
	}
	return h, nil
}

// checkpoint signs the chain if it has grown, syncs it and moves the head.
func (l *Log) checkpoint() error { return l.checkpointAfter(nil) }

// checkpointAfter is checkpoint with an optional record right before the signature.
func (l *Log) checkpointAfter(r *Record) error {
	l.housekeeping.Lock()
	defer l.housekeeping.Unlock()
	if r == nil && l.allSigned() {
		return nil
	}
	svid, err := l.options.SVID()
	if err != nil {
		return err
	}
	tip, commit, err := l.writeCheckpoint(svid, r)
	if err == nil {
		err = l.await(commit)
	}
	if err != nil {
		return err
	}
	return l.writeHead(svid, l.receipt(tip))
}

func (l *Log) allSigned() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.signed == l.tip.sequence
}

func (l *Log) writeCheckpoint(svid *x509svid.SVID, r *Record) (link, *commit, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, err := l.prepare()
	if err == nil {
		err = l.maySign(svid, now)
	}
	if err == nil && r != nil {
		err = l.writeRecord(now, r)
	}
	if err == nil {
		err = l.writeSeal(svid, now)
	}
	return l.tip, l.commit, err
}

// maySign refuses a signature that no verifier would accept.
func (l *Log) maySign(svid *x509svid.SVID, now time.Time) error {
	if svid.ID.String() != l.subject {
		return fmt.Errorf("the log belongs to %s, but the SVID is now %s", l.subject, svid.ID)
	}
	if !validAt(svid.Certificates, now) {
		return errors.New("the SVID has expired or is not valid yet")
	}
	return nil
}

func (l *Log) writeSeal(svid *x509svid.SVID, now time.Time) error {
	signature, err := sign(svid.PrivateKey, checkpointMessage(l.id, l.tip, appendTime(nil, now)))
	if err != nil {
		return err
	}
	s, signer := seal{Signature: signature}, make([][]byte, len(svid.Certificates))
	for i, certificate := range svid.Certificates {
		signer[i] = certificate.Raw
	}
	if !slices.EqualFunc(signer, l.file.signer, bytes.Equal) {
		s.Certificates = signer
	}
	if err := l.writeRecord(now, &Record{Kind: KindCheckpoint, Data: asData(s)}); err != nil {
		return err
	}
	l.signed, l.file.signer = l.tip.sequence, signer
	return nil
}

func (l *Log) writeHead(svid *x509svid.SVID, r Receipt) error {
	signature, err := sign(svid.PrivateKey, headMessage(r))
	if err != nil {
		return err
	}
	content := append(asData(head{Version, r, signature}), '\n')
	return replaceFile(filepath.Join(l.options.Dir, headFile), bytes.NewReader(content))
}
