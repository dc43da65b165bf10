package contract

import (
	"errors"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// file is a contract as an issuer writes it down.
type file struct {
	Task          string                `yaml:"task,required"`
	Goal          string                `yaml:"goal"`
	Holder        string                `yaml:"holder,required"`
	Parent        string                `yaml:"parent"`
	Tools         yamlfile.List[string] `yaml:"tools,required"`
	Forbidden     yamlfile.List[string] `yaml:"forbidden"`
	Scope         fileScope             `yaml:"scope"`
	ReadScope     fileScope             `yaml:"read_scope"`
	Deliverable   string                `yaml:"deliverable"`
	Requires      yamlfile.List[string] `yaml:"requires"`
	TTL           *yamlfile.Duration    `yaml:"ttl"`
	MaxCalls      fileBudget            `yaml:"max_calls"`
	MaxFailures   fileBudget            `yaml:"max_failures"`
	CorrelationID string                `yaml:"correlation_id"`
}

type fileScope map[string]yamlfile.List[string]

func (s fileScope) dimensions() []*pb.Dimension {
	scope := policy.Scope{}
	for name, values := range s {
		scope[name] = values
	}
	return dimensionsOf(scope)
}

// fileBudget refuses zero, which the API would take for no limit.
type fileBudget uint32

func (b *fileBudget) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 32)
	if err != nil || n == 0 {
		return errors.New("a budget is a whole number from 1 to " + strconv.FormatUint(math.MaxUint32, 10) + "; leave it out for no limit")
	}
	*b = fileBudget(n)
	return nil
}

// ParseFile reads the YAML of the named file. Its errors give the file and line.
// Whether the terms are acceptable is for CreateContract to say.
func ParseFile(name string, data []byte) (*pb.Terms, error) {
	var f file
	if err := yamlfile.Decode(name, data, &f); err != nil {
		return nil, err
	}
	t := &pb.Terms{
		Task: f.Task, Goal: f.Goal, Holder: f.Holder, Parent: f.Parent, Tools: f.Tools, Forbidden: f.Forbidden,
		Scope: f.Scope.dimensions(), ReadScope: f.ReadScope.dimensions(), Deliverable: f.Deliverable, Requires: f.Requires,
		MaxCalls: uint32(f.MaxCalls), MaxFailures: uint32(f.MaxFailures), CorrelationId: f.CorrelationID,
	}
	if f.TTL != nil {
		t.Ttl = durationpb.New(time.Duration(*f.TTL))
	}
	return t, nil
}
