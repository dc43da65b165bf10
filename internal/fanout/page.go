package fanout

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

const (
	// MaxPageSize is the most items on one page.
	MaxPageSize = 200
	// MaxScan is the most rows read for one page, whether or not they are visible.
	MaxScan = 2000

	defaultPageSize = 50
	maxPageBytes    = 1 << 20
)

// ParseToken reads a page token: a time in microseconds, for the page of what was
// created before it. Every service can read it, so their pages merge under one token.
func ParseToken(token string) (before int64, err error) {
	if token == "" {
		return math.MaxInt64, nil
	}
	if before, err = strconv.ParseInt(token, 36, 64); err != nil {
		return 0, call.Deny(policy.Deny(policy.InvalidArguments, "The page token is not one that a list returned."))
	}
	return before, nil
}

// PageSize is the size of a page for a request that asked for this one.
func PageSize(asked uint32) int { return int(min(cmp.Or(asked, defaultPageSize), MaxPageSize)) }

// Item is something that is listed. No two of one service are created in the same microsecond.
type Item interface {
	proto.Message
	GetCreated() *timestamppb.Timestamp
}

func position[T Item](item T) int64 { return item.GetCreated().AsTime().UnixMicro() }

// Page gathers up to Size items, newest first.
type Page[T Item] struct {
	Items []T
	Size  int
	// Next is where the following page starts, or 0 if there is none.
	Next int64

	bytes int
}

// Add appends an item.
func (p *Page[T]) Add(item T) {
	p.Items, p.bytes = append(p.Items, item), p.bytes+proto.Size(item)
}

// Full reports whether the page has enough items or bytes.
func (p *Page[T]) Full() bool { return len(p.Items) >= p.Size || p.bytes >= maxPageBytes }

// NextToken returns the token of the following page, or "".
func (p *Page[T]) NextToken() string {
	if p.Next == 0 {
		return ""
	}
	return strconv.FormatInt(p.Next, 36)
}

// merge makes one page of several services' pages. It stops where the shortest
// of them does, since that service may have more just before.
func merge[T Item](pages []Page[T], size int) Page[T] {
	merged := Page[T]{Size: size}
	var all []T
	for _, p := range pages {
		all, merged.Next = append(all, p.Items...), max(merged.Next, p.Next)
	}
	slices.SortFunc(all, func(a, b T) int { return cmp.Compare(position(b), position(a)) })
	for i, item := range all {
		if position(item) < merged.Next {
			break
		}
		if merged.Full() && position(item) < position(all[i-1]) {
			merged.Next = position(all[i-1])
			break
		}
		merged.Add(item)
	}
	return merged
}
