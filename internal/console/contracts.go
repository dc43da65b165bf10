package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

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

// tree takes contracts newest first. One whose parent is not among those before it in time is a root, so there are no cycles.
func tree(contracts []*pb.Contract) (roots []*task) {
	byID := map[string]*task{}
	for _, c := range slices.Backward(contracts) {
		t := byID[c.GetId()]
		if t == nil {
			t = &task{Contract: c}
			if parent := byID[c.GetParentId()]; parent != nil {
				parent.Below = append(parent.Below, t)
			} else {
				roots = append(roots, t)
			}
			byID[c.GetId()] = t
		}
		t.Copies = append(t.Copies, c)
	}
	slices.Reverse(roots)
	return roots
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
