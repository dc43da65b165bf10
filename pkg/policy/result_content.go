package policy

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// contentBlock is what scrubbing has learnt of one MCP content block.
type contentBlock struct {
	saysText bool // its media type is one of text
	opaque   bool // its bytes are not UTF-8 text
}

// The protocol's own words are not the tool's data: no pattern or phrase applies to them.
var (
	blockKeys  = []string{"type", "text", "data", "mimeType", "resource", "blob", "uri", "name"}
	blockTypes = []string{"text", "image", "audio", "resource", "resource_link"}
)

// under returns the place of a key's value. Some clients read keys without regard to case.
func (at place) under(key string) place {
	inner := place{field: key, embedded: at.embedded}
	if at.block != nil && (at.field == "" || at.field == "resource") {
		if i := slices.IndexFunc(blockKeys, func(k string) bool { return strings.EqualFold(k, key) }); i >= 0 {
			inner.field, inner.block = blockKeys[i], at.block
		}
	}
	return inner
}

// block scrubs a content block of any type, with its annotations and _meta.
func (s scrubber) block(source []byte) ([]byte, error) {
	var block contentBlock
	scrubbed, err := s.json(place{block: &block}, source)
	if err == nil && block.saysText && block.opaque {
		return nil, errors.New("it has an attachment of text that is not UTF-8")
	}
	return scrubbed, err
}

func (s scrubber) stringAt(at place, text string) (string, error) {
	switch {
	case at.block == nil:
	case at.field == "type" && slices.Contains(blockTypes, text):
		return text, nil
	case at.field == "mimeType":
		at.block.saysText = at.block.saysText || isTextType(text)
	case at.field == "data", at.field == "blob":
		return s.attachment(at.block, text)
	}
	return s.text(at, text)
}

func isTextType(mediaType string) bool {
	base, parameters, _ := strings.Cut(strings.ToLower(mediaType), ";")
	base = strings.TrimSpace(base)
	return strings.HasPrefix(base, "text/") || strings.Contains(parameters, "charset") ||
		slices.ContainsFunc([]string{"json", "xml", "yaml", "csv"}, func(s string) bool { return strings.HasSuffix(base, s) })
}

// attachment scrubs base64 that holds text, whatever its media type says.
func (s scrubber) attachment(block *contentBlock, encoded string) (string, error) {
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil {
		return "", errors.New("it has an attachment that is not base64")
	}
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		block.opaque = true
		return encoded, nil
	}
	scrubbed, err := s.text(place{}, string(content))
	if err != nil || scrubbed == string(content) {
		return encoded, err
	}
	return base64.StdEncoding.EncodeToString([]byte(scrubbed)), nil
}
