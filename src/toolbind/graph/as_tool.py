"""A graph as a tool. It runs as a subgraph of the call, so it shares the caller's thread, context and pauses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.engine.program import Compiled, Program
from toolbind.errors import ApprovalRequiredError, ToolDefinitionError
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage
from toolbind.tools.base import BaseTool
from toolbind.tools.function import StructuredTool
from toolbind.tools.schema import Schema

_TASK: Schema = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "The whole task. It sees nothing of this conversation."}},
    "required": ["task"],
    "additionalProperties": False,
}


class SubAgentOptions(TypedDict, total=False):
    return_direct: bool
    approval: bool | Callable[..., object]
    preview: Callable[..., object] | None
    timeout: float | None
    max_result_chars: int | None
    extras: dict[str, Any] | None


def as_tool(
    graph: Compiled, args_schema: object, name: str, description: str | None, options: SubAgentOptions
) -> BaseTool:
    if not description:
        raise ToolDefinitionError(f"as_tool needs a description, by which the model knows when to use {name!r}.")
    takes_a_task = args_schema is None and _holds_a_conversation(graph.program)
    if args_schema is None:
        args_schema = _TASK if takes_a_task else graph.program.input.schema

    async def delegate(driver: Driver, args: dict[str, Any]) -> object:
        input = {"messages": [HumanMessage(args["task"])]} if takes_a_task else args
        return _answer_in(graph.program, await driver.invoke(graph, input), name)

    def call(**args: object) -> object:
        return run(delegate(SYNC, args))

    async def call_async(**args: object) -> object:
        return await delegate(ASYNC, args)

    # After a crash the graph goes on from its checkpoint, under its own guard. Without checkpoints it would start over
    can_go_on = graph.checkpointer is not False
    fields = {"args_schema": args_schema, "idempotent": can_go_on, **options}
    return StructuredTool.from_function(call, call_async, name, description, **fields)


def _holds_a_conversation(program: Program) -> bool:
    return program.channels.reducers.get("messages") is add_messages


def _answer_in(program: Program, output: object, name: str) -> object:
    if not isinstance(output, Mapping):
        return output
    if output.get("__interrupt__"):
        raise ApprovalRequiredError(f"{name!r} has paused, and has no caller to ask. Give the tool to an agent.")
    if output.get("structured_response") is not None:
        return output["structured_response"]
    if not (_holds_a_conversation(program) and output.get("messages")):
        return output
    last: BaseMessage = output["messages"][-1]
    reason = last.response_metadata.get("stopped") if isinstance(last, AIMessage) else None
    if reason and reason not in last.text:
        return f"[It stopped early, because {reason}.]\n{last.text}"
    return str(last.text)
