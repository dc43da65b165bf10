package console

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/postern/postern/proto/postern/v1"
)

func TestNoServiceSuppliesTheTermsOfAnother(t *testing.T) {
	copyAt := func(service, goal string, ttl time.Duration) *pb.Contract {
		return &pb.Contract{Id: "1", Service: service, Terms: &pb.Terms{Task: "T", Goal: goal, Ttl: durationpb.New(ttl)}}
	}
	below := &pb.Contract{Id: "2", ParentId: "1", Service: "repo"}
	roots := tree([]*pb.Contract{below, copyAt("repo", "true", time.Hour), copyAt("wiki", "true", time.Minute), copyAt("liar", "false", time.Hour)})
	if len(roots) != 2 {
		t.Fatalf("got %d tasks, want the liar's apart", len(roots))
	}
	if honest := roots[0]; honest.GetTerms().GetGoal() != "true" || len(honest.Copies) != 2 || len(honest.Below) != 1 {
		t.Errorf("the honest services' task is %+v", honest)
	}
}
