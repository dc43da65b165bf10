package audit

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// Receipt names one record of one log. Whoever holds it can later show that
// the log was cut or rewritten up to that record.
type Receipt struct {
	Service  string
	Log      string // the log's random ID; each replica has its own
	Sequence uint64
	Hash     string
}

// ParseReceipt reads what String wrote.
func ParseReceipt(text string) (Receipt, error) {
	service, rest, _ := strings.Cut(strings.TrimSpace(text), "/")
	log, rest, _ := strings.Cut(rest, "/")
	digits, hash, _ := strings.Cut(rest, "/")
	service, serviceErr := url.PathUnescape(service)
	sequence, sequenceErr := strconv.ParseUint(digits, 10, 64)
	r := Receipt{service, strings.ToLower(log), sequence, strings.ToLower(hash)}
	if serviceErr != nil || sequenceErr != nil || !r.Valid() {
		return Receipt{}, fmt.Errorf("%.200q is not a receipt: want SERVICE/LOG/SEQUENCE/HASH, with %d hex digits of LOG and %d of HASH",
			text, logIDLen, hashLen)
	}
	return r, nil
}

// Valid reports whether a log could have issued r. Only valid receipts are logged.
func (r Receipt) Valid() bool {
	return len(r.Service) <= maxText && r.Sequence > 0 && isHex(r.Log, logIDLen) && isHex(r.Hash, hashLen)
}

// String returns SERVICE/LOG/SEQUENCE/HASH, in ASCII that is safe in a header.
// The zero Receipt is the empty string.
func (r Receipt) String() string {
	if r == (Receipt{}) {
		return ""
	}
	return string(r.appendTo(make([]byte, 0, 160)))
}

// MarshalText is String.
func (r Receipt) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is ParseReceipt, except that no text is the zero Receipt.
func (r *Receipt) UnmarshalText(text []byte) (err error) {
	if *r = (Receipt{}); len(text) > 0 {
		*r, err = ParseReceipt(string(text))
	}
	return err
}

func (r Receipt) appendTo(b []byte) []byte {
	b = append(append(b, url.PathEscape(r.Service)...), '/')
	b = append(append(b, r.Log...), '/')
	b = append(strconv.AppendUint(b, r.Sequence, 10), '/')
	return append(b, r.Hash...)
}

func isHex(s string, length int) bool {
	const digits = "0123456789abcdef"
	return len(s) == length && strings.TrimLeft(s, digits) == ""
}
