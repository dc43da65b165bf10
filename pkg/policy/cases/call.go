// Package cases asks a policy what it would do, with no service running: for one call, for each
// case of a cases file, or for everything that a caller can reach. The answers come from the same
// functions of package policy that the gates call. docs/policy-tools.md has the file's format.
package cases

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/policy"
)

// Call is a call or a listing, with all that the world around it would supply.
type Call struct {
	// Caller is a SPIFFE ID or a registry name.
	Caller string `yaml:"caller"`
	// Tool is service/name. For a listing, Service is set in its place.
	Tool    string        `yaml:"tool"`
	Service string        `yaml:"service"`
	Args    yamlfile.JSON `yaml:"args"`
	// Ceiling is that of the caller's sidecar.
	Ceiling []string `yaml:"ceiling"`

	// Server is the SPIFFE ID that the service proved. By default it is the registered one.
	Server       string       `yaml:"server"`
	Announcement Announcement `yaml:"announcement"`

	User       *User     `yaml:"user"`
	Intent     string    `yaml:"intent"`
	Confidence float64   `yaml:"confidence"`
	ReadOnly   bool      `yaml:"read_only"`
	DontAsk    bool      `yaml:"dont_ask"`
	Key        string    `yaml:"key"`
	Contract   *Contract `yaml:"contract"`

	// Facts has the result of each fact by its name. One that is left out has failed.
	Facts map[string]yamlfile.JSON `yaml:"facts"`
	// Now is the time of the call. By default it is the present.
	Now Time `yaml:"now"`
	// Result is what the tool returns. Without it, results are not checked.
	Result yamlfile.JSON `yaml:"result"`
}

// Announcement is what the service says of itself. What is left out is honest: its registered
// origin, and the tools that it is granted plus the one that is called.
type Announcement struct {
	Endpoint string `yaml:"endpoint"`
	Tools    []Tool `yaml:"tools"`
}

// Tool is an announced tool. With nothing but a name, it is taken to match its pin.
type Tool struct {
	Name        string        `yaml:"name,required"`
	Description string        `yaml:"description"`
	InputSchema yamlfile.JSON `yaml:"input_schema"`
}

// UnmarshalNode accepts a bare name as well as a mapping.
func (t *Tool) UnmarshalNode(n yamlfile.Node) error {
	if !n.IsMapping() {
		return n.Decode(&t.Name)
	}
	type fields Tool
	return n.Decode((*fields)(t))
}

// User is an end user whose token is taken to be valid.
type User struct {
	ID     string   `yaml:"id,required"`
	Issuer string   `yaml:"issuer"`
	Roles  []string `yaml:"roles"`
	Portal string   `yaml:"portal"`
	Scope  Scope    `yaml:"scope"`
	Claims Claims   `yaml:"claims"`
}

// Contract is an open contract that the call names.
type Contract struct {
	Task string `yaml:"task,required"`
	Goal string `yaml:"goal"`
	// Issuer is a SPIFFE ID or a registry name; Holder is a registry name.
	Issuer    string    `yaml:"issuer,required"`
	Holder    string    `yaml:"holder,required"`
	User      *User     `yaml:"user"`
	Tools     []string  `yaml:"tools,required"`
	Forbidden []string  `yaml:"forbidden"`
	Scope     Scope     `yaml:"scope"`
	ReadScope Scope     `yaml:"read_scope"`
	Expires   Time      `yaml:"expires"`
	Parent    *Contract `yaml:"parent"`
}

// Scope maps a dimension to one value or a list of them.
type Scope map[string]yamlfile.List[string]

// Claims are the claims of a user's token, with exact numbers.
type Claims map[string]any

// UnmarshalNode decodes a free-form mapping.
func (c *Claims) UnmarshalNode(n yamlfile.Node) error {
	var text yamlfile.JSON
	if err := n.Decode(&text); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(c) != nil {
		return n.Errorf("this is not a mapping; write one, such as {department: sales}")
	}
	return nil
}

// Time is a moment, written as in RFC 3339 or as a date in UTC.
type Time time.Time

// UnmarshalText parses the moment.
func (t *Time) UnmarshalText(text []byte) error {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if parsed, err := time.Parse(layout, string(text)); err == nil {
			*t = Time(parsed)
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a time with its zone; write one such as 2027-01-02T15:04:05Z, or a date", text)
}

// check refuses a call that no gate could be given.
func (c *Call) check() error {
	service, name, _ := strings.Cut(c.Tool, "/")
	switch {
	case c.Caller == "":
		return errors.New("there is no caller; add its SPIFFE ID or its registry name")
	case (c.Tool == "") == (c.Service == ""):
		return errors.New("a case either calls a tool or lists a service; give one of tool and service, and clear the other's default with null")
	case c.Tool != "" && (service == "" || name == ""):
		return fmt.Errorf("%q is not a tool's full name; write service/name", c.Tool)
	}
	return nil
}

func (u *User) verified() *policy.User {
	if u == nil {
		return nil
	}
	return &policy.User{Issuer: u.Issuer, ID: u.ID, Roles: u.Roles, Portal: u.Portal, Scope: u.Scope.plain(), Claims: u.Claims}
}

func (c *Contract) stored(p *policy.Policy) (*policy.Contract, error) {
	if c == nil {
		return nil, nil
	}
	issuer, issuerErr := identify(p, c.Issuer)
	parent, parentErr := c.Parent.stored(p)
	return &policy.Contract{
		Task: c.Task, Goal: c.Goal, Issuer: issuer, Holder: c.Holder, User: c.User.verified(), Tools: c.Tools, Forbidden: c.Forbidden,
		Scope: c.Scope.plain(), ReadScope: c.ReadScope.plain(), Expires: time.Time(c.Expires), Parent: parent,
	}, errors.Join(issuerErr, parentErr)
}

func (s Scope) plain() policy.Scope {
	scope := make(policy.Scope, len(s))
	for dimension, values := range s {
		scope[dimension] = values
	}
	return scope
}

// identify takes a SPIFFE ID as it is, registered or not, and a name as its entry's first subject.
func identify(p *policy.Policy, who string) (policy.Identity, error) {
	if strings.Contains(who, "://") {
		return policy.Identity{Subject: who}, nil
	}
	if entry := p.Entry(who); entry != nil {
		return policy.Identity{Subject: entry.Subjects[0]}, nil
	}
	var names []string
	for _, entry := range p.Entries() {
		names = append(names, entry.Name)
	}
	return policy.Identity{}, fmt.Errorf("%q is neither a SPIFFE ID nor in the registry; %s", who, yamlfile.Hint(who, names))
}
