package console

import (
	"net/http"
	"net/url"
	"strings"

	pb "github.com/postern/postern/proto/postern/v1"
)

const pageSize = 50

// inbox is the list of approvals, and one of them in full.
type inbox struct {
	Approvals []*pb.Approval
	Next      string
	// Chosen is whether the visitor picked Open, which otherwise is the first of the list.
	Chosen bool
	Open   *pb.Approval
	// Trouble is why Open is missing, or why a verdict on it was not taken. Typed is that verdict's form.
	Trouble *trouble
	Typed   url.Values
}

func (c *Console) inbox(v *visit) error { return c.showInbox(v, nil) }

func (c *Console) showInbox(v *visit, refused *trouble) error {
	f, page, err := c.listApprovals(v)
	if err != nil {
		return err
	}
	id := v.get("id")
	if page.Chosen = id != ""; !page.Chosen && len(page.Approvals) > 0 {
		id = page.Approvals[0].GetId()
	}
	if id != "" {
		page.Open, page.Trouble = c.getApproval(v, id)
	}
	code := http.StatusOK
	if refused != nil {
		page.Trouble, page.Typed = refused, v.r.PostForm
	}
	if page.Chosen && page.Trouble != nil {
		code = page.Trouble.code
	}
	return v.render(code, "inbox", f)
}

func (c *Console) getApproval(v *visit, id string) (*pb.Approval, *trouble) {
	ctx, cancel := v.briefly()
	defer cancel()
	response, err := c.approvals.GetApproval(ctx, &pb.GetApprovalRequest{UserToken: v.token, Id: id})
	if err != nil {
		return nil, explain(err)
	}
	return response.GetApproval(), nil
}

// queue is the list alone, which the page fetches when something changes.
func (c *Console) queue(v *visit) error {
	f, _, err := c.listApprovals(v)
	if err != nil {
		return err
	}
	return v.show("queue", f)
}

var settled = []pb.ApprovalState{
	pb.ApprovalState_APPROVAL_STATE_APPROVED, pb.ApprovalState_APPROVAL_STATE_RUNNING, pb.ApprovalState_APPROVAL_STATE_DONE,
	pb.ApprovalState_APPROVAL_STATE_UNKNOWN, pb.ApprovalState_APPROVAL_STATE_REJECTED, pb.ApprovalState_APPROVAL_STATE_EXPIRED,
	pb.ApprovalState_APPROVAL_STATE_SUPERSEDED,
}

func (c *Console) listApprovals(v *visit) (f frame, page *inbox, err error) {
	page = &inbox{}
	f = frame{Title: "Inbox", Tab: "inbox", Page: page}
	request := &pb.ListApprovalsRequest{UserToken: v.token}
	if v.get("show") == "settled" {
		request.States = settled
	}
	page.Next, err = turnPages(v.get("page"), &f.Problems, func(token string) (listing, bool, error) {
		request.PageToken, request.PageSize = token, uint32(pageSize-len(page.Approvals))
		response, err := c.approvals.ListApprovals(v.ctx, request)
		page.Approvals = append(page.Approvals, response.GetApprovals()...)
		return response, len(page.Approvals) >= pageSize, err
	})
	return f, page, err
}

var verdictKinds = map[string]pb.VerdictKind{
	"approve": pb.VerdictKind_VERDICT_KIND_APPROVE, "reject": pb.VerdictKind_VERDICT_KIND_REJECT, "need-info": pb.VerdictKind_VERDICT_KIND_NEED_INFO,
}

// judge never sends a verdict without the digest of what the page showed.
func (c *Console) judge(v *visit) error {
	request := &pb.JudgeRequest{
		UserToken: v.token, Id: v.get("id"), Digest: v.get("digest"), Kind: verdictKinds[v.get("verdict")], Remember: v.get("remember") != "",
		Comment: strings.Join(lines(v.get("comment")), "\n"), RuleRef: strings.TrimSpace(v.get("rule_ref")),
		Needs: lines(v.get("needs")), NeedsTools: lines(strings.ReplaceAll(v.get("tools"), ",", "\n")),
	}
	if request.Digest == "" {
		return mistake(http.StatusBadRequest, "The verdict does not say what was shown, so nothing was done. Open the call again.")
	}
	ctx, cancel := v.briefly()
	defer cancel()
	if _, err := c.approvals.Judge(ctx, request); err != nil {
		return c.showInbox(v, explain(err))
	}
	return v.redirect("inbox", url.Values{"id": {request.Id}})
}

// lines returns the lines of a form's field that are not blank.
func lines(text string) (kept []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			kept = append(kept, line)
		}
	}
	return kept
}

func (c *Console) remembered(v *visit) (err error) {
	var page struct {
		Rules []*pb.RememberedRule
		Next  string
	}
	f := frame{Title: "Remembered rules", Tab: "inbox", Page: &page}
	page.Next, err = turnPages(v.get("page"), &f.Problems, func(token string) (listing, bool, error) {
		response, err := c.approvals.ListRememberedRules(v.ctx, &pb.ListRememberedRulesRequest{UserToken: v.token, PageToken: token})
		page.Rules = append(page.Rules, response.GetRules()...)
		return response, len(page.Rules) >= pageSize, err
	})
	if err != nil {
		return err
	}
	return v.show("remembered", f)
}

func (c *Console) withdraw(v *visit) error {
	ctx, cancel := v.briefly()
	defer cancel()
	if _, err := c.approvals.WithdrawRememberedRule(ctx, &pb.WithdrawRememberedRuleRequest{UserToken: v.token, Id: v.get("id")}); err != nil {
		return err
	}
	return v.redirect("remembered", nil)
}
