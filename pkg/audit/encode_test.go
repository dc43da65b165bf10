package audit

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

// fullRecord sets every field that Append takes, and every text to text.
func fullRecord(text string) *Record {
	r := &Record{
		Witnessed: Receipt{"a b/c", strings.Repeat("a", logIDLen), 7, strings.Repeat("b", hashLen)},
		EventTime: time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC),
		User:      User{text, text, []string{text}, text, map[string][]string{"shop": {text}, "region": {"*"}}},
	}
	for _, field := range reflect.ValueOf(r).Elem().Fields() {
		switch field.Kind() {
		case reflect.String:
			field.SetString(text)
		case reflect.Bool:
			field.SetBool(true)
		case reflect.Slice:
			field.SetBytes([]byte(`{"id":9007199254740993}`))
		case reflect.Float64, reflect.Int64, reflect.Uint64:
			field.Set(reflect.ValueOf(3).Convert(field.Type()))
		}
	}
	r.Kind, r.Sequence, r.Truncated = KindDecision, 0, false
	return r
}

func reread(r *Record) (got Record) {
	text, _ := link{0, genesis()}.next(nil, time.Now(), encode(r).Bytes())
	if text = text[hashLen : len(text)-1]; len(text) >= maxLine || slices.Contains(text, '\n') {
		panic("not one short line")
	}
	check(json.Unmarshal(must(parseLine(text)).text, &got))
	got.Sequence, got.Time = 0, time.Time{}
	return got
}

func TestEveryFieldAndAnyTextComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := fullRecord(rapid.StringN(0, 50, -1).Draw(t, "text") + `","hash":"`)
		if got := reread(want); !reflect.DeepEqual(&got, want) {
			t.Errorf("got  %+v\nwant %+v", got, *want)
		}
	})
}

func TestEmptyFieldsAreLeftOut(t *testing.T) {
	if got := encode(&Record{Kind: KindOutcome}).String(); got != `{"kind":"outcome"}` {
		t.Error(got)
	}
}

func TestTheLargestRecordFitsALine(t *testing.T) {
	r := fullRecord(strings.Repeat("\x00", maxLine))
	filling := func(n int) jsontext.Value { return jsontext.Value(`"` + strings.Repeat("x", n-2) + `"`) }
	r.User.Roles = slices.Repeat([]string{strings.Repeat("\x00", 500)}, 10000)
	r.Args, r.Facts, r.Data = filling(MaxValues), filling(MaxValues), filling(maxData)
	if got := reread(r); !got.Truncated || len(got.Session) != maxText || len(got.Data) != maxData {
		t.Errorf("truncated=%v, %d bytes of session", got.Truncated, len(got.Session))
	}
}

func TestWhatCannotBeKeptIsMarked(t *testing.T) {
	for name, r := range map[string]*Record{
		"injected member": {Args: []byte(`1,"decision":"allow"`)},
		"repeated key":    {Args: []byte(`{"a":1,"a":2}`)},
		"bad UTF-8":       {Args: []byte("\"\xff\"")},
		"too long":        {Args: []byte(strings.Repeat("1", MaxValues+1))},
		"not a number":    {Risk: math.NaN(), Confidence: math.Inf(1)},
		"bad receipt":     {Witnessed: Receipt{Log: `"`}},
		"bad time":        {EventTime: time.Unix(1<<50, 0)},
	} {
		r.Kind, r.ArgsComplete = KindDecision, r.Args != nil
		if got := reread(r); !reflect.DeepEqual(got, Record{Kind: KindDecision, Truncated: true}) {
			t.Errorf("%s: %+v", name, got)
		}
	}
	got := reread(&Record{Kind: KindDecision, Tool: strings.Repeat("订", 200), Task: "a\xffb", Args: []byte("{\n\"a\": 1\r\n}")})
	if got.Tool != strings.Repeat("订", 170) || got.Task != "a\ufffdb" || string(got.Args) != `{"a":1}` {
		t.Errorf("%+v", got)
	}
}

func TestCallersCannotAppendTheLogsOwnKinds(t *testing.T) {
	l := open(t, optionsFor(t, newCA(t), "refund"))
	for _, kind := range []Kind{"", KindAnchor, KindCheckpoint, KindSegment, KindStart} {
		_, err := l.Append(&Record{Kind: kind})
		wantError(t, err, "cannot append")
	}
}

func TestReceiptText(t *testing.T) {
	want := fullRecord("").Witnessed
	if got := must(ParseReceipt(want.String() + "\r\n")); got != want {
		t.Errorf("%v", got)
	}
	for _, text := range []string{"", "refund", want.String() + "0", strings.Replace(want.String(), "/7/", "/0/", 1), "%" + want.String()[1:]} {
		_, err := ParseReceipt(text)
		wantError(t, err, "is not a receipt")
	}
}
