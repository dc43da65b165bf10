"""Reading, judging and answering approvals."""

from collections.abc import Sequence

from postern._options import Options, several
from postern._steps import Steps, pages, rpc
from postern._values import Listing
from postern.v1 import approval_pb2 as pb


def approvals(
    options: Options, service: str = "", *, states: Sequence[pb.ApprovalState] = ()
) -> Steps[Listing[pb.Approval]]:
    """List the visible approvals, newest first: by default those that are pending or need information."""
    request = pb.ListApprovalsRequest(user_token=options.get("user_token"), service=service, states=states)
    return pages(options, "ApprovalService/ListApprovals", request, pb.ListApprovalsResponse, "approvals")


def approval(options: Options, approval_id: str) -> Steps[pb.Approval]:
    """Return one approval in full."""
    request = pb.GetApprovalRequest(user_token=options.get("user_token"), id=approval_id)
    response = yield from rpc(options, "ApprovalService/GetApproval", request, pb.GetApprovalResponse)
    return response.approval


def approve(options: Options, shown: pb.Approval, *, remember: bool = False, comment: str = "") -> Steps[pb.Approval]:
    """Approve a call as it was shown. If it has changed since, that is denied with APPROVAL_CHANGED."""
    if _seen(shown).abridged:
        raise ValueError(f"the list left out the arguments of {shown.id}: read them with approval() first")
    return _judge(options, shown, pb.JudgeRequest(kind=pb.VERDICT_KIND_APPROVE, remember=remember, comment=comment))


def reject(options: Options, shown: pb.Approval, rule_ref: str, *, comment: str = "") -> Steps[pb.Approval]:
    """Reject a call for good. `rule_ref` names the written rule that it breaks."""
    return _judge(options, shown, pb.JudgeRequest(kind=pb.VERDICT_KIND_REJECT, rule_ref=rule_ref, comment=comment))


def need_info(options: Options, shown: pb.Approval, *questions: str, tools: Sequence[str] = ()) -> Steps[pb.Approval]:
    """Ask the requester questions, and to call `tools` with success before it answers."""
    return _judge(
        options, shown, pb.JudgeRequest(kind=pb.VERDICT_KIND_NEED_INFO, needs=questions, needs_tools=several(tools))
    )


def answer(options: Options, approval_id: str, text: str) -> Steps[pb.Approval]:
    """As the requester, give the information that an approver asked for."""
    request = pb.AnswerRequest(user_token=options.get("user_token"), id=approval_id, answer=text)
    response = yield from rpc(options, "ApprovalService/Answer", request, pb.AnswerResponse)
    return response.approval


def _seen(shown: object) -> pb.Approval:
    if not isinstance(shown, pb.Approval):
        raise TypeError("a verdict takes the Approval that was shown, not its ID: read it with approval() first")
    return shown


def _judge(options: Options, shown: pb.Approval, verdict: pb.JudgeRequest) -> Steps[pb.Approval]:
    verdict.MergeFrom(pb.JudgeRequest(user_token=options.get("user_token"), id=_seen(shown).id, digest=shown.digest))
    response = yield from rpc(options, "ApprovalService/Judge", verdict, pb.JudgeResponse)
    return response.approval
