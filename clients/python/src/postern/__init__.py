"""Call tools through a Postern sidecar."""

from postern._client import AsyncClient, Client
from postern._errors import (
    ApprovalPending,
    Denied,
    Failed,
    OutcomeUnknown,
    PosternError,
    Reason,
    ToolError,
)
from postern._options import Options
from postern._values import Listing, Result, Tool
from postern.v1.approval_pb2 import Approval, ApprovalState
from postern.v1.contract_pb2 import Contract, ContractState

__all__ = [
    "Approval",
    "ApprovalPending",
    "ApprovalState",
    "AsyncClient",
    "Client",
    "Contract",
    "ContractState",
    "Denied",
    "Failed",
    "Listing",
    "Options",
    "OutcomeUnknown",
    "PosternError",
    "Reason",
    "Result",
    "Tool",
    "ToolError",
]
