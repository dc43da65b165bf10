package config_test

import (
	"testing"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/schematest"
)

func TestTheEditorSchemaHasTheKeysOfTheDecoder(t *testing.T) {
	schematest.Check[config.Config](t, "../../schemas/sidecar.schema.json", "testdata/full.yaml")
}
