package console

import (
	"bufio"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/term"
)

var exportColumns = []string{
	"time", "log", "sequence", "kind", "event", "caller", "subject", "user", "tool", "decision", "reason", "rule", "risk", "count", "outcome",
	"verdict", "approver", "rule_ref", "approval_id", "task", "call_id", "correlation_id", "args", "args_complete", "truncated", "detail", "receipt",
}

func (r *record) row() []string {
	return []string{
		r.Time.UTC().Format(time.RFC3339Nano), r.Position.Service, fmt.Sprint(r.Position.Sequence), string(r.Kind), r.Event, r.Caller, r.Subject,
		r.User.ID, r.FullTool(), r.Decision, r.Reason, r.Rule, fmt.Sprint(r.Risk), fmt.Sprint(max(r.Count, 1)), r.Outcome, r.Verdict, r.Approver,
		r.RuleRef, r.ApprovalID, r.Task, r.CallID, r.CorrelationID, string(r.Args), fmt.Sprint(r.ArgsComplete), fmt.Sprint(r.Truncated),
		r.Detail, r.Position.String(),
	}
}

// export streams every record of a search. For whatever it lacks, it ends with a row of the kind export_incomplete.
func (c *Console) export(v *visit) error {
	s, err := parseSearch(v)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", `attachment; filename="postern-activity.csv"`)
	out := bufio.NewWriter(v.w)
	defer out.Flush()
	_, _ = out.WriteString("\uFEFF") // without it, Excel guesses another encoding
	writeRow(out, exportColumns)
	for _, gap := range c.writeRecords(v, s, out) {
		r := record{}
		r.Time, r.Kind, r.Detail = time.Now(), "export_incomplete", gap
		row := r.row()
		writeRow(out, append(row[:len(row)-1], ""))
	}
	return nil
}

func (c *Console) writeRecords(v *visit, s search, out *bufio.Writer) (gaps []string) {
	var missing problems
	for token, more := "", true; more; more = token != "" {
		found, next, err := c.findRecords(v, s.service, s.filter, token, fanout.MaxPageSize, &missing)
		for _, r := range found {
			writeRow(out, r.row())
		}
		if token = next; err != nil {
			gaps = append(gaps, explain(err).Message)
		} else if token != "" && v.session.ctx.Err() != nil {
			token, gaps = "", append(gaps, "The session ended.")
		}
	}
	for _, problem := range missing.Faults() {
		gaps = append(gaps, problem.GetService()+": "+problem.GetMessage())
	}
	return gaps
}

// writeRow quotes every cell, which encoding/csv does not.
func writeRow(out *bufio.Writer, cells []string) {
	quoted := make([]string, len(cells))
	for i, cell := range cells {
		quoted[i] = `"` + strings.ReplaceAll(inert(cell), `"`, `""`) + `"`
	}
	_, _ = out.WriteString(strings.Join(quoted, ",") + "\r\n") // if the browser has left, the next search fails
}

// inert keeps a spreadsheet from taking text for a formula. One that splits rows at semicolons does so
// inside these quotes too, so a semicolon before a formula is spelled out, as JSON would have it.
func inert(cell string) string {
	var b strings.Builder
	for i, part := range strings.Split(term.Line(cell), ";") {
		switch formula := startsFormula(part); {
		case i == 0 && formula:
			b.WriteString("'")
		case formula:
			b.WriteString(`\u003b`)
		case i > 0:
			b.WriteString(";")
		}
		b.WriteString(part)
	}
	return b.String()
}

func startsFormula(text string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimLeft(text, ` "`))
	return strings.ContainsRune("=+-@＝＋－＠", first)
}
