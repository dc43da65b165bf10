package contract

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

const (
	errandInterval = time.Second
	// maxErrands is the most that wait for one service.
	maxErrands = 10000
	// makingTime is the longest that a contract for several services may take to make.
	makingTime = 2 * time.Minute
)

// Errands keeps requests to end a contract until their services have had them,
// or until any contract that they could mean has expired. A nil *Errands keeps nothing.
type Errands struct {
	store *store.Store
	peers Peers
	log   *zap.Logger
}

// NewErrands starts to run the errands in a store that holds ErrandSchema, until it closes.
func NewErrands(db *store.Store, peers Peers, log *zap.Logger) *Errands {
	e := &Errands{store: db, peers: peers, log: log}
	db.Every(errandInterval, e.runAll)
	return e
}

// repeat stores a request that was first made at began, and reports whether it could.
// A relay cannot repeat what a user asked for, since that takes the user's token.
func (e *Errands) repeat(ctx context.Context, m *pb.EndContractRequest, services []string, began time.Time) bool {
	if e == nil || m.GetUserToken() != "" && e.peers.Relays() {
		return false
	}
	err := e.store.Update(ctx, func(tx *store.Tx) error { return insertErrands(tx, m, services, 0, tx.Convert(began)) })
	if err != nil {
		e.log.Error("a request to end a contract cannot be kept for later", zap.String("task", m.GetTask()), zap.Error(err))
	}
	return err == nil
}

// keep stores the undoing of a contract. It runs if this sidecar dies before drop.
func (e *Errands) keep(ctx context.Context, undo *pb.EndContractRequest, services []string) error {
	if e == nil {
		return nil
	}
	return e.store.Update(ctx, func(tx *store.Tx) error { return insertErrands(tx, undo, services, tx.Runner(), tx.Now()) })
}

func insertErrands(tx *store.Tx, m *pb.EndContractRequest, services []string, runner int64, created time.Time) error {
	deferred := proto.CloneOf(m)
	deferred.UserToken, deferred.Deferral = "", claimedUser(m.GetUserToken())
	request, err := proto.Marshal(deferred)
	for i := 0; i < len(services) && err == nil; i++ {
		if err = checkErrandRoom(tx, services[i]); err == nil {
			_, err = tx.Exec(`INSERT INTO errands (id, batch, service, request, runner, created, purge_at) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
				rand.Text(), m.GetId(), services[i], request, runner, created, created.Add(maxTTL+makingTime))
		}
	}
	return err
}

// checkErrandRoom counts by service, so that one that is gone for good crowds out no other.
func checkErrandRoom(tx *store.Tx, service string) error {
	var waiting int
	if _, err := tx.Get(`SELECT count(*) FROM errands WHERE service = $1`, store.Args(service), &waiting); err != nil || waiting < maxErrands {
		return err
	}
	return policy.Deny(policy.RateLimited, "It already has %d requests waiting for %s.", waiting, service)
}

// claimedUser reads whom a token names, without verifying it. That is enough to
// choose among this workload's own contracts, in order to end one.
func claimedUser(token string) *pb.Deferral {
	var claims struct {
		Issuer  string `json:"iss"`
		Subject string `json:"sub"`
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims) // a token that names nobody made no contract
	}
	return &pb.Deferral{UserIssuer: claims.Issuer, UserId: claims.Subject}
}

// drop forgets what keep stored. It fails if any of it has been released, since
// the contract may then be undone.
func (e *Errands) drop(ctx context.Context, id string, count int) error {
	if e == nil {
		return nil
	}
	return e.store.Update(ctx, func(tx *store.Tx) error {
		dropped, err := tx.Exec(`DELETE FROM errands WHERE batch = $1 AND runner <> 0`, id)
		if err == nil && dropped != int64(count) {
			return policy.Deny(call.StoreUnavailable, "It lost touch with its store for too long. Try again.")
		}
		return err
	})
}

// release lets what keep stored run now, and reports whether it will.
func (e *Errands) release(ctx context.Context, id string) bool {
	return e != nil && e.store.Update(ctx, func(tx *store.Tx) error {
		_, err := tx.Exec(`UPDATE errands SET runner = 0 WHERE batch = $1`, id)
		return err
	}) == nil
}

// runAll goes through each service's errands, side by side.
func (e *Errands) runAll(ctx context.Context) error {
	services, orphans, err := e.survey(ctx)
	for _, id := range orphans {
		e.release(ctx, id)
	}
	errs := make([]error, len(services))
	var running sync.WaitGroup
	for i, service := range services {
		running.Go(func() {
			for done := true; done && errs[i] == nil; {
				done, errs[i] = e.runOldest(ctx, service)
			}
		})
	}
	running.Wait()
	return errors.Join(append(errs, err)...)
}

// survey returns the services that have errands, and the contracts whose making was cut short.
func (e *Errands) survey(ctx context.Context) (services, orphans []string, err error) {
	type group struct {
		service, batch string
		runner         int64
		created        time.Time
	}
	err = e.store.View(ctx, func(tx *store.Tx) error {
		var groups []group
		err := tx.Each(`SELECT service, CASE WHEN runner = 0 THEN '' ELSE batch END, runner, min(created) FROM errands GROUP BY 1, 2, 3`, nil,
			func(scan store.Scan) error {
				var g group
				err := scan(&g.service, &g.batch, &g.runner, &g.created)
				groups = append(groups, g)
				return err
			})
		for i := 0; i < len(groups) && err == nil; i++ {
			var alive bool
			if g := groups[i]; g.runner == 0 {
				services = append(services, g.service)
			} else if alive, err = tx.Alive(g.runner); err == nil && (!alive || tx.Now().Sub(g.created) > makingTime) {
				orphans = append(orphans, g.batch)
			}
		}
		return err
	})
	return services, orphans, err
}

// runOldest sends one errand to a service, and reports whether it is done with it.
func (e *Errands) runOldest(ctx context.Context, service string) (done bool, err error) {
	id, m, err := e.oldest(ctx, service)
	if m == nil || err != nil {
		return false, err
	}
	_, errs := send(ctx, e.peers, []string{service}, ending(m))
	if len(mayPass([]string{service}, errs)) > 0 {
		return false, nil
	}
	e.log.Info("a service that was out of reach has now been asked to end a contract",
		zap.String("service", service), zap.String("task", m.GetTask()), zap.Error(errs[0]))
	return true, e.store.Update(ctx, func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM errands WHERE id = $1`, id)
		return err
	})
}

func (e *Errands) oldest(ctx context.Context, service string) (id string, m *pb.EndContractRequest, err error) {
	err = e.store.View(ctx, func(tx *store.Tx) error {
		var request []byte
		var created time.Time
		found, err := tx.Get(`SELECT id, request, created FROM errands WHERE service = $1 AND runner = 0 ORDER BY created LIMIT 1`,
			store.Args(service), &id, &request, &created)
		if !found || err != nil {
			return err
		}
		m = &pb.EndContractRequest{Deferral: &pb.Deferral{Age: durationpb.New(tx.Now().Sub(created))}}
		return proto.UnmarshalOptions{Merge: true}.Unmarshal(request, m)
	})
	return id, m, err
}
