package yamlfile

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Located is a value and where it was written, for checks that come after decoding.
type Located[T any] struct {
	Value T
	Pos   Pos
}

// IsSet reports whether the value was in the file.
func (l Located[T]) IsSet() bool { return l.Pos.Line != 0 }

// UnmarshalNode decodes the value and notes its position.
func (l *Located[T]) UnmarshalNode(n Node) error {
	l.Pos = n.Pos()
	return n.decode(reflect.ValueOf(&l.Value).Elem())
}

// Values returns the values of a list without their positions. It keeps nil and empty apart.
func Values[T any](list []Located[T]) []T {
	if list == nil {
		return nil
	}
	values := make([]T, len(list))
	for i, item := range list {
		values[i] = item.Value
	}
	return values
}

// List is a list that may also be written as its only item.
type List[T any] []T

// UnmarshalNode decodes one item or a list of them.
func (l *List[T]) UnmarshalNode(n Node) error {
	if n.IsList() || n.IsNull() {
		return n.decodeSlice(reflect.ValueOf(l).Elem())
	}
	*l = make(List[T], 1)
	return n.Decode(&(*l)[0])
}

// Map is a mapping in the order of the file. Its keys are distinct.
type Map[T any] []Entry[T]

// Entry is one key of a [Map], with its position and value.
type Entry[T any] struct {
	Key   string
	Pos   Pos
	Value T
}

// UnmarshalNode decodes a mapping.
func (m *Map[T]) UnmarshalNode(n Node) error {
	*m = make(Map[T], 0, len(n.raw.Content)/2)
	return n.eachEntry(func(entry Node) error {
		*m = append(*m, Entry[T]{Key: entry.key, Pos: entry.Pos()})
		return entry.Decode(&(*m)[len(*m)-1].Value)
	})
}

// Duration is a length of time that is not negative, written as [ParseDuration] reads it.
type Duration time.Duration

// UnmarshalText parses the duration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// ParseDuration reads Go's durations (500ms, 1h30m), optionally after whole days (30d, 1d12h).
// A negative duration is an error, and so is a number other than 0 with no unit.
func ParseDuration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	count, daysErr := strconv.ParseUint(days, 10, 16)
	whole := time.Duration(count) * day
	part, partErr := time.ParseDuration(rest)
	if daysErr != nil || partErr != nil || part < 0 || part > math.MaxInt64-whole {
		return 0, fmt.Errorf("%q is not a duration; write a number and its unit, such as 500ms, 30s, 5m, 12h or 30d", clip(text))
	}
	return whole + part, nil
}
