package fanout

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	pb "github.com/postern/postern/proto/postern/v1"
)

func TestMergedPagesHoldEverythingOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		services := rapid.SliceOfN(rapid.SliceOfDistinct(rapid.Int64Range(1, 30), rapid.ID), 1, 4).Draw(t, "services")
		size := rapid.IntRange(1, 5).Draw(t, "size")
		var got []int64
		for before := int64(31); before != 0; {
			pages := make([]Page[*pb.Approval], len(services))
			for i, times := range services {
				pages[i].Size = rapid.IntRange(1, size).Draw(t, "served")
				for at := before - 1; at > 0 && pages[i].Next == 0; at-- {
					if slices.Contains(times, at) {
						if pages[i].Add(&pb.Approval{Created: &timestamppb.Timestamp{Nanos: int32(at) * 1000}}); pages[i].Full() {
							pages[i].Next = at
						}
					}
				}
			}
			merged := merge(pages, size)
			for _, m := range merged.Items {
				got = append(got, position(m))
			}
			before = merged.Next
		}
		if slices.Reverse(got); !slices.Equal(got, slices.Sorted(slices.Values(slices.Concat(services...)))) {
			t.Fatalf("got %v", got)
		}
	})
}
