"""What a caller says about its calls."""

from collections.abc import Sequence
from typing import TypedDict

from google.protobuf.duration_pb2 import Duration

from postern.v1.tool_pb2 import CallOptions


class Options(TypedDict, total=False):
    """Options of a client, or of one call. None of them adds authority."""

    user_token: str
    session: str
    intent: str
    confidence: float
    task: str
    correlation_id: str
    wait: float
    """Seconds to wait for approval."""
    read_only: bool
    dont_ask: bool
    timeout: float
    """Seconds for each request, its wait included. By default only the policy limits it."""


def merge(base: Options, top: Options) -> Options:
    """Return top over base. A restriction that base turns on stays on."""
    if unknown := top.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    merged = base | top
    for restriction in ("read_only", "dont_ask"):
        if base.get(restriction):
            merged[restriction] = True
    return merged


def call_options(options: Options, key: str = "") -> CallOptions:
    return CallOptions(
        user_token=options.get("user_token"),
        session=options.get("session"),
        intent=options.get("intent"),
        confidence=options.get("confidence"),
        task=options.get("task"),
        idempotency_key=key,
        correlation_id=options.get("correlation_id"),
        wait=duration(options.get("wait")),
        read_only=options.get("read_only", False),
        dont_ask=options.get("dont_ask", False),
    )


def duration(seconds: float | None) -> Duration | None:
    if seconds is None:
        return None
    if not isinstance(seconds, int | float):
        raise TypeError(f"a time is a number of seconds, such as 30, not {seconds!r}")
    result = Duration()
    result.FromNanoseconds(round(seconds * 1e9))
    return result


def several(values: Sequence[str]) -> Sequence[str]:
    """Take a lone str as one value. Split into letters, "shop/*" would hold the pattern "*"."""
    return [values] if isinstance(values, str) else values
