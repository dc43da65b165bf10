package upstream

import (
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
)

// checkTools refuses a list that the doors could not pass on as it is.
func checkTools(tools []*call.Tool) error {
	for _, t := range tools {
		if t.Name == "" || !utf8.ValidString(t.Name) || !utf8.ValidString(t.Description) {
			return fmt.Errorf("tool %q: its name is empty, or its name or description is not UTF-8", t.Name)
		}
		for _, part := range [][]byte{t.InputSchema, t.OutputSchema, t.Extra} {
			if len(part) > 0 && !jsontext.Value(part).IsValid() {
				return fmt.Errorf("tool %q: a schema or annotation is not valid JSON", t.Name)
			}
		}
	}
	return nil
}

// checkResult refuses a result that is too large, or that two readers could read differently.
func checkResult(r *call.Result) error {
	size, valid := len(r.Structured), len(r.Structured) == 0 || jsontext.Value(r.Structured).IsValid()
	for _, block := range r.Content {
		size += len(block)
		valid = valid && jsontext.Value(block).Kind() == '{' && jsontext.Value(block).IsValid()
	}
	switch {
	case size > call.MaxMessage:
		return &call.Failure{Code: codes.ResourceExhausted, Answered: true, Message: fmt.Sprintf("the tool ran, but its result is over %d MiB", call.MaxMessage>>20)}
	case !valid:
		return &call.Failure{Code: codes.Internal, Answered: true, Message: "the tool ran, but its result is not valid JSON with unique keys"}
	}
	return nil
}
