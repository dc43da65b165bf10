package policy

import "github.com/postern/postern/internal/yamlfile"

// The types in this file are the YAML as it is written, before any check.

type word = yamlfile.Located[string]

type fileSpec struct {
	Version          yamlfile.Located[int]       `yaml:"version,required"`
	Registry         yamlfile.Map[entrySpec]     `yaml:"registry"`
	RevokedKeys      []word                      `yaml:"revoked_keys"`
	Roles            yamlfile.Map[roleSpec]      `yaml:"roles"`
	Users            []issuerSpec                `yaml:"users"`
	Dimensions       yamlfile.Map[dimensionSpec] `yaml:"dimensions"`
	Tools            yamlfile.Map[toolSpec]      `yaml:"tools"`
	Rules            []ruleSpec                  `yaml:"rules"`
	DefaultApprovers []word                      `yaml:"default_approvers"`
}

type entrySpec struct {
	Subject yamlfile.List[word] `yaml:"subject,required"`
	Enabled *bool               `yaml:"enabled"`

	Origin   yamlfile.List[word] `yaml:"origin"`
	Grants   []word              `yaml:"grants"`
	Auditors []word              `yaml:"auditors"`
	CardKeys []word              `yaml:"card_keys"`

	Roles           []word                            `yaml:"roles"`
	Scope           yamlfile.Map[yamlfile.List[word]] `yaml:"scope"`
	ReadOnly        bool                              `yaml:"read_only"`
	DontAsk         bool                              `yaml:"dont_ask"`
	Intents         yamlfile.Map[[]word]              `yaml:"intents"`
	MinConfidence   yamlfile.Located[float64]         `yaml:"min_confidence"`
	ActsFor         *actsForSpec                      `yaml:"acts_for"`
	RelaysApprovals word                              `yaml:"relays_approvals"`
}

type actsForSpec struct {
	Roles   []word   `yaml:"roles"`
	Portals []string `yaml:"portals"`
}

type roleSpec struct {
	Can        []word `yaml:"can"`
	Cannot     []word `yaml:"cannot"`
	ByContract []word `yaml:"by_contract"`
	Delegates  []word `yaml:"delegates"`
}

type issuerSpec struct {
	Pos      yamlfile.Pos
	Issuer   string `yaml:"issuer,required"`
	Audience string `yaml:"audience,required"`
	JWKS     string `yaml:"jwks"`
	Claims   struct {
		Roles  string            `yaml:"roles"`
		Portal string            `yaml:"portal"`
		Scope  map[string]string `yaml:"scope"`
	} `yaml:"claims"`
}

type dimensionSpec struct {
	Kind      word   `yaml:"kind"`
	Except    []word `yaml:"except"`
	Exclusive bool   `yaml:"exclusive"`
}

type toolSpec struct {
	ReadOnly   *bool                               `yaml:"read_only"`
	Schema     yamlfile.Located[yamlfile.JSON]     `yaml:"schema"`
	Pin        word                                `yaml:"pin"`
	Timeout    yamlfile.Located[yamlfile.Duration] `yaml:"timeout"`
	ScopedArgs yamlfile.Map[[]scopedArgSpec]       `yaml:"scoped_args"`
	Facts      yamlfile.Map[factSpec]              `yaml:"facts"`
	Risk       word                                `yaml:"risk"`
	RequireKey bool                                `yaml:"require_key"`
	Limit      *Limit                              `yaml:"limit"`
	StaleFor   *yamlfile.Duration                  `yaml:"stale_for"`
	Record     []word                              `yaml:"record"`
	Sensitive  []word                              `yaml:"sensitive"`
	Result     resultSpec                          `yaml:"result"`
}

type scopedArgSpec struct {
	Path     word `yaml:"path,required"`
	Optional bool `yaml:"optional"`
}

// UnmarshalNode accepts a bare path as well as a mapping.
func (s *scopedArgSpec) UnmarshalNode(n yamlfile.Node) error {
	if !n.IsMapping() {
		return n.Decode(&s.Path)
	}
	type fields scopedArgSpec
	return n.Decode((*fields)(s))
}

type factSpec struct {
	Tool word               `yaml:"tool,required"`
	Args yamlfile.Map[word] `yaml:"args"`
}

type ruleSpec struct {
	Pos       yamlfile.Pos
	ID        string                              `yaml:"id,required"`
	Tools     []word                              `yaml:"tools,required"`
	Effect    word                                `yaml:"effect,required"`
	Roles     []word                              `yaml:"roles"`
	When      word                                `yaml:"when"`
	Message   word                                `yaml:"message"`
	Approvers []word                              `yaml:"approvers"`
	Quorum    yamlfile.Located[int]               `yaml:"quorum"`
	TTL       yamlfile.Located[yamlfile.Duration] `yaml:"ttl"`
	Remember  []word                              `yaml:"remember"`
}
