"""A graph as a tool. It runs as a subgraph of the call, so it shares the caller's thread, context and pauses."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, TypedDict

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.engine.program import Compiled, Program
from toolbind.engine.subgraph import SubgraphBusyError
from toolbind.errors import ApprovalRequiredError, ToolDefinitionError, ToolException
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import AIMessage, HumanMessage
from toolbind.runtime.scope import require_scope
from toolbind.tools.base import BaseTool
from toolbind.tools.function import StructuredTool
from toolbind.tools.schema import Schema
from toolbind.util.values import to_json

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
    graph = copy.copy(graph)
    graph.__tool_name__ = name
    takes_a_task = args_schema is None and _holds_a_conversation(graph.program)
    if args_schema is None:
        args_schema = _TASK if takes_a_task else graph.program.input.schema
    turns = _OneAtATime(name)

    async def delegate(driver: Driver, args: dict[str, Any]) -> object:
        input = {"messages": [HumanMessage(args["task"])]} if takes_a_task else _as_input(graph.program, args)
        with turns.take() if graph.checkpointer is True else nullcontext():
            output = await driver.invoke(graph, input)
        return _answer_in(graph.program, output, name)

    def call(**args: object) -> object:
        return run(delegate(SYNC, args))

    async def call_async(**args: object) -> object:
        return await delegate(ASYNC, args)

    # After a crash the graph goes on from its checkpoint, under its own guard. Without checkpoints it would start over
    can_go_on = graph.checkpointer is not False
    fields = {"args_schema": args_schema, "idempotent": can_go_on, **options}
    return StructuredTool.from_function(call, call_async, name, description, **fields)


class _OneAtATime:
    """For a sub-agent that remembers its conversation. The model decides how often it is called in one reply."""

    def __init__(self, name: str) -> None:
        self._refusal = f"Error: {name} takes one task at a time. This one was not started. Send it again by itself."
        self._at_work: dict[str, object] = {}  # By the calling task

    @contextmanager
    def take(self) -> Iterator[None]:
        task_id = require_scope("A sub-agent").task.id
        claim = object()
        if self._at_work.setdefault(task_id, claim) is not claim:
            raise ToolException(self._refusal)
        try:
            yield
        except SubgraphBusyError:  # The other call has paused
            raise ToolException(self._refusal) from None
        finally:
            del self._at_work[task_id]


def _as_input(program: Program, args: dict[str, object]) -> dict[str, object]:
    """An agent is told the arguments as a message. Those that are keys of its input go there too."""
    if "messages" in args or not _holds_a_conversation(program):
        return args
    known = {key: value for key, value in args.items() if key in program.input.keys}
    return {**known, "messages": [HumanMessage(to_json(args))]}


def _holds_a_conversation(program: Program) -> bool:
    return program.channels.reducers.get("messages") is add_messages


def _answer_in(program: Program, output: object, name: str) -> object:
    if not isinstance(output, Mapping):
        return output
    if output.get("__interrupt__"):
        raise ApprovalRequiredError(f"{name!r} has paused, and has no caller to ask. Give the tool to an agent.")
    answer = output.get("structured_response")
    if not (_holds_a_conversation(program) and output.get("messages")):
        return output if answer is None else answer
    if answer is None:
        answer = str(output["messages"][-1].text)
    reply = next((message for message in reversed(output["messages"]) if isinstance(message, AIMessage)), None)
    reason = reply and reply.response_metadata.get("stopped")
    if not reason:
        return answer
    text = answer if isinstance(answer, str) else to_json(answer)
    return text if reason in text else f"[It stopped early, because {reason}.]\n{text}"
