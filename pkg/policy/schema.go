package policy

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const (
	schemaURL     = "postern:///schema"
	maxSchemaSize = 1 << 20
	// maxFaults is how many faults one message lists.
	maxFaults = 8
)

// schema is a compiled JSON Schema.
type schema struct {
	root   *schemaNode
	digest string
}

// noLoader keeps a $ref from reaching the network or the file system.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a $ref is never fetched; put the definition under $defs")
}

// compileSchema compiles a schema of any draft. One that names none is read as 2020-12.
func compileSchema(text []byte, patterns jsonschema.RegexpEngine) (*schema, error) {
	if len(text) > maxSchemaSize {
		return nil, fmt.Errorf("it is larger than %d bytes", maxSchemaSize)
	}
	doc, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(noLoader{})
	c.UseRegexpEngine(patterns)
	c.DefaultDraft(jsonschema.Draft2020)
	if err := c.AddResource(schemaURL, doc.native()); err != nil {
		return nil, err
	}
	compiled, err := c.Compile(schemaURL)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = describeFaults(invalid.Err)
	}
	if err != nil {
		return nil, err
	}
	return &schema{root: schemaNodes{}.of(compiled), digest: digest(doc.canonical())}, nil
}

// check fails if v does not fit the schema, or has a key in another case than the schema's.
// Its errors name places and expectations, never values.
func (s *schema) check(v *value) (err error) {
	defer catchUncheckable(&err)
	walk := schemaWalk{budget: baseVisits, root: v}
	if fits := walk.visit(s.root, v); fits || walk.err != nil {
		return walk.err
	}
	if err := s.root.Validate(v.native()); err != nil {
		return describeFaults(err)
	}
	return nil
}

func describeFaults(err error) error {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	faults := appendFaults(nil, invalid, message.NewPrinter(language.English))
	faults = sortedSet(faults)
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], "and more")
	}
	return errors.New(strings.Join(faults, "; "))
}

func appendFaults(faults []string, e *jsonschema.ValidationError, printer *message.Printer) []string {
	if len(faults) > 8*maxFaults {
		return faults
	}
	switch e.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		if len(e.Causes) > 0 {
			return append(faults, clipped(describeAlternatives(e, printer), 600))
		}
	}
	if len(e.Causes) == 0 {
		return append(faults, locate(e, clipped(expectation(e.ErrorKind, printer), 300)))
	}
	for _, cause := range e.Causes {
		faults = appendFaults(faults, cause, printer)
	}
	return faults
}

func describeAlternatives(e *jsonschema.ValidationError, printer *message.Printer) string {
	alternatives := mapped(e.Causes[:min(len(e.Causes), maxFaults)], func(cause *jsonschema.ValidationError) string {
		return strings.Join(sortedSet(appendFaults(nil, cause, printer)), ", ")
	})
	return "fix one of (" + strings.Join(alternatives, " | ") + ")"
}

func locate(e *jsonschema.ValidationError, fault string) string {
	if len(e.InstanceLocation) == 0 {
		return fault
	}
	return quoted(fieldPath(e.InstanceLocation).String()) + ": " + fault
}

// expectation words a fault. The library's own words would repeat the value, and round numbers.
func expectation(fault jsonschema.ErrorKind, printer *message.Printer) string {
	switch k := fault.(type) {
	case *kind.Pattern:
		return "must match the pattern " + k.Want
	case *kind.Format:
		return "must be a valid " + k.Want
	case *kind.Minimum:
		return "must be at least " + exactText(k.Want)
	case *kind.Maximum:
		return "must be at most " + exactText(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + exactText(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + exactText(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + exactText(k.Want)
	case *kind.FalseSchema:
		return "is not allowed"
	case *kind.AdditionalProperties:
		slices.Sort(k.Properties)
		return "remove " + strings.Join(mapped(k.Properties[:min(len(k.Properties), maxFaults)], quoted), ", ") + ": the schema has no such property"
	default:
		return fault.LocalizedString(printer)
	}
}

func exactText(r *big.Rat) string {
	places, _ := r.FloatPrec()
	return r.FloatString(places)
}
