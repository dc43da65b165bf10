"""An AgentScope agent whose tools come from its sidecar. A tool that needs approval waits for it."""

import asyncio
import json
import os
import uuid

from agentscope.agent import Agent
from agentscope.credential import CredentialBase
from agentscope.formatter import OpenAIChatFormatter
from agentscope.message import TextBlock, ToolCallBlock, ToolResultState, UserMsg
from agentscope.model import ChatModelBase, ChatResponse
from agentscope.permission import PermissionBehavior, PermissionDecision
from agentscope.tool import ToolBase, ToolChunk, Toolkit

import postern


class SidecarTool(ToolBase):
    def __init__(self, client: postern.AsyncClient, tool: postern.Tool) -> None:
        super().__init__()
        self.client, self.full_name = client, tool.name
        self.name = tool.name.partition("/")[2]  # models take no slash in a tool's name
        self.description, self.input_schema = tool.description, tool.input_schema
        self.is_read_only = self.is_concurrency_safe = tool.read_only

    async def check_permissions(self, tool_input, context) -> PermissionDecision:
        return PermissionDecision(PermissionBehavior.ALLOW, "The sidecar decides.")

    async def call(self, **arguments) -> ToolChunk:
        try:
            return ToolChunk(content=[TextBlock(text=(await self.run(arguments)).text)])
        except postern.PosternError as error:
            return ToolChunk(content=[TextBlock(text=str(error))], state=ToolResultState.ERROR)

    async def run(self, arguments) -> postern.Result:
        try:
            return await self.client.call(self.full_name, arguments)
        except postern.ApprovalPending as pending:
            print("waiting for approval:", pending.approval_id, flush=True)
            return await self.client.resume(pending.approval_id, wait=300)


class ScriptedModel(ChatModelBase):
    """Stands in for a model: it tries to move each part, and prints what it is told."""

    def __init__(self) -> None:
        super().__init__(CredentialBase(), "scripted", self.Parameters(), stream=False)
        self.formatter, self.parts = OpenAIChatFormatter(), ["compressor", "board"]

    async def _call_api(self, model, messages, tools, **_) -> ChatResponse:
        if results := [block for m in messages for block in m.get_content_blocks("tool_result")]:
            print("told:", results[-1].output[0].text)
        else:
            print("tools:", *sorted(t["function"]["name"] for t in tools))
        if not self.parts:
            return ChatResponse([TextBlock(text="Done.")], is_last=True)
        args = json.dumps({"part": self.parts.pop(0), "quantity": 1, "from": "east-1", "to": "east-3"})
        return ChatResponse([ToolCallBlock(id=uuid.uuid4().hex, name="allocate_spare_part", input=args)], is_last=True)


async def main() -> None:
    async with postern.AsyncClient(user_token=os.environ["POSTERN_USER_TOKEN"]) as client:
        toolkit = Toolkit([SidecarTool(client, tool) for tool in await client.tools("inventory")])
        agent = Agent("assistant", "You move spare parts.", ScriptedModel(), toolkit)
        await agent.reply(UserMsg("user", "Send a compressor and a board to east-3."))


if __name__ == "__main__":
    asyncio.run(main())
