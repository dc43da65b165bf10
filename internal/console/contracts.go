package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/postern/postern/proto/postern/v1"
)

const contractsOnPage = 200

// task is one contract, as each of its services has it, and those handed on from it.
type task struct {
	*pb.Contract
	Copies []*pb.Contract
	Below  []*task
}

// Revocable reports whether the contract is still in force at a service where the visitor may end it.
func (t *task) Revocable() bool {
	return slices.ContainsFunc(t.Copies, func(c *pb.Contract) bool { return c.GetMayRevoke() && c.GetEnded() == nil })
}

func (c *Console) listContracts(v *visit) (err error) {
	var page struct {
		Tasks []*task
		Next  string
	}
	f := frame{Title: "Contracts", Tab: "contracts", Page: &page}
	var all []*pb.Contract
	page.Next, err = turnPages(v.get("page"), &f.Problems, func(token string) (listing, bool, error) {
		response, err := c.contracts.ListContracts(v.ctx, &pb.ListContractsRequest{
			UserToken: v.token, Ended: v.get("show") == "all", PageToken: token, PageSize: contractsOnPage,
		})
		all = append(all, response.GetContracts()...)
		return response, len(all) >= contractsOnPage, err
	})
	if err != nil {
		return err
	}
	page.Tasks = tree(all)
	return v.show("contracts", f)
}

// tree takes contracts newest first. One whose parent is not among those of its own service
// before it in time is a root, so there are no cycles.
func tree(contracts []*pb.Contract) []*task {
	type copyID struct{ service, id string }
	top, byCopy := &task{}, map[copyID]*task{}
	for _, c := range slices.Backward(contracts) {
		parent := cmp.Or(byCopy[copyID{c.GetService(), c.GetParentId()}], top)
		byCopy[copyID{c.GetService(), c.GetId()}] = parent.adopt(c)
	}
	slices.Reverse(top.Below)
	return top.Below
}

// adopt puts c below t, and returns the task of which it is a copy.
func (t *task) adopt(c *pb.Contract) *task {
	i := slices.IndexFunc(t.Below, func(known *task) bool { return sameContract(known.Contract, c) })
	if i < 0 {
		i, t.Below = len(t.Below), append(t.Below, &task{Contract: c})
	}
	t.Below[i].Copies = append(t.Below[i].Copies, c)
	return t.Below[i]
}

// sameContract compares all that is shown once for several services, so that none speaks for another.
func sameContract(a, b *pb.Contract) bool {
	return a.GetId() == b.GetId() && proto.Equal(a.GetIssuer(), b.GetIssuer()) && proto.Equal(sharedTerms(a), sharedTerms(b))
}

// sharedTerms leaves out the ttl, which each service reckons by its own clock.
func sharedTerms(c *pb.Contract) *pb.Terms {
	terms := &pb.Terms{}
	proto.Merge(terms, c.GetTerms())
	terms.Ttl = nil
	return terms
}

func (c *Console) revoke(v *visit) error {
	ctx, cancel := v.briefly()
	defer cancel()
	response, err := c.contracts.EndContract(ctx, &pb.EndContractRequest{
		UserToken: v.token, Task: v.get("task"), Id: v.get("id"), Reason: strings.TrimSpace(v.get("reason")),
	})
	if err != nil {
		return err
	}
	if len(response.GetProblems()) == 0 {
		return v.redirect("contracts", url.Values{"show": {"all"}})
	}
	message := "The contract may still be in force at the services above. Revoke it again when they are back."
	if response.GetRetrying() {
		message = "The contract may still be in force at the services above. The sidecar keeps trying to reach them."
	}
	return v.render(http.StatusBadGateway, "trouble", frame{
		Title: "Not revoked everywhere", Tab: "contracts", Problems: response.GetProblems(), Page: &trouble{Message: message},
	})
}
