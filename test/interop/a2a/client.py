"""Checks server.py through sidecars with a2a-sdk's client: client.py OWNER_URL STRANGER_URL BINDING."""

import asyncio
import sys
from collections.abc import Awaitable

import grpc
from a2a import helpers, types
from a2a.client import Client, ClientConfig, create_client
from a2a.utils.errors import A2AError, TaskNotFoundError


async def connect(url: str, binding: str, *, streaming: bool) -> Client:
    config = ClientConfig(
        streaming=streaming,
        supported_protocol_bindings=[binding],
        grpc_channel_factory=grpc.aio.insecure_channel,
    )
    return await create_client(url, config)


async def send(
    client: Client, skill: str, part: types.Part, task_id: str | None = None
) -> list[types.StreamResponse]:
    message = helpers.new_message([part], task_id=task_id, role=types.Role.ROLE_USER)
    message.metadata["skill"] = skill
    return [
        event
        async for event in client.send_message(
            types.SendMessageRequest(message=message)
        )
    ]


async def failure(call: Awaitable[object]) -> A2AError:
    try:
        result = await call
    except A2AError as error:
        return error
    raise AssertionError(f"it succeeded: {result}")


async def check_messages(client: Client) -> None:
    card = await client.get_extended_agent_card(types.GetExtendedAgentCardRequest())
    assert sorted(skill.id for skill in card.skills) == ["ask", "echo"], card
    [echo] = await send(
        client, "echo", helpers.new_data_part({"shop": "a", "count": 3})
    )
    assert helpers.get_data_parts(echo.message.parts) == [{"shop": "a", "count": 3}], (
        echo
    )
    assert "OUT_OF_SCOPE" in str(
        await failure(send(client, "echo", helpers.new_data_part({"shop": "b"})))
    )
    assert "TOOL_NOT_FOUND" in str(
        await failure(send(client, "secret", helpers.new_text_part("hi")))
    )


async def start_task(client: Client) -> str:
    return (await send(client, "ask", helpers.new_text_part("refund")))[0].task.id


async def check_tasks(owner: Client, stranger: Client, *, streaming: bool) -> None:
    task_id = await start_task(owner)
    assert isinstance(
        await failure(stranger.get_task(types.GetTaskRequest(id=task_id))),
        TaskNotFoundError,
    )
    assert isinstance(
        await failure(send(stranger, "ask", helpers.new_text_part("mine"), task_id)),
        TaskNotFoundError,
    )
    assert not (await stranger.list_tasks(types.ListTasksRequest())).tasks

    events = await send(owner, "ask", helpers.new_text_part("order seven"), task_id)
    assert sum(event.HasField("artifact_update") for event in events) == (
        2 if streaming else 0
    ), events
    task = await owner.get_task(types.GetTaskRequest(id=task_id))
    assert task.status.state == types.TaskState.TASK_STATE_COMPLETED, task
    assert helpers.get_artifact_text(task.artifacts[0], " ") == "order seven", task
    assert (await owner.list_tasks(types.ListTasksRequest())).tasks[0].id == task_id

    cancelled = await owner.cancel_task(
        types.CancelTaskRequest(id=await start_task(owner))
    )
    assert cancelled.status.state == types.TaskState.TASK_STATE_CANCELED, cancelled


async def main(owner_url: str, stranger_url: str, binding: str) -> None:
    for streaming in (False, True):
        async with (
            await connect(owner_url, binding, streaming=streaming) as owner,
            await connect(stranger_url, binding, streaming=streaming) as stranger,
        ):
            await check_messages(owner)
            await check_tasks(owner, stranger, streaming=streaming)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
