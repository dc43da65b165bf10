"""The ways in which a request ends without a result."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from postern._values import Result


class Reason(StrEnum):
    """The stable causes of a denial. A newer sidecar may give others."""

    APPROVAL_CHANGED = "APPROVAL_CHANGED"
    APPROVAL_CLOSED = "APPROVAL_CLOSED"
    APPROVAL_EXPIRED = "APPROVAL_EXPIRED"
    APPROVAL_NOT_FOUND = "APPROVAL_NOT_FOUND"
    APPROVAL_PENDING = "APPROVAL_PENDING"
    AUDIT_UNAVAILABLE = "AUDIT_UNAVAILABLE"
    CALLER_DISABLED = "CALLER_DISABLED"
    CALLER_NOT_REGISTERED = "CALLER_NOT_REGISTERED"
    CANNOT_ASK = "CANNOT_ASK"
    CONTRACT_INVALID = "CONTRACT_INVALID"
    DEFINITION_CHANGED = "DEFINITION_CHANGED"
    INVALID_ARGUMENTS = "INVALID_ARGUMENTS"
    KEY_REQUIRED = "KEY_REQUIRED"
    KEY_REUSED = "KEY_REUSED"
    NEEDS_CLARIFICATION = "NEEDS_CLARIFICATION"
    NOT_ADVERTISED = "NOT_ADVERTISED"
    NOT_GRANTED = "NOT_GRANTED"
    NOT_PERMITTED = "NOT_PERMITTED"
    NO_REPLAY = "NO_REPLAY"
    NO_RULE = "NO_RULE"
    ORIGIN_MISMATCH = "ORIGIN_MISMATCH"
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"
    OUT_OF_SCOPE = "OUT_OF_SCOPE"
    POLICY_UNCONFIRMED = "POLICY_UNCONFIRMED"
    RATE_LIMITED = "RATE_LIMITED"
    REJECTED = "REJECTED"
    REQUIREMENT_UNMET = "REQUIREMENT_UNMET"
    RESULT_REFUSED = "RESULT_REFUSED"
    RULE_DENIED = "RULE_DENIED"
    RULE_ERROR = "RULE_ERROR"
    SELF_APPROVAL = "SELF_APPROVAL"
    SERVICE_DISABLED = "SERVICE_DISABLED"
    SERVICE_NOT_REGISTERED = "SERVICE_NOT_REGISTERED"
    STORE_UNAVAILABLE = "STORE_UNAVAILABLE"
    SUBJECT_MISMATCH = "SUBJECT_MISMATCH"
    TOOL_NOT_FOUND = "TOOL_NOT_FOUND"
    USER_NOT_ALLOWED = "USER_NOT_ALLOWED"
    USER_REQUIRED = "USER_REQUIRED"
    WRITE_CONFLICT = "WRITE_CONFLICT"


class PosternError(Exception):
    """The base of all errors here. Its text is fit to show a model."""


@dataclass(eq=False)
class Denied(PosternError):
    """A gate refused. The tool did not run, unless `executed` is true."""

    reason: str
    """Compare it with a Reason."""
    message: str
    rule: str
    executed: bool
    approval_id: str
    receipt: str

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class ApprovalPending(Denied):
    """The call waits for approvers. Pass `approval_id` to `resume`."""


@dataclass(eq=False)
class Failed(PosternError):
    """The tool server, or the way to it, failed. A write may or may not have run."""

    code: grpc.StatusCode
    message: str

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


class OutcomeUnknown(Failed):
    """A call with a key or an approval was cut off. It will not be sent again: check its effect."""


@dataclass(eq=False)
class ToolError(PosternError):
    """The tool ran, and its result says that it failed."""

    result: Result

    def __str__(self) -> str:
        return self.result.text or "the tool reported an error"


def translate(error: grpc.RpcError) -> PosternError:
    message, info = error.details() or "", _denial(error)
    if info is None:
        return Failed(error.code(), message)
    if info.reason == Reason.OUTCOME_UNKNOWN:
        return OutcomeUnknown(error.code(), message)
    kind = ApprovalPending if info.reason == Reason.APPROVAL_PENDING else Denied
    about = info.metadata
    executed = about["executed"] == "true"
    return kind(info.reason, message, about["rule"], executed, about["approval_id"], about["receipt"])


def _denial(error: grpc.RpcError) -> error_details_pb2.ErrorInfo | None:
    trailers: Any = error.trailing_metadata()  # pairs, whatever the stubs say
    for name, value in trailers or ():
        if name == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                info = error_details_pb2.ErrorInfo()
                if detail.Unpack(info) and info.domain == "postern":
                    return info
    return None
