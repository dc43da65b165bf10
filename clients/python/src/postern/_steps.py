"""Operations without I/O, so that one text serves both clients.

An operation is a generator that yields each request and is sent its response.
"""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from google.protobuf.message import Message

from postern._options import Options
from postern._values import Listing

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class Request(NamedTuple):
    path: str
    message: bytes
    timeout: float | None


Steps: TypeAlias = Generator[Request, bytes, T]


def rpc(options: Options, method: str, request: Message, response: type[M]) -> Steps[M]:
    """Make one unary call of "Service/Method"."""
    path = f"/postern.v1.{method}"
    return response.FromString((yield Request(path, request.SerializeToString(), options.get("timeout"))))


def pages(options: Options, method: str, request: Any, response: type[Any], field: str) -> Steps[Listing[Any]]:
    """Gather one field from every page of a list."""
    found: Listing[Any] = Listing()
    while True:
        page = yield from rpc(options, method, request, response)
        found += getattr(page, field)
        found.problems += [p for p in page.problems if p not in found.problems]
        if not page.next_page_token:
            return found
        request.page_token = page.next_page_token
