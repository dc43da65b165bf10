package approval

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/pkg/policy"
)

const (
	defaultPageSize = 50
	maxPageSize     = 200
	maxPageBytes    = 1 << 20
	// maxScan is the most rows read for one page, whether or not they are visible.
	maxScan = 2000
)

// A page token is a time in microseconds, and the page holds what was created
// before it. Every service can read it, so their pages merge under one token.
func parsePageToken(token string) (before int64, err error) {
	if token == "" {
		return math.MaxInt64, nil
	}
	if before, err = strconv.ParseInt(token, 36, 64); err != nil {
		return 0, refuse(policy.InvalidArguments, "The page token is not one that a list returned")
	}
	return before, nil
}

func pageToken(before int64) string {
	if before == 0 {
		return ""
	}
	return strconv.FormatInt(before, 36)
}

func pageSize(asked uint32) int { return int(min(cmp.Or(asked, defaultPageSize), maxPageSize)) }

// listed is an approval or a remembered rule.
type listed interface {
	proto.Message
	GetId() string
	GetTool() string
	GetCreated() *timestamppb.Timestamp
}

func position[T listed](item T) int64 { return item.GetCreated().AsTime().UnixMicro() }

// page gathers items, newest first.
type page[T listed] struct {
	items       []T
	size, bytes int
	// next is where the following page starts, or 0 if there is none.
	next int64
}

func (p *page[T]) add(item T) {
	p.items, p.bytes = append(p.items, item), p.bytes+proto.Size(item)
}

func (p *page[T]) full() bool { return len(p.items) >= p.size || p.bytes >= maxPageBytes }

// merge makes one page of several services' pages. It stops where the shortest
// of them does, since that service may have more just before.
func merge[T listed](pages []page[T], size int) page[T] {
	merged := page[T]{size: size}
	var all []T
	for _, p := range pages {
		all, merged.next = append(all, p.items...), max(merged.next, p.next)
	}
	slices.SortFunc(all, func(a, b T) int { return cmp.Compare(position(b), position(a)) })
	for i, item := range all {
		if position(item) < merged.next {
			break
		}
		if merged.full() && position(item) < position(all[i-1]) {
			merged.next = position(all[i-1])
			break
		}
		merged.add(item)
	}
	return merged
}
