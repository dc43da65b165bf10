"""Handing a task to another agent, and ending it."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import grpc

from postern._errors import Failed
from postern._options import Options, duration, several
from postern._steps import Steps, pages, rpc
from postern._values import Listing
from postern.v1 import contract_pb2 as pb
from postern.v1.tool_pb2 import Dimension

Scope: TypeAlias = Mapping[str, Sequence[str]]


def create_contract(
    options: Options,
    task: str,
    *,
    holder: str,
    tools: Sequence[str],
    goal: str = "",
    forbidden: Sequence[str] = (),
    scope: Scope | None = None,
    read_scope: Scope | None = None,
    deliverable: str = "",
    requires: Sequence[str] = (),
    ttl: float | None = None,
    max_calls: int = 0,
    max_failures: int = 0,
    parent: str = "",
) -> Steps[list[pb.Contract]]:
    """Store a contract on every service that `tools` names, or on none. `ttl` is in seconds."""
    terms = pb.Terms(
        task=task,
        goal=goal,
        holder=holder,
        tools=several(tools),
        forbidden=several(forbidden),
        scope=_dimensions(scope),
        read_scope=_dimensions(read_scope),
        deliverable=deliverable,
        requires=several(requires),
        ttl=duration(ttl),
        max_calls=max_calls,
        max_failures=max_failures,
        correlation_id=options.get("correlation_id"),
        parent=parent,
    )
    request = pb.CreateContractRequest(terms=terms, user_token=options.get("user_token"))
    response = yield from rpc(options, "ContractService/CreateContract", request, pb.CreateContractResponse)
    return list(response.contracts)


def contracts(
    options: Options, task: str = "", *, service: str = "", ended: bool = False
) -> Steps[Listing[pb.Contract]]:
    """List the visible contracts, newest first. With `ended`, also those that are over."""
    request = pb.ListContractsRequest(user_token=options.get("user_token"), service=service, task=task, ended=ended)
    return pages(options, "ContractService/ListContracts", request, pb.ListContractsResponse, "contracts")


def revoke_contract(options: Options, task: str, *, holder: str = "", reason: str = "") -> Steps[list[pb.Contract]]:
    """Take a task back, with all that was handed on from it. Raises Failed if a service was not reached."""
    return _end(options, pb.EndContractRequest(task=task, holder=holder, reason=reason))


def close_contract(options: Options, task: str, *, holder: str = "", reason: str = "") -> Steps[list[pb.Contract]]:
    """End a task as finished or given back. Raises Failed if a service was not reached."""
    return _end(options, pb.EndContractRequest(task=task, holder=holder, reason=reason, close=True))


def _end(options: Options, request: pb.EndContractRequest) -> Steps[list[pb.Contract]]:
    request.user_token = options.get("user_token", "")
    response = yield from rpc(options, "ContractService/EndContract", request, pb.EndContractResponse)
    if response.problems:
        where = "; ".join(f"{p.service} ({p.message})" for p in response.problems)
        remedy = "The sidecar keeps trying" if response.retrying else "Try again"
        raise Failed(grpc.StatusCode.UNAVAILABLE, f"{request.task} may still be open on {where}. {remedy}.")
    return list(response.contracts)


def _dimensions(scope: Scope | None) -> list[Dimension]:
    return [Dimension(name=name, values=several(values)) for name, values in (scope or {}).items()]
