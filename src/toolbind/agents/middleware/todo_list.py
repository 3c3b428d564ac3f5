"""`TodoListMiddleware`: the model keeps a plan in the state, where a program can show it."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict, get_args

from toolbind.agents.middleware.base import AgentMiddleware, AgentState, Hooks, ModelRequest
from toolbind.agents.middleware.built_in_tool import BuiltInTool
from toolbind.agents.wrapping import Handler
from toolbind.concurrency.drivers import Driver
from toolbind.control import Command
from toolbind.errors import ToolException
from toolbind.messages.pairing import last_round
from toolbind.messages.types import SystemMessage, ToolMessage
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.toolset import ToolSet

NAME = "write_todos"
SYSTEM_PROMPT = (
    f"For a job of three or more steps, first write your plan with {NAME}, and update it as each step starts and ends. "
    "Do a small job directly. The list is not the answer: when you have finished, give that too."
)
TOOL_DESCRIPTION = (
    "Replace your list of steps. Send the whole list, at most once in a reply. "
    "Mark a step completed only when it has succeeded."
)

Status = Literal["pending", "in_progress", "completed"]

_TODO = {
    "type": "object",
    "properties": {"content": {"type": "string"}, "status": {"type": "string", "enum": list(get_args(Status))}},
    "required": ["content", "status"],
}


class Todo(TypedDict):
    content: str
    status: Status


class _State(AgentState):
    todos: NotRequired[list[Todo]]


class TodoListMiddleware(AgentMiddleware):
    """Adds the tool `write_todos`, which replaces the state's `todos`, and appends `system_prompt` to the agent's."""

    state_schema = _State

    def __init__(self, *, system_prompt: str = SYSTEM_PROMPT, tool_description: str = TOOL_DESCRIPTION) -> None:
        self.system_prompt = system_prompt
        self.tool_description = tool_description
        self.tools = [
            BuiltInTool.from_body(NAME, tool_description, {"todos": {"type": "array", "items": _TODO}}, _write)
        ]

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        return Hooks(wrap_model_call=self.__instruct)

    async def __instruct(self, inner: Handler, driver: Driver, request: ModelRequest) -> object:
        if self.system_prompt:
            request = request.override(system_message=_appended(request.system_message, self.system_prompt))
        return await inner(driver, request)


def _appended(message: SystemMessage | None, text: str) -> SystemMessage:
    if message is None:
        return SystemMessage(text)
    if isinstance(message.content, str):
        return message.model_copy(update={"content": f"{message.content}\n\n{text}"})
    return message.model_copy(update={"content": [*message.content, {"type": "text", "text": f"\n\n{text}"}]})


async def _write(driver: Driver, runtime: ToolRuntime, todos: list[Todo]) -> Command:
    reply = last_round(runtime.state["messages"]).reply
    if reply and sum(call["name"] == NAME for call in reply.tool_calls) > 1:
        raise ToolException(
            f"Error: the list is unchanged, since this reply calls {NAME} more than once. Send one list."
        )
    done = sum(todo["status"] == "completed" for todo in todos)
    result = ToolMessage(f"Saved. {done} of {len(todos)} steps are completed.", tool_call_id=runtime.tool_call_id)
    return Command(update={"todos": todos, "messages": [result]})
