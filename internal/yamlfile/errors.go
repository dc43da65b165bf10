package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxShown is how many faults an [Errors] spells out.
const maxShown = 20

// Pos is a line in a file. The zero Pos means that the value was not in any file.
type Pos struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// String returns "file:line".
func (p Pos) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Errorf returns an [*Error] at p. Write the message as "cause; remedy". It may wrap with %w.
func (p Pos) Errorf(format string, args ...any) error {
	return &Error{Pos: p, Err: fmt.Errorf(format, args...)}
}

// Error is one fault in a file.
type Error struct {
	Pos Pos
	Err error
}

func (e *Error) Error() string { return e.Pos.String() + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errors is a list of faults in the order of their files and lines, printed one to a line.
type Errors []error

func (e Errors) Unwrap() []error { return e }

func (e Errors) Error() string {
	lines := make([]string, 0, maxShown+1)
	for _, err := range e[:min(len(e), maxShown)] {
		lines = append(lines, err.Error())
	}
	if len(e) > maxShown {
		lines = append(lines, fmt.Sprintf("and %d more", len(e)-maxShown))
	}
	return strings.Join(lines, "\n")
}

// Join returns errs as one flat and sorted [Errors], or nil if all of them are nil.
func Join(errs ...error) error {
	var all Errors
	for _, err := range errs {
		if list, ok := err.(Errors); ok { //nolint:errorlint // A wrapped list keeps its wrapper's text.
			all = append(all, list...)
		} else if err != nil {
			all = append(all, err)
		}
	}
	if len(all) == 0 {
		return nil
	}
	slices.SortStableFunc(all, func(a, b error) int {
		p, q := posOf(a), posOf(b)
		return cmp.Or(cmp.Compare(p.File, q.File), cmp.Compare(p.Line, q.Line))
	})
	return all
}

func posOf(err error) Pos {
	if located, ok := errors.AsType[*Error](err); ok {
		return located.Pos
	}
	return Pos{}
}
