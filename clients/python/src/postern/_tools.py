"""Listing and calling tools."""

from collections.abc import Mapping
from typing import Unpack

from postern import _json
from postern._errors import ToolError
from postern._options import Options, call_options, merge
from postern._steps import Steps, rpc
from postern._values import Listing, Result, Tool
from postern.v1 import tool_pb2 as pb


def tools(base: Options, service: str = "", **more: Unpack[Options]) -> Steps[Listing[Tool]]:
    """List the visible tools of one service, or of all. Streaming gRPC methods are left out."""
    options = merge(base, more)
    request = pb.ListToolsRequest(service=service, options=call_options(options))
    response = yield from rpc(options, "ToolService/ListTools", request, pb.ListToolsResponse)
    found: Listing[Tool] = Listing()
    found += (Tool._parse(t) for t in response.tools if not (t.grpc.client_streams or t.grpc.server_streams))
    found.problems += response.problems
    return found


def call(
    base: Options, tool: str, arguments: Mapping[str, object] | str = "{}", *, key: str = "", **more: Unpack[Options]
) -> Steps[Result]:
    """Call "service/tool". Arguments given as JSON text are sent unchanged.

    A repeat with the same idempotency `key` returns the first result.
    """
    options = merge(base, more)
    text = arguments if isinstance(arguments, str) else _json.dumps(arguments)
    request = pb.CallToolRequest(tool=tool, arguments_json=text, options=call_options(options, key))
    return _result((yield from rpc(options, "ToolService/CallTool", request, pb.CallToolResponse)))


def resume(base: Options, approval_id: str, **more: Unpack[Options]) -> Steps[Result]:
    """Run an approved call once, or return its stored result. With `wait`, wait for the verdict."""
    options = merge(base, more)
    request = pb.ResumeCallRequest(approval_id=approval_id, options=call_options(options))
    response = yield from rpc(options, "ToolService/ResumeCall", request, pb.ResumeCallResponse)
    return _result(response.result)


def _result(response: pb.CallToolResponse) -> Result:
    result = Result._parse(response)
    if response.is_error:
        raise ToolError(result)
    return result
