"""The official Python client against server.py behind a pair of sidecars.

Usage: client.py auto|legacy URL, or client.py auto|legacy COMMAND...
"""

import asyncio
import os
import sys

from mcp import Client, MCPError, StdioServerParameters

BIG = 2**53 + 1


async def check_tools(client: Client) -> None:
    names = {tool.name for tool in (await client.list_tools()).tools}
    assert names == {"get-sum"}, names

    progress = []

    async def note(done: float, total: float | None, message: str | None) -> None:
        progress.append((done, total, message))

    result = await client.call_tool(
        "get-sum", {"a": 0, "b": BIG}, progress_callback=note
    )
    assert result.structured_content == {"result": BIG}, result
    assert result.meta["postern-receipt"].startswith("tools/"), result
    assert progress == [(1, 2, "adding")], progress

    denied = await client.call_tool("get-sum", {"a": 1000, "b": 1})
    assert denied.is_error and denied.meta["postern-rule"] == "small-sums", denied
    try:
        raise AssertionError(await client.call_tool("get-env", {}))
    except MCPError as error:
        assert "Unknown tool" in str(error), error


async def check_prompts_and_resources(client: Client) -> None:
    assert [prompt.name for prompt in (await client.list_prompts()).prompts] == [
        "greet"
    ]
    prompt = await client.get_prompt("greet", {"who": "Zoë"})
    assert prompt.messages[0].content.text == "Greet Zoë", prompt

    assert len((await client.list_resources()).resources) == 1
    assert len((await client.list_resource_templates()).resource_templates) == 1
    assert (await client.read_resource("notes://logo")).contents[0].blob == "AAH/"
    assert (await client.read_resource("notes://day/7")).contents[0].text == "Day 7"


async def main(mode: str, target: str, *args: str) -> None:
    command = StdioServerParameters(
        command=target, args=list(args), env=dict(os.environ)
    )
    async with Client(command if args else target, mode=mode) as client:
        want = "2026-07-28" if mode == "auto" else "2025-11-25"
        assert client.protocol_version == want, client.protocol_version
        await check_tools(client)
        await check_prompts_and_resources(client)
    print("passed")


asyncio.run(main(*sys.argv[1:]))
