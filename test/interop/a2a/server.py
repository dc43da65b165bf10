"""An agent made with a2a-sdk: server.py HTTP_ADDRESS GRPC_ADDRESS SIGNING_KEY_PEM JWK_JSON."""

import asyncio
import json
import sys
from pathlib import Path

import grpc
import uvicorn
from a2a import helpers, types
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import a2a_pb2_grpc
from a2a.utils.signing import create_agent_card_signer
from starlette.applications import Starlette


class Clerk(AgentExecutor):
    """Skill `echo` answers with a message. Skill `ask` needs input once, then streams it back."""

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        message = context.message
        if message.metadata["skill"] == "echo":
            await event_queue.enqueue_event(
                helpers.new_message(list(message.parts), context.context_id)
            )
            return
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task is None:
            await event_queue.enqueue_event(helpers.new_task_from_user_message(message))
            await task.requires_input(
                task.new_agent_message([helpers.new_text_part("which order?")])
            )
            return
        for i, word in enumerate(context.get_user_input().split()):
            await task.add_artifact(
                [helpers.new_text_part(word)], artifact_id="answer", append=i > 0
            )
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def signed_card(
    http_address: str, grpc_address: str, key_file: str, jwk: str
) -> types.AgentCard:
    interfaces = {"JSONRPC": f"http://{http_address}/rpc", "GRPC": grpc_address}
    card = types.AgentCard(
        name="Clerk",
        description="Führt Aufträge aus",
        version="1",
        supported_interfaces=[
            types.AgentInterface(
                url=url, protocol_binding=binding, protocol_version="1.0"
            )
            for binding, url in interfaces.items()
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[
            types.AgentSkill(id=s, name=s, description=s, tags=["orders"])
            for s in ("echo", "ask", "secret")
        ],
    )
    protected = {"kid": "k1", "alg": "ES256", "typ": "JOSE"}
    return create_agent_card_signer(
        Path(key_file).read_bytes(), protected, {"jwk": json.loads(jwk)}
    )(card)


async def main(http_address: str, grpc_address: str, key_file: str, jwk: str) -> None:
    card = signed_card(http_address, grpc_address, key_file, jwk)
    handler = DefaultRequestHandler(Clerk(), InMemoryTaskStore(), card)
    server = grpc.aio.server()
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    server.add_insecure_port(grpc_address)
    await server.start()
    app = Starlette(
        routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/rpc")
    )
    host, port = http_address.split(":")
    await uvicorn.Server(
        uvicorn.Config(app, host=host, port=int(port), log_level="warning")
    ).serve()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
