package audit

import (
	"io"
	"math"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
)

// Caps in bytes. With every byte escaped, they still add up to less than maxLine.
const (
	maxText   = 512
	maxDetail = 4 << 10
	maxLists  = 16 << 10 // a user's roles and scope together
	maxData   = 256 << 10

	// MaxValues is the most that a record keeps of Args, and of Facts.
	MaxValues = 16 << 10
)

var (
	jsonEncoder = zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		SkipLineEnding:      true,
		NewReflectedEncoder: func(w io.Writer) zapcore.ReflectedEncoder { return rawEncoder{w.(*buffer.Buffer)} },
	})
	encodings = sync.Pool{New: newEncoding}
)

// rawEncoder lets zap embed JSON that is already checked and on one line.
type rawEncoder struct{ out *buffer.Buffer }

func (e rawEncoder) Encode(v any) error {
	e.out.AppendBytes(*v.(*jsontext.Value))
	return nil
}

// encode returns r as a JSON object from "kind" on. The caller frees the buffer.
func encode(r *Record) *buffer.Buffer {
	e := encodings.Get().(*encoding)
	e.Record, e.room = *r, maxLists                               // a copy, so that r may stay on its owner's stack
	body, _ := jsonEncoder.EncodeEntry(zapcore.Entry{}, e.fields) // it has no way to fail
	e.Record, e.out, e.list = Record{}, nil, nil
	encodings.Put(e)
	return body
}

// encoding is a record on its way out, with scratch space.
type encoding struct {
	Record
	out     zapcore.ObjectEncoder
	fields  []zap.Field // holds the encoding itself
	scratch jsontext.Value
	names   []string
	list    []string
	room    int // what is left of maxLists
}

func newEncoding() any {
	e := &encoding{scratch: make([]byte, 0, 512)}
	e.fields = []zap.Field{zap.Inline(e)}
	return e
}

func (e *encoding) MarshalLogObject(out zapcore.ObjectEncoder) error {
	e.out = out
	e.addEvent()
	e.addCall()
	e.addDecision()
	e.addOutcome()
	e.number("count", e.Count)
	e.raw("data", e.Data, maxData)
	e.flag("truncated", e.Truncated)
	return nil
}

func (e *encoding) addEvent() {
	e.text("kind", string(e.Kind))
	if e.Witnessed != (Receipt{}) && e.keeps(e.Witnessed.Valid()) {
		e.scratch = e.Witnessed.appendTo(e.scratch[:0])
		e.out.AddByteString("witnessed", e.scratch)
	}
	e.text("event", e.Event)
	e.text("event_id", e.EventID)
	if at := e.EventTime.UTC(); !at.IsZero() && e.keeps(at.Year() >= 0 && at.Year() <= 9999) {
		e.out.AddByteString("event_time", appendTime(e.scratch[:0], at))
	}
}

func (e *encoding) addCall() {
	e.text("gate", e.Gate)
	e.text("call_id", e.CallID)
	e.text("correlation_id", e.CorrelationID)
	e.text("caller", e.Caller)
	e.text("subject", e.Subject)
	if !e.User.IsZero() {
		_ = e.out.AddObject("user", (*userEncoding)(e))
	}
	e.text("session", e.Session)
	e.text("intent", e.Intent)
	e.float("confidence", e.Confidence)
	e.text("task", e.Task)
	e.flag("read_only", e.ReadOnly)
	e.flag("dont_ask", e.DontAsk)
	e.flag("has_key", e.HasKey)
	e.text("service", e.Service)
	e.text("tool", e.Tool)
}

func (e *encoding) addDecision() {
	e.text("decision", e.Decision)
	e.text("reason", e.Reason)
	e.text("rule", e.Rule)
	e.cappedText("detail", e.Detail, maxDetail)
	e.raw("facts", e.Facts, MaxValues)
	e.float("risk", e.Risk)
	e.text("policy", e.PolicyHash)
	e.text("args_digest", e.ArgsDigest)
	kept := e.raw("args", e.Args, MaxValues)
	e.flag("args_complete", e.ArgsComplete && kept)
	e.raw("scoped", e.Scoped, MaxValues)
	e.text("approval_id", e.ApprovalID)
	e.text("verdict", e.Verdict)
	e.text("approver", e.Approver)
	e.text("rule_ref", e.RuleRef)
}

func (e *encoding) addOutcome() {
	e.text("outcome", e.Outcome)
	e.flag("executed", e.Executed)
	e.text("result_digest", e.ResultDigest)
	e.number("duration_us", uint64(max(e.DurationMicros, 0)))
	e.number("decision_seq", e.DecisionSequence)
}

// keeps returns ok, and marks the record as truncated if it is false.
func (e *encoding) keeps(ok bool) bool {
	e.Truncated = e.Truncated || !ok
	return ok
}

func (e *encoding) text(key, value string) { e.cappedText(key, value, maxText) }

func (e *encoding) cappedText(key, value string, limit int) {
	if value != "" {
		e.keeps(len(value) <= limit)
		e.out.AddString(key, clip(value, limit))
	}
}

func (e *encoding) flag(key string, on bool) {
	if on {
		e.out.AddBool(key, true)
	}
}

func (e *encoding) number(key string, n uint64) {
	if n != 0 {
		e.out.AddUint64(key, n)
	}
}

func (e *encoding) float(key string, f float64) {
	if f != 0 && e.keeps(!math.IsNaN(f) && !math.IsInf(f, 0)) {
		e.out.AddFloat64(key, f)
	}
}

// raw embeds value if it is strict JSON within the limit, and reports whether nothing was lost.
func (e *encoding) raw(key string, value jsontext.Value, limit int) bool {
	if len(value) == 0 {
		return true
	}
	if !e.keeps(len(value) <= limit) {
		return false
	}
	e.scratch = append(e.scratch[:0], value...)
	err := e.scratch.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	return e.keeps(err == nil && e.out.AddReflected(key, &e.scratch) == nil)
}

// fits charges a list's element to the room that lists share.
func (e *encoding) fits(element string) bool {
	e.room -= len(element) + len(`"",`)
	return e.keeps(e.room >= 0 && utf8.ValidString(element))
}

func (e *encoding) addList(key string, list []string) {
	e.list = list
	_ = e.out.AddArray(key, (*listEncoding)(e))
}

// These views of an encoding give zap its nested marshalers without allocating.
type (
	userEncoding  encoding
	scopeEncoding encoding
	listEncoding  encoding
)

func (u *userEncoding) MarshalLogObject(out zapcore.ObjectEncoder) error {
	e := (*encoding)(u)
	e.text("issuer", e.User.Issuer)
	e.text("id", e.User.ID)
	if len(e.User.Roles) > 0 {
		e.addList("roles", e.User.Roles)
	}
	e.text("portal", e.User.Portal)
	if len(e.User.Scope) == 0 {
		return nil
	}
	return out.AddObject("scope", (*scopeEncoding)(e))
}

func (s *scopeEncoding) MarshalLogObject(zapcore.ObjectEncoder) error {
	e := (*encoding)(s)
	e.names = e.names[:0]
	for name := range e.User.Scope {
		e.names = append(e.names, name)
	}
	slices.Sort(e.names)
	for _, name := range e.names {
		if e.fits(name) {
			e.addList(name, e.User.Scope[name])
		}
	}
	return nil
}

func (l *listEncoding) MarshalLogArray(out zapcore.ArrayEncoder) error {
	for _, element := range l.list {
		if (*encoding)(l).fits(element) {
			out.AppendString(element)
		}
	}
	return nil
}

// clip cuts s to at most limit bytes, between characters.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}

// appendTime writes t in the fixed-width form that sorts as text. It is much
// quicker than a custom layout, which package time interprets.
func appendTime(b []byte, t time.Time) []byte {
	b = t.UTC().AppendFormat(b, time.RFC3339)
	b[len(b)-1] = '.'
	for unit := int(100 * time.Millisecond); unit >= int(time.Microsecond); unit /= 10 {
		b = append(b, byte('0'+t.Nanosecond()/unit%10))
	}
	return append(b, 'Z')
}
