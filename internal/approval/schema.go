package approval

import "github.com/postern/postern/internal/store"

// Schema is the ledger's tables. The JSON in "document" is part of it: a change
// that an older sidecar would misread needs a new migration, if only an empty one.
//
// A row of calls is an approval if "created" is set, and otherwise only a key.
// The states are the numbers of postern.v1.ApprovalState.
var Schema = store.Schema{Name: "approval", Purged: []string{"remembered"}, Migrations: []string{`
	CREATE TABLE calls (
		id        TEXT PRIMARY KEY,
		state     BIGINT NOT NULL,
		subject   TEXT NOT NULL,
		operation BYTEA NOT NULL,
		key_hash  BYTEA,
		runner    BIGINT NOT NULL,
		deadline  BIGINT NOT NULL,
		purge_at  BIGINT NOT NULL,
		size      BIGINT NOT NULL,
		created   BIGINT,
		revision  BIGINT,
		owner     BYTEA,
		identity  BYTEA,
		audience  BYTEA,
		document  BYTEA,
		facts     BYTEA,
		arguments BYTEA,
		outcome   BYTEA
	);
	CREATE UNIQUE INDEX calls_key ON calls (key_hash) WHERE key_hash IS NOT NULL;
	CREATE INDEX calls_purge ON calls (purge_at);
	CREATE INDEX calls_created ON calls (created) WHERE created IS NOT NULL;
	CREATE INDEX calls_revision ON calls (revision) WHERE revision IS NOT NULL;
	CREATE INDEX calls_identity ON calls (identity, created) WHERE identity IS NOT NULL;
	CREATE INDEX calls_open ON calls (created) WHERE state <= 3;
	CREATE INDEX calls_open_owner ON calls (owner) WHERE state <= 3;
	CREATE INDEX calls_needing ON calls (owner) WHERE state = 2;
	CREATE INDEX calls_live ON calls (state, deadline) WHERE state <= 4 AND created IS NOT NULL;

	CREATE TABLE stored (subject TEXT PRIMARY KEY, size BIGINT NOT NULL);

	CREATE TABLE remembered (
		id        TEXT PRIMARY KEY,
		pattern   BYTEA NOT NULL,
		created   BIGINT NOT NULL,
		purge_at  BIGINT NOT NULL,
		uses_left BIGINT NOT NULL,
		document  BYTEA NOT NULL
	);
	CREATE INDEX remembered_pattern ON remembered (pattern);
	CREATE INDEX remembered_created ON remembered (created);
	CREATE INDEX remembered_purge ON remembered (purge_at)`,
}}
