package contract

import "github.com/postern/postern/internal/store"

// Schema is the ledger's tables. The JSON in "terms" and "progress" is part of it:
// a change that an older sidecar would misread needs a new migration, if only an
// empty one. The states are the numbers of postern.v1.ContractState.
//
// A row of claims is a value that a contract reserves or a running write holds.
var Schema = store.Schema{Name: "contract", Purged: []string{"contracts", "claims"}, Migrations: []string{`
	CREATE TABLE contracts (
		id       TEXT PRIMARY KEY,
		parent   TEXT NOT NULL,
		holder   TEXT NOT NULL,
		task     TEXT NOT NULL,
		issuer   TEXT NOT NULL,
		for_user BYTEA NOT NULL,
		state    BIGINT NOT NULL,
		created  BIGINT NOT NULL,
		deadline BIGINT NOT NULL,
		purge_at BIGINT NOT NULL,
		terms    BYTEA NOT NULL,
		progress BYTEA NOT NULL
	);
	CREATE UNIQUE INDEX contracts_held ON contracts (task, holder) WHERE state <= 2;
	CREATE INDEX contracts_below ON contracts (parent) WHERE state <= 2;
	CREATE INDEX contracts_issued ON contracts (issuer, for_user) WHERE state <= 2;
	CREATE INDEX contracts_due ON contracts (deadline) WHERE state <= 2;
	CREATE INDEX contracts_live ON contracts (created) WHERE state <= 2;
	CREATE INDEX contracts_past ON contracts (issuer, created) WHERE state > 2;
	CREATE INDEX contracts_task ON contracts (task, created);
	CREATE INDEX contracts_created ON contracts (created);
	CREATE INDEX contracts_purge ON contracts (purge_at);

	CREATE TABLE claims (
		id        TEXT PRIMARY KEY,
		owner     TEXT NOT NULL,
		reserved  BIGINT NOT NULL,
		place     BYTEA NOT NULL,
		dimension TEXT NOT NULL,
		value     BYTEA NOT NULL,
		purge_at  BIGINT NOT NULL
	);
	CREATE INDEX claims_owner ON claims (owner);
	CREATE INDEX claims_place ON claims (place);
	CREATE INDEX claims_purge ON claims (purge_at)`,
}}

// ErrandSchema is the Fleet's table: requests to end a contract that a service
// has yet to get. "request" is a postern.v1.EndContractRequest. An errand with a
// runner waits, to undo a contract that this runner is still making.
var ErrandSchema = store.Schema{Name: "errand", Purged: []string{"errands"}, Migrations: []string{`
	CREATE TABLE errands (
		id       TEXT PRIMARY KEY,
		batch    TEXT NOT NULL,
		service  TEXT NOT NULL,
		request  BYTEA NOT NULL,
		runner   BIGINT NOT NULL,
		created  BIGINT NOT NULL,
		purge_at BIGINT NOT NULL
	);
	CREATE INDEX errands_batch ON errands (batch);
	CREATE INDEX errands_service ON errands (service, created);
	CREATE INDEX errands_purge ON errands (purge_at)`,
}}
