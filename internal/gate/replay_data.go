package gate

import (
	"slices"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/pkg/policy"
)

// replayData is what `policy replay` needs beside a record's own fields.
type replayData struct {
	Gaps     policy.Gaps      `json:"gaps,omitzero"`
	Contract *policy.Contract `json:"contract,omitzero"`
}

// withoutClaims returns a contract chain less its goals and its users' claims, which are not for the log.
func withoutClaims(c *policy.Contract) *policy.Contract {
	if c == nil {
		return nil
	}
	kept := *c
	kept.Goal, kept.Parent = "", withoutClaims(c.Parent)
	if c.User != nil {
		user := *c.User
		user.Claims, kept.User = nil, &user
	}
	return &kept
}

// replayEncoder keeps its last encoding, since one call after another mostly has the same.
type replayEncoder struct {
	last atomic.Pointer[encodedReplayData]
}

type encodedReplayData struct {
	replayData
	text []byte
}

// encode returns a record's data, which must not be changed. Nor may contract be.
func (e *replayEncoder) encode(gaps policy.Gaps, contract *policy.Contract) []byte {
	if last := e.last.Load(); last != nil && last.Contract == contract && last.Gaps.Schemas == gaps.Schemas && slices.Equal(last.Gaps.Withheld, gaps.Withheld) {
		return last.text
	}
	text, _ := json.Marshal(&replayData{gaps, withoutClaims(contract)}) // it has valid strings only
	e.last.Store(&encodedReplayData{replayData{gaps, contract}, text})
	return text
}
