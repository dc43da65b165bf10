// Package report lays out results as Markdown tables and a plot.
package report

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Table has a title, a row of headings and rows of as many cells.
type Table struct {
	Title    string
	Headings []string
	Rows     [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// String returns Markdown whose columns also line up in a terminal.
func (t *Table) String() string {
	rows := append([][]string{t.Headings}, t.Rows...)
	widths := make([]int, len(t.Headings))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	lines := []string{"### " + t.Title, "", line(t.Headings, widths), rule(widths)}
	for _, row := range t.Rows {
		lines = append(lines, line(row, widths))
	}
	return strings.Join(lines, "\n") + "\n"
}

func line(cells []string, widths []int) string {
	text := fmt.Sprintf("| %-*s |", widths[0], cells[0])
	for i, cell := range cells[1:] {
		text += fmt.Sprintf(" %*s |", widths[i+1], cell)
	}
	return text
}

func rule(widths []int) string {
	text := "|" + strings.Repeat("-", widths[0]+2) + "|"
	for _, width := range widths[1:] {
		text += strings.Repeat("-", width+1) + ":|"
	}
	return text
}

// Number writes three or more significant digits, with thousands set apart.
func Number(v float64) string {
	if v < 0 {
		return "-" + Number(-v)
	}
	if v < 100 {
		return fmt.Sprintf("%.3g", v)
	}
	digits := fmt.Sprintf("%.0f", v)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Micros writes a time in microseconds, and nothing for none.
func Micros(d time.Duration) string { return nonzero(float64(d) / float64(time.Microsecond)) }

// Megabytes writes a size in millions of bytes, and nothing for none.
func Megabytes(bytes int) string { return nonzero(float64(bytes) / 1e6) }

// Bytes writes a size in the largest unit that divides it.
func Bytes(n int) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprint(n>>20, " MiB")
	case n%(1<<10) == 0:
		return fmt.Sprint(n>>10, " KiB")
	}
	return fmt.Sprint(n, " B")
}

// Ratio writes a as a multiple of b.
func Ratio(a, b float64) string {
	if a < 0.1*b {
		return fmt.Sprintf("%.2gx", a/b)
	}
	return fmt.Sprintf("%.2fx", a/b)
}

func nonzero(v float64) string {
	if v == 0 {
		return ""
	}
	return Number(v)
}
