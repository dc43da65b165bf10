package contract

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

const (
	// preparedFor is how long a prepared contract waits to be activated.
	preparedFor = 30 * time.Second
	// Caps on the contracts of one issuer: open for one user, open in all, and ended.
	maxOpenForUser, maxOpen, maxEnded = 1000, 10000, 5000
)

const idLength = 26

func newID() string { return rand.Text()[:idLength] }

func isID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// draft is a contract on its way into the store.
type draft struct {
	*record
	by  *viewer
	ttl time.Duration
	// serves reports whether the service has a tool of this bare name.
	serves func(tool string) bool
}

func newDraft(by *viewer, m *pb.CreateContractRequest, serves func(string) bool) (*draft, error) {
	t := m.GetTerms()
	if err := checkTerms(t); err != nil {
		return nil, err
	}
	r := &record{id: newID(), state: open, terms: terms{
		Contract: policy.Contract{
			Task: t.GetTask(), Goal: t.GetGoal(), Issuer: by.Identity, Holder: t.GetHolder(), User: by.User,
			Tools: t.GetTools(), Forbidden: t.GetForbidden(), Scope: ScopeOf(t.GetScope()), ReadScope: ScopeOf(t.GetReadScope()),
		},
		IssuerName: by.Name, Service: by.service, Services: named(by.policy, t.GetTools()), ParentTask: t.GetParent(),
		Deliverable: t.GetDeliverable(), Requires: t.GetRequires(), MaxCalls: t.GetMaxCalls(), MaxFailures: t.GetMaxFailures(),
		CorrelationID: t.GetCorrelationId(), For: nameOf(by.User),
	}}
	if id := m.GetPrepareId(); id != "" {
		r.id, r.state = id, prepared
	}
	return &draft{record: r, by: by, ttl: t.GetTtl().AsDuration(), serves: serves}, nil
}

func (l *Ledger) create(ctx context.Context, d *draft) error {
	return l.store.Update(ctx, func(tx *store.Tx) error {
		above, err := d.join(tx)
		if err != nil {
			return err
		}
		for _, step := range []func(*store.Tx) error{
			func(tx *store.Tx) error { return d.authorize(tx, above) },
			func(tx *store.Tx) error { return l.checkVacant(tx, d.record) },
			d.checkRoom,
			func(tx *store.Tx) error { return l.reserve(tx, d, above) },
			d.store,
		} {
			if err := step(tx); err != nil {
				return err
			}
		}
		return nil
	})
}

// join sets the draft's times, and its place below its parent.
func (d *draft) join(tx *store.Tx) (above chain, err error) {
	d.Expires = tx.Now().Add(cmp.Or(d.ttl, defaultTTL))
	if d.ParentTask != "" {
		if above, err = openChain(tx, d.by.Name, d.ParentTask); err != nil {
			return nil, err
		}
		if above == nil {
			return nil, policy.Deny(policy.ContractInvalid, "You hold no open contract for the parent task. Ask its issuer for a new one.")
		}
		d.below(above[0])
	}
	d.Ends = append(chain{d.record}, above...).contract().End().UTC()
	if d.deadline = d.Ends; d.state == prepared && d.Ends.Sub(tx.Now()) > preparedFor {
		d.deadline = tx.Now().Add(preparedFor)
	}
	return above, nil
}

func (d *draft) below(parent *record) {
	d.parent, d.Above = parent.id, append([]string{parent.Issuer.Subject}, parent.Above...)
	d.For, d.CorrelationID = cmp.Or(d.For, parent.For), cmp.Or(d.CorrelationID, parent.CorrelationID)
	if d.ttl == 0 && parent.Expires.Before(d.Expires) {
		d.Expires = parent.Expires
	}
}

func (d *draft) authorize(tx *store.Tx, above chain) error {
	if d.by.Relayed {
		return policy.Deny(call.NotPermitted, "A relay cannot issue a contract in a user's name. Leave out the user token.")
	}
	if d.Holder == d.by.Name && len(above) == 0 { // it would gain its by_contract tools with nobody's word
		return invalid(errors.New("its issuer cannot be its holder, unless it narrows a parent task; name another holder"))
	}
	if denial := d.by.policy.CheckContract(append(chain{d.record}, above...).contract(), tx.Now()); denial != nil {
		return denial
	}
	d.Scope, d.ReadScope = cleaned(d.by.policy, d.Scope), cleaned(d.by.policy, d.ReadScope)
	return invalid(cmp.Or(d.checkService(), d.checkSpelling("forbidden", d.Forbidden), d.checkSpelling("tools", d.Tools)))
}

// checkService refuses a misspelt deliverable, which would leave the real one unguarded.
func (d *draft) checkService() error {
	if !slices.Contains(d.Services, d.Service) {
		return fmt.Errorf("none of its tools is of %s", d.Service)
	}
	for _, tool := range append([]string{d.Deliverable}, d.Requires...) {
		service, name := call.SplitName(tool)
		if service == d.Service && !d.serves(name) {
			return fmt.Errorf("%s does not serve %q now; check the name, and that its tool server is up", service, name)
		}
	}
	return nil
}

// checkSpelling refuses a misspelt name, which would leave the real tool allowed, or out of the holder's reach.
func (d *draft) checkSpelling(key string, patterns []string) error {
	for _, pattern := range patterns {
		service, name := call.SplitName(pattern)
		entry := d.by.policy.Entry(service)
		switch {
		case service == "" && len(named(d.by.policy, []string{pattern})) == 0, service != "" && entry == nil:
			return fmt.Errorf("%q in %s names no service of the registry", pattern, key)
		case service == d.Service && !strings.HasSuffix(name, "*") && !d.serves(name) && !slices.Contains(entry.Grants, name):
			return fmt.Errorf("%q in %s is no tool that %s grants; correct the name, or leave it out", pattern, key, service)
		}
	}
	return nil
}

// checkVacant holds the contract's ID, and its holder's task, to be free.
func (l *Ledger) checkVacant(tx *store.Tx, r *record) error {
	if same, err := byID(tx, r.id); err != nil || same != nil || !isID(r.id) {
		return cmp.Or(err, invalid(errors.New("its prepare_id must be new, and 26 random characters from A-Z and 2-7")))
	}
	other, err := byHolder(tx, r.Holder, r.Task)
	switch {
	case other == nil:
		return err
	case other.live(tx.Now()):
		return invalid(fmt.Errorf("%s already holds a task named %q; end that one, or choose another name", r.Holder, r.Task))
	}
	return l.expire(tx, other)
}

// checkRoom caps the issuer's open contracts, and forgets its oldest ended ones.
func (d *draft) checkRoom(tx *store.Tx) error {
	var all, forUser int
	_, err := tx.Get(`SELECT count(*), count(CASE WHEN for_user = $2 THEN 1 END) FROM contracts WHERE issuer = $1 AND state <= 2`,
		store.Args(d.Issuer.Subject, d.For.key()), &all, &forUser)
	if err != nil {
		return err
	}
	if all >= maxOpen || forUser >= maxOpenForUser {
		return policy.Deny(policy.RateLimited, "An issuer may have %d open contracts for one user or none, and %d in all. Close some first.", maxOpenForUser, maxOpen)
	}
	_, err = tx.Exec(`DELETE FROM contracts WHERE id IN
		(SELECT id FROM contracts WHERE issuer = $1 AND state > 2 ORDER BY created DESC LIMIT 100 OFFSET $2)`, d.Issuer.Subject, maxEnded)
	return err
}

// reserve claims the scope's values in every dimension, since a later policy may make any exclusive.
func (l *Ledger) reserve(tx *store.Tx, d *draft, above chain) error {
	_, err := l.contest(tx, claimSets(d.by.policy, d.Scope, isExclusive), above)
	sets := claimSets(d.by.policy, d.Scope, func(policy.Dimension) bool { return true })
	for i := 0; i < len(sets) && err == nil; i++ {
		err = sets[i].insert(tx, d.id, true, d.Ends)
	}
	return err
}

// store gives the contract a microsecond of its own, which pages rely on.
func (d *draft) store(tx *store.Tx) error {
	var last time.Time
	if _, err := tx.Get(`SELECT coalesce(max(created), 0) FROM contracts`, nil, &last); err != nil {
		return err
	}
	if d.created = tx.Now(); !d.created.After(last) {
		d.created = last.Add(time.Microsecond)
	}
	return errors.Join(d.insert(tx), d.auditMade(tx, d.by))
}

// activate opens a contract that by has prepared.
func (l *Ledger) activate(ctx context.Context, by *viewer, id string) (r *record, err error) {
	if !isID(id) {
		return nil, errNoContract()
	}
	err = l.store.Update(ctx, func(tx *store.Tx) (err error) {
		switch r, err = byID(tx, id); {
		case err != nil:
			return err
		case r == nil || by.Relayed || r.Issuer.Subject != by.Identity.Subject || nameOf(r.User) != nameOf(by.User):
			return errNoContract()
		case !r.live(tx.Now()):
			return invalid(errors.New("it ended before it was activated; create it again"))
		case r.state == open:
			return nil
		}
		r.state, r.deadline = open, r.Ends
		return errors.Join(r.saveState(tx), r.auditMade(tx, by))
	})
	return r, err
}
