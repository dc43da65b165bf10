package audit

import (
	"crypto/x509"
	"fmt"
	"slices"
)

// VerifyOptions says what to hold logs against.
type VerifyOptions struct {
	// Roots are the authorities that signers must chain to, retired ones
	// included. Without them anyone could have signed, and the reports say so.
	Roots []*x509.Certificate
	// Receipts must all be in the logs.
	Receipts []Receipt
	// WithoutHead accepts a log whose head file is or was missing, such as one rebuilt from an export.
	WithoutHead bool
}

// Verification is the answer of Verify.
type Verification struct {
	OK   bool      `json:"ok"`
	Logs []*Report `json:"logs"`
	// Problems are those that belong to no one log.
	Problems []string `json:"problems,omitempty"`
	// Unchecked counts the receipts for services whose logs were not given.
	Unchecked map[string]uint64 `json:"unchecked_receipts,omitempty"`
}

// Report is what Verify found in one log. If the chain is broken, the counts stop there.
type Report struct {
	Dir      string   `json:"dir"`
	Problems []string `json:"problems,omitempty"`
	Log      string   `json:"log"`
	Service  string   `json:"service"`
	Subject  string   `json:"subject"`

	First          uint64 `json:"first"` // above 1 after pruning
	Last           uint64 `json:"last"`
	Records        uint64 `json:"records"`
	Checkpoints    uint64 `json:"checkpoints"`
	SignersChecked bool   `json:"signers_checked"`
	HeadChecked    bool   `json:"head_checked"`

	Unsigned     uint64 `json:"unsigned"`      // trailing records that no checkpoint covers
	SignedLate   uint64 `json:"signed_late"`   // records that were unsigned when a process found them at its start
	Recoveries   uint64 `json:"recoveries"`    // recovery records
	PartialBytes int    `json:"partial_bytes"` // of an unfinished last line

	ReceiptsConfirmed uint64 `json:"receipts_confirmed"`
	ReceiptsPruned    uint64 `json:"receipts_pruned"` // for records that retention has deleted
	ReceiptsRefuted   uint64 `json:"receipts_refuted"`
}

// Verify checks each log's chain, signatures and head, and checks every
// receipt that any of them holds against the others. Its memory does not grow
// with the logs. The error is for directories that hold no log; damage is in the answer.
func Verify(dirs []string, options VerifyOptions) (*Verification, error) {
	result := &Verification{Unchecked: map[string]uint64{}}
	court := &court{Verification: result, logs: map[string]*defendant{}, services: map[string]bool{}}
	for _, dir := range dirs {
		if err := court.admit(dir); err != nil {
			return nil, err
		}
	}
	for _, report := range result.Logs {
		v := &verifier{Report: report, options: options, court: court}
		if err := v.run(); err != nil {
			report.Problems = slices.Insert(report.Problems, 0, err.Error())
		}
		court.settle()
	}
	for _, receipt := range options.Receipts {
		court.hearGiven(receipt)
	}
	court.settle()
	result.OK = len(result.Problems) == 0 && !slices.ContainsFunc(result.Logs, func(r *Report) bool { return len(r.Problems) > 0 })
	return result, nil
}

// addProblem keeps the first few distinct problems.
func addProblem(problems *[]string, format string, args ...any) {
	const most = 10
	if len(*problems) >= most {
		return
	}
	if problem := fmt.Sprintf(format, args...); !slices.Contains(*problems, problem) {
		*problems = append(*problems, problem)
	}
}
