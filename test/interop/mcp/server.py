"""A server on the official Python SDK: over stdio, or over HTTP if PORT is set."""

import asyncio
import os

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("notes", log_level="WARNING")


@server.tool(name="get-sum")
async def get_sum(a: int, b: int, context: Context) -> int:
    await context.report_progress(1, 2, "adding")
    await asyncio.sleep(0.3)  # a client drops progress that it handles after the result
    return a + b


@server.tool(name="get-env")
def get_env() -> str:
    return "hidden by the policy"


@server.prompt()
def greet(who: str) -> str:
    return f"Greet {who}"


@server.resource("notes://logo", mime_type="image/png")
def logo() -> bytes:
    return b"\x00\x01\xff"


@server.resource("notes://day/{number}")
def day(number: str) -> str:
    return f"Day {number}"


if port := os.environ.get("PORT"):
    server.run("streamable-http", host="127.0.0.1", port=int(port))
else:
    server.run()
