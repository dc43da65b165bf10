"""A LangGraph agent whose tools come from its sidecar. An approval interrupts the graph."""

import os
import uuid

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt

import postern


def build(client: postern.Client, model: BaseChatModel) -> StateGraph:
    # Models take no slash in a tool's name.
    specs = [
        {"name": t.name.removeprefix("inventory/"), "description": t.description, "parameters": t.input_schema}
        for t in client.tools("inventory")
    ]
    bound = model.bind_tools(specs)

    def run(call) -> postern.Result:
        try:
            # LangGraph repeats a node after an interrupt. With a key, a call still runs only once.
            return client.call("inventory/" + call["name"], call["args"], key=call["id"])
        except postern.ApprovalPending as pending:
            interrupt(pending.approval_id)
            return client.resume(pending.approval_id, wait=300)

    def answer(call) -> ToolMessage:
        try:
            return ToolMessage(run(call).text, tool_call_id=call["id"])
        except postern.PosternError as error:
            return ToolMessage(str(error), tool_call_id=call["id"], status="error")

    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", lambda state: {"messages": [answer(c) for c in state["messages"][-1].tool_calls]})
    return graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


class ScriptedModel(BaseChatModel):
    """Stands in for a model: it tries to move each part, and prints what it is told."""

    parts: list[str]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools, **_):
        print("tools:", *sorted(t["name"] for t in tools))
        return self

    def _generate(self, messages, stop=None, **_) -> ChatResult:
        if isinstance(messages[-1], ToolMessage):
            print("told:", messages[-1].content)
        reply = AIMessage("Done.")
        if self.parts:
            args = {"part": self.parts.pop(0), "quantity": 1, "from": "east-1", "to": "east-3"}
            reply = AIMessage("", tool_calls=[{"name": "allocate_spare_part", "args": args, "id": uuid.uuid4().hex}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


if __name__ == "__main__":
    with postern.Client(user_token=os.environ["POSTERN_USER_TOKEN"]) as client:
        agent = build(client, ScriptedModel(parts=["compressor", "board"])).compile(checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": "1"}}
        state = agent.invoke({"messages": ["Send a compressor and a board to east-3."]}, thread)
        while "__interrupt__" in state:
            print("waiting for approval:", state["__interrupt__"][0].value, flush=True)
            state = agent.invoke(Command(resume=True), thread)
