package contract

import (
	"bytes"
	"crypto/sha256"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

// Claims are indexed by place: a short hash of the dimension, and then of each of
// the value's first segments. Values can overlap only if one's place begins with
// the other's, whatever the kind of dimension; the policy then says if they do.
const (
	placeDepth = 8
	hashSize   = 4
)

func placeOf(dimension, value string) []byte {
	place := appendHash(nil, dimension)
	for segment := range strings.SplitSeq(value, "/") {
		if segment != "" && segment != "." && value != policy.Everything && len(place) <= placeDepth*hashSize {
			place = appendHash(place, segment)
		}
	}
	return place
}

func appendHash(place []byte, text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return append(place, sum[:hashSize]...)
}

// claim is one value that a contract reserves or a running write holds.
type claim struct {
	owner    string
	reserved bool
	value    string
}

// claimSet is some values of one dimension.
type claimSet struct {
	dimension policy.Dimension
	values    []string
}

// claimSets returns a scope's values in the dimensions that keep accepts.
func claimSets(p *policy.Policy, scope policy.Scope, keep func(policy.Dimension) bool) (sets []claimSet) {
	for _, name := range slices.Sorted(maps.Keys(scope)) {
		if d := p.Dimension(name); keep(d) {
			sets = append(sets, claimSet{d, scope[name]})
		}
	}
	return sets
}

func isExclusive(d policy.Dimension) bool { return d.Exclusive }

func (s claimSet) insert(tx *store.Tx, owner string, reserved bool, until time.Time) error {
	flag := 0
	if reserved {
		flag = 1
	}
	for i, value := range s.values {
		_, err := tx.Exec(`INSERT INTO claims (id, owner, reserved, place, dimension, value, purge_at) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			owner+" "+strconv.Itoa(i)+" "+s.dimension.Name, owner, flag, placeOf(s.dimension.Name, value), s.dimension.Name, []byte(value), until)
		if err != nil {
			return err
		}
	}
	return nil
}

func dropClaims(tx *store.Tx, owner string) error {
	_, err := tx.Exec(`DELETE FROM claims WHERE owner = $1`, owner)
	return err
}

// rivals returns, once for each owner, a claim that overlaps the set. Its value
// is the set's own, so that naming it tells a caller nothing new.
func (s claimSet) rivals(tx *store.Tx) (rivals []claim, err error) {
	byPlace := map[string][]string{}
	for _, value := range s.values {
		place := string(placeOf(s.dimension.Name, value))
		byPlace[place] = append(byPlace[place], value)
	}
	found := map[string]bool{}
	for _, place := range slices.Sorted(maps.Keys(byPlace)) {
		err := s.eachNear(tx, []byte(place), func(other claim) {
			for i := 0; i < len(byPlace[place]) && !found[other.owner]; i++ {
				if own := byPlace[place][i]; s.dimension.Overlap(own, other.value) {
					found[other.owner], rivals = true, append(rivals, claim{other.owner, other.reserved, own})
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return rivals, nil
}

// eachNear visits the claims in force at a place, above it and below it.
func (s claimSet) eachNear(tx *store.Tx, place []byte, visit func(claim)) error {
	args := store.Args(place, append(slices.Clone(place), bytes.Repeat([]byte{0xff}, placeDepth*hashSize)...))
	for depth := 1; depth <= placeDepth; depth++ {
		args = append(args, place[:min(depth*hashSize, len(place)-hashSize)])
	}
	const columns = `SELECT owner, reserved, dimension, value, purge_at FROM claims WHERE place `
	return tx.Each(columns+`BETWEEN $1 AND $2 UNION ALL `+columns+`IN ($3, $4, $5, $6, $7, $8, $9, $10)`, args, func(scan store.Scan) error {
		var c claim
		var dimension string
		var until time.Time
		err := scan(&c.owner, &c.reserved, &dimension, &c.value, &until)
		if err == nil && dimension == s.dimension.Name && tx.Now().Before(until) {
			visit(c)
		}
		return err
	})
}

// contest refuses values that a contract outside own has reserved. Otherwise it
// reports whether a running write holds any.
func (l *Ledger) contest(tx *store.Tx, sets []claimSet, own chain) (busy bool, err error) {
	for _, s := range sets {
		rivals, err := s.rivals(tx)
		for i := 0; i < len(rivals) && err == nil; i++ {
			if c := rivals[i]; !c.reserved {
				busy = true
			} else if !own.has(c.owner) {
				err = l.honour(tx, s.dimension, c)
			}
		}
		if err != nil {
			return false, err
		}
	}
	return busy, nil
}

// honour refuses in the name of a reservation, unless its contract is over or
// its issuer has been shut out. The caller is not told whose it is.
func (l *Ledger) honour(tx *store.Tx, d policy.Dimension, c claim) error {
	r, err := byID(tx, c.owner)
	if r == nil || !r.live(tx.Now()) {
		return err
	}
	if _, shutOut := l.policy().Caller(r.Issuer); shutOut != nil {
		return nil //nolint:nilerr // the contract of an issuer who is shut out reserves nothing
	}
	return policy.Deny(policy.WriteConflict, "The %s %q overlaps what another task has reserved. Wait until that task ends, or work elsewhere.", d.Name, c.value).
		Because("reserved by the task %q of %s (%s)", r.Task, r.Holder, r.id)
}
