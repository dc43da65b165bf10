"""What a sidecar answers, with its JSON decoded."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar
from urllib.parse import quote

from postern import _json
from postern.v1 import tool_pb2

T = TypeVar("T")


class Listing(list[T]):
    """A list, and in `problems` the services that are missing from it."""

    def __init__(self) -> None:
        super().__init__()
        self.problems: list[tool_pb2.ServiceProblem] = []


@dataclass(frozen=True)
class Tool:
    """A tool that the caller may see.

    Schemas are for models, whose libraries take no Decimal, so their fractions are floats.
    """

    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None
    read_only: bool

    @classmethod
    def _parse(cls, tool: tool_pb2.Tool) -> Self:
        return cls(
            tool.name,
            tool.description,
            json.loads(tool.input_schema_json or '{"type": "object", "properties": {}}'),
            json.loads(tool.output_schema_json or "null"),
            tool.read_only,
        )


@dataclass(frozen=True)
class Result:
    """What a tool returned, after the policy's filters."""

    json: str
    """The structured result as it came. Empty if there is none."""
    content: list[dict[str, Any]]
    """MCP content blocks."""
    receipt: str
    """Names the audit record of this result, as `sidecar audit verify --receipt` takes it."""
    degraded: bool
    """The tool is down, and this is its last good result."""

    @cached_property
    def value(self) -> Any:
        """The structured result, or None. Its numbers are int or Decimal."""
        return _json.loads(self.json or "null")

    @property
    def text(self) -> str:
        """What to show a model: the text blocks or, if there are none, the JSON."""
        return "\n".join(b["text"] for b in self.content if b.get("type") == "text") or self.json

    @classmethod
    def _parse(cls, response: tool_pb2.CallToolResponse) -> Self:
        r = response.receipt
        return cls(
            response.result_json,
            [_json.loads(block) for block in response.content_json],
            f"{quote(r.service, safe='')}/{r.log}/{r.sequence}/{r.hash}" if r.hash else "",
            response.degraded,
        )
