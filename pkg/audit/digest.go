package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	gohash "hash"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	minKeyLen  = 32
	digestSize = 16
)

type digester struct {
	mac gohash.Hash
	sum [sha256.Size]byte
}

// Digest returns a keyed digest of arguments or a result. Without the key, a
// reader of the log cannot test guesses at them.
func (l *Log) Digest(content []byte) string {
	d := l.digesters.Get().(*digester)
	defer l.digesters.Put(d)
	d.mac.Reset()
	d.mac.Write(content)
	var text [2 * digestSize]byte
	hex.Encode(text[:], d.mac.Sum(d.sum[:0])[:digestSize])
	return string(text[:])
}

func (l *Log) loadKey() error {
	path := l.options.KeyFile
	if path == "" {
		path = l.options.Dir + ".key"
		if err := makeKey(path); err != nil {
			return fmt.Errorf("making the digest key: %w", err)
		}
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("reading the digest key: %w", err)
	}
	key := bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))
	if len(key) < minKeyLen {
		return fmt.Errorf("%s: the digest key has %d bytes and needs %d; make one with `openssl rand -hex 32`", path, len(key), minKeyLen)
	}
	l.digesters.New = func() any { return &digester{mac: hmac.New(sha256.New, key)} }
	return nil
}

// makeKey makes a key file unless there is one.
func makeKey(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := replaceFile(path, strings.NewReader(randomHex(64)+"\n")); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func randomHex(digits int) string {
	b := make([]byte, digits/2)
	rand.Read(b)
	return hex.EncodeToString(b)
}
