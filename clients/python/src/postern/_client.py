"""The two clients, which differ only in how they drive an operation."""

import copy
import functools
import ipaddress
import os
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar, Unpack, cast

import grpc
import grpc.aio

from postern import _approvals, _contracts, _tools
from postern._errors import translate
from postern._options import Options, merge
from postern._steps import Request, Steps

P = ParamSpec("P")
T = TypeVar("T")
Operation: TypeAlias = Callable[Concatenate[Options, P], Steps[T]]

_CHANNEL = [
    ("grpc.enable_http_proxy", 0),  # $https_proxy would be sent the user's token
    ("grpc.max_receive_message_length", -1),  # the sidecar limits results
    ("grpc.max_metadata_size", 1 << 20),  # an error's text travels there
    ("grpc.max_reconnect_backoff_ms", 1000),  # a restarted sidecar is soon found again
]


def target(address: str | None) -> str:
    """Return where to connect. The connection has no TLS, so it may not leave the machine."""
    address = address or os.environ.get("POSTERN_ADDR") or "127.0.0.1:7400"
    if not address.startswith("unix:") and not _is_loopback(address.rpartition(":")[0]):
        raise ValueError(f"{address!r} is not a sidecar's agent port: give a loopback HOST:PORT, or unix:PATH")
    return address


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _send(channel: Any, request: Request) -> Any:
    return channel.unary_unary(request.path)(request.message, timeout=request.timeout)


def _blocking(operation: Operation[P, T]) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(operation)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = operation(client._options, *args, **kwargs)
        try:
            request = next(steps)
            while True:
                request = steps.send(_send(client._channel, request))
        except StopIteration as end:
            return cast(T, end.value)
        except grpc.RpcError as error:
            raise translate(error) from None

    return method


def _awaitable(operation: Operation[P, T]) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @functools.wraps(operation)
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = operation(client._options, *args, **kwargs)
        try:
            request = next(steps)
            while True:
                request = steps.send(await _send(client._channel, request))
        except StopIteration as end:
            return cast(T, end.value)
        except grpc.RpcError as error:
            raise translate(error) from None

    return method


class _WithOptions:
    _options: Options

    def with_options(self, **options: Unpack[Options]) -> Self:
        """Return a client with more options, as for one user or task. It shares this one's connection."""
        other = copy.copy(self)
        other._options = merge(self._options, options)
        return other


class Client(_WithOptions):
    """A connection to a sidecar's agent port, which threads may share.

    The address is by default $POSTERN_ADDR, or 127.0.0.1:7400.
    """

    def __init__(self, address: str | None = None, **options: Unpack[Options]) -> None:
        self._options = merge({}, options)
        self._channel = grpc.insecure_channel(target(address), _CHANNEL)

    def close(self) -> None:
        """Close the connection, and cancel the calls on it."""
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    tools = _blocking(_tools.tools)
    call = _blocking(_tools.call)
    resume = _blocking(_tools.resume)
    approvals = _blocking(_approvals.approvals)
    approval = _blocking(_approvals.approval)
    approve = _blocking(_approvals.approve)
    reject = _blocking(_approvals.reject)
    need_info = _blocking(_approvals.need_info)
    answer = _blocking(_approvals.answer)
    create_contract = _blocking(_contracts.create_contract)
    contracts = _blocking(_contracts.contracts)
    revoke_contract = _blocking(_contracts.revoke_contract)
    close_contract = _blocking(_contracts.close_contract)


class AsyncClient(_WithOptions):
    """Client for asyncio. Make it in the event loop that uses it. Cancelling a task cancels its call."""

    def __init__(self, address: str | None = None, **options: Unpack[Options]) -> None:
        self._options = merge({}, options)
        self._channel = grpc.aio.insecure_channel(target(address), _CHANNEL)

    async def close(self) -> None:
        """Close the connection, and cancel the calls on it."""
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    tools = _awaitable(_tools.tools)
    call = _awaitable(_tools.call)
    resume = _awaitable(_tools.resume)
    approvals = _awaitable(_approvals.approvals)
    approval = _awaitable(_approvals.approval)
    approve = _awaitable(_approvals.approve)
    reject = _awaitable(_approvals.reject)
    need_info = _awaitable(_approvals.need_info)
    answer = _awaitable(_approvals.answer)
    create_contract = _awaitable(_contracts.create_contract)
    contracts = _awaitable(_contracts.contracts)
    revoke_contract = _awaitable(_contracts.revoke_contract)
    close_contract = _awaitable(_contracts.close_contract)
