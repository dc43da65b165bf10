package policy

import (
	"maps"
	"slices"
	"strings"
)

// The keywords of drafts 4 to 2020-12, by what they hold: schemas, schemas by name, or anything else.
const (
	schemaKeywords = `additionalItems additionalProperties allOf anyOf contains contentSchema else if items not oneOf
		prefixItems propertyNames then unevaluatedItems unevaluatedProperties`
	namedSchemaKeywords = `$defs definitions dependencies dependentSchemas patternProperties properties`
	valueKeywords       = `$anchor $comment $dynamicAnchor $dynamicRef $id $recursiveAnchor $recursiveRef $ref $schema $vocabulary
		const contentEncoding contentMediaType default dependentRequired deprecated description enum examples
		exclusiveMaximum exclusiveMinimum format id maxContains maxItems maxLength maxProperties maximum
		minContains minItems minLength minProperties minimum multipleOf pattern readOnly required title type uniqueItems writeOnly`
)

// schemaVocabulary gives, for each keyword, the way from its value to the schemas in it.
type schemaVocabulary map[string]func(held any) any

func newSchemaVocabulary() schemaVocabulary {
	v := schemaVocabulary{}
	v.add(schemaKeywords, func(held any) any { return held })
	v.add(valueKeywords, func(any) any { return nil })
	v.add(namedSchemaKeywords, func(held any) any {
		byName, _ := held.(map[string]any)
		return slices.Collect(maps.Values(byName))
	})
	return v
}

func (v schemaVocabulary) add(keywords string, schemasIn func(any) any) {
	for keyword := range strings.FieldsSeq(keywords) {
		v[keyword] = schemasIn
	}
}

// appendUnknown appends the keys of a schema, or a list of them, that a validator would pass over in silence.
func (v schemaVocabulary) appendUnknown(found []string, doc any) []string {
	list, _ := doc.([]any)
	for _, item := range list {
		found = v.appendUnknown(found, item)
	}
	object, _ := doc.(map[string]any)
	for key, held := range object {
		if schemasIn := v[key]; schemasIn != nil {
			found = v.appendUnknown(found, schemasIn(held))
		} else if !strings.HasPrefix(key, "x-") {
			found = append(found, key)
		}
	}
	return found
}
