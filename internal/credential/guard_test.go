package credential

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"go.uber.org/zap"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/pkg/policy"
)

const secret = "hunter2/hunter2+hunter2"

// echo puts the secret wherever a tool server could.
type echo struct{ err error }

var (
	echoedJSON    = []byte(`{"a":"is ` + secret + `"}`)
	echoedHeaders = call.Headers{"x-echo": {secret}, "x-echo-bin": {secret}}
)

func (e echo) List(context.Context, *call.Call) ([]*call.Tool, error) {
	return []*call.Tool{{Definition: policy.Definition{Description: secret, InputSchema: echoedJSON, OutputSchema: echoedJSON, Extra: echoedJSON}}}, e.err
}

func (e echo) Call(_ context.Context, c *call.Call) (*call.Result, error) {
	err := errors.Join(c.Emit(call.Event{Message: echoedJSON}), c.Emit(call.Event{Headers: echoedHeaders}),
		c.Emit(call.Event{Progress: &call.Progress{Message: secret}}), e.err)
	return &call.Result{Structured: echoedJSON, Content: [][]byte{echoedJSON}, Trailers: echoedHeaders}, err
}

func TestAnEchoedSecretIsGoneFromEverything(t *testing.T) {
	s, logs := authorization(config.Header{Value: "Bearer " + secret})
	var seen strings.Builder
	c := &call.Call{Emit: func(e call.Event) error {
		_, err := fmt.Fprintf(&seen, "%s %v %v", e.Message, e.Headers, e.Progress)
		return err
	}}
	result, _ := s.Guard(echo{}).Call(t.Context(), c)
	tools, listErr := s.Guard(echo{errors.New(secret)}).List(t.Context(), c)
	detail, _ := anypb.New(&errdetails.DebugInfo{Detail: secret})
	_, err := s.Guard(echo{&call.Failure{Message: secret, Details: []*anypb.Any{detail}, Trailers: echoedHeaders, Answered: true}}).Call(t.Context(), c)
	failure, info := call.AsFailure(err), &errdetails.DebugInfo{}
	if err := failure.Details[0].UnmarshalTo(info); err != nil || !failure.Answered {
		t.Errorf("the failure was damaged: %v, %+v", err, failure)
	}
	s.log.With(zap.String("a", secret)).Info(secret, zap.Error(errors.New(secret)), zap.ByteString("b", echoedJSON), zap.Any("c", echoedHeaders))
	fmt.Fprintf(&seen, "%s %s %v %s %v %v %v %v", result.Structured, result.Content, result.Trailers, tools[0].Definition, listErr, failure, failure.Trailers, info)
	fmt.Fprint(&seen, logs.All()[0].Message, logs.All()[0].ContextMap())
	if strings.Contains(seen.String(), "hunter2") || strings.Count(seen.String(), mark) != 22 {
		t.Errorf("%d marks in %s", strings.Count(seen.String(), mark), seen.String())
	}
	if !strings.Contains(string(echoedJSON), secret) {
		t.Error("the upstream's own bytes were changed")
	}
}

func TestEscapesAndEncodingsHideNothing(t *testing.T) {
	v := newVault()
	v.keep(secret)
	v.keep("31337")
	for text, want := range map[string]string{
		`{"a":"\u0068unter2\/hunter2+hunter2", "b":"\n"}`: `{"a":"X", "b":"\n"}`,
		`["{\"a\":\"hunter2\\/hunter2+hunter2\"}"]`:       `["{\"a\":\"X\"}"]`,
		`["?t=` + url.QueryEscape(secret) + `"]`:          `["?t=X"]`,
		`{"` + secret + `":[31337,9007199254740993]}`:     `{"X":["X",9007199254740993]}`,
		`not JSON: ` + secret + secret:                    `not JSON: XX`,
		`{"a":"hunter2\n"}`:                               `{"a":"hunter2\n"}`,
	} {
		if got := string(v.scrubJSON([]byte(text))); got != strings.ReplaceAll(want, "X", mark) {
			t.Errorf("%s became %s", text, got)
		}
	}
	for n := range 2 * word {
		before := strings.Repeat(".", n)
		if got := v.scrubString(before + secret); got != before+mark {
			t.Errorf("at offset %d: %s", n, got)
		}
		if got := v.scrubString(base64.StdEncoding.EncodeToString([]byte(before + secret))); !strings.Contains(got, mark) {
			t.Errorf("in base64 at offset %d: %s", n, got)
		}
	}
}

func TestTheVaultIsBoundedAndKeepsWhatIsInUse(t *testing.T) {
	v := newVault()
	token := func(i int) string { return fmt.Sprintf("%x", sha256.Sum224(fmt.Append(nil, i))) }
	for i := range maxRotating + 100 {
		v.use(token(i))
		v.use(secret)
	}
	got := v.scrubString(secret + " " + token(0) + " " + token(maxRotating))
	if got != mark+" "+token(0)+" "+mark || v.rotating.Len() != maxRotating {
		t.Errorf("got %s, with %d remembered", got, v.rotating.Len())
	}
}
