package policy

import (
	"path/filepath"
	"testing"

	"github.com/postern/postern/internal/schematest"
)

func TestTheEditorSchemaHasTheKeysOfTheDecoder(t *testing.T) {
	examples, _ := filepath.Glob("../../examples/*/policy.yaml")
	schematest.Check[fileSpec](t, "../../schemas/policy.schema.json", examples...)
}
