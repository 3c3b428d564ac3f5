"""The tools that ready-made middleware adds, such as `tool_search`."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Self, TypeAlias

from toolbind.agents.middleware.base import ModelRequest, ModelResponse
from toolbind.concurrency.drivers import ASYNC, SYNC, Work, run
from toolbind.engine.task import current_task
from toolbind.messages.types import AIMessage
from toolbind.runtime.scope import current_scope
from toolbind.tools.base import BaseTool
from toolbind.tools.function import StructuredTool
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.schema import Schema
from toolbind.tools.scope import CallScope

Body: TypeAlias = Callable[..., Work[object]]  # It takes a `Driver`, a `ToolRuntime` and the call's arguments


class BuiltInTool(StructuredTool):
    """The model always calls it directly: it is neither hidden behind a search nor offered to scripts."""

    @classmethod
    def from_body(cls, name: str, description: str, parameters: dict[str, Schema], body: Body) -> Self:
        """A parameter is required unless it has a default. The body can be run again without harm."""

        def call(runtime: ToolRuntime, **args: object) -> object:
            return run(body(SYNC, runtime, **args))

        async def call_async(runtime: ToolRuntime, **args: object) -> object:
            return await body(ASYNC, runtime, **args)

        required = [key for key, schema in parameters.items() if "default" not in schema]
        schema = {"type": "object", "properties": parameters, "required": required, "additionalProperties": False}
        return cls(
            name=name, description=description, args_schema=schema, func=call, coroutine=call_async, idempotent=True
        )


def call_scope() -> CallScope:
    """Of the running hook or built-in tool. It leads to the agent's tools."""
    scope = current_scope.get()
    if not isinstance(scope, CallScope):
        raise RuntimeError("A middleware's tool runs only inside the agent that has the middleware.")
    return scope


def tools_by_name(request: ModelRequest) -> dict[str, BaseTool]:
    """Without a provider's own tools."""
    return {each.name: each for each in request.tools if isinstance(each, BaseTool)}


def note_withheld(request: ModelRequest, key: str, names: list[str]) -> None:
    """The model cannot call a tool that a hook has taken out of its request. So neither may a search or a script.

    The names go into the state, and not onto the reply, which a hook may replace. A hook may also ask several times
    and keep any of the replies, so what one of its requests withholds stays withheld.
    """
    update = current_task().side_update
    if names or request.state.get(key):
        update[key] = list(dict.fromkeys([*update.get(key, ()), *names]))


def redirect_calls(response: ModelResponse, names: Container[str | None], advice: str) -> None:
    """The model has called one of these tools directly. It would be told only that there is no such tool."""
    reply = response.result[0]
    for call in reply.invalid_tool_calls if isinstance(reply, AIMessage) else ():
        if call["name"] in names and "no tool named" in str(call["error"]):
            call["error"] = f"{call['name']} cannot be called like this. {advice}"
