package policy

import "time"

// Identity is what a workload proved with its certificate.
type Identity struct {
	// Subject is the SPIFFE ID.
	Subject string `json:"subject"`
	// KeyHash is the SHA-256 of the certificate's SubjectPublicKeyInfo, in lower-case hex.
	KeyHash string `json:"key_hash,omitempty"`
}

// Everything is the value in a Scope that stands for all values of its dimension.
const Everything = "*"

// Scope maps a dimension to the values that a party may touch. A missing dimension means none.
// Scopes that this package returns are shared and must not be changed.
type Scope map[string][]string

// User is an end user whose token has been verified. Issuer and ID together name the user.
type User struct {
	Issuer string   `json:"issuer,omitempty"`
	ID     string   `json:"id"`
	Roles  []string `json:"roles,omitempty"`
	Portal string   `json:"portal,omitempty"`
	Scope  Scope    `json:"scope,omitempty"`
	// Claims are the token's claims, as decoded JSON. Use encoding/json's Number to keep numbers exact.
	Claims map[string]any `json:"claims,omitempty"`
	// Expires is when the token does. The zero value means never.
	Expires time.Time `json:"expires,omitzero"`
}

// Contract is a task that one agent has handed to another, as far as decisions depend on it.
// Budgets and progress belong to whoever stores it.
type Contract struct {
	Task string `json:"task"`
	Goal string `json:"goal,omitempty"`
	// Issuer is the workload that created the contract.
	Issuer Identity `json:"issuer"`
	// Holder is the registry name of the workload that may use it.
	Holder string `json:"holder"`
	// User is the user for whom the issuer acted, if any.
	User *User `json:"user,omitempty"`
	// Tools and Forbidden are patterns: service/name, or a prefix that ends in *.
	Tools     []string `json:"tools"`
	Forbidden []string `json:"forbidden,omitempty"`
	// Scope narrows the dimensions that it names. ReadScope is added to it for read-only tools.
	Scope     Scope `json:"scope,omitempty"`
	ReadScope Scope `json:"read_scope,omitempty"`
	// Expires is when the contract ends. The zero value means never.
	Expires time.Time `json:"expires,omitzero"`
	// Parent is the contract that Issuer holds and hands on in part, if any.
	Parent *Contract `json:"parent,omitempty"`
}

// Request is one call, or one listing, as a gate sees it.
type Request struct {
	Caller  Identity
	Service string
	// Tool is the bare name, which may hold '/', ':' and '.'. Listings leave it empty.
	Tool string
	// Args is JSON text. Empty means {}. It must not change while the call is being decided.
	Args []byte

	// User is the verified end user, if the call brought a valid token.
	User *User
	// UserError is why the token that the call brought is not valid. It reaches only the audit log.
	UserError error

	Intent     string
	Confidence float64

	// Task is the task that the call names, and Contract the open contract stored for it, if any.
	Task     string
	Contract *Contract

	// ReadOnly and DontAsk add to the caller's registry entry; they never relax it.
	ReadOnly, DontAsk bool
	// HasKey says that the call carries an idempotency key.
	HasKey bool
	Now    time.Time

	// Trace, if it is not nil, is told of each check.
	Trace *Trace
}
