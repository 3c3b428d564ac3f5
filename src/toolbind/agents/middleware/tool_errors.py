"""`ToolErrorMiddleware`: chooses which of the tools' exceptions the model is told of, and in which words."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from toolbind.agents.middleware.base import AgentMiddleware, Hooks, require_tool, tool_names
from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.agents.wrapping import Handler
from toolbind.concurrency.drivers import Driver
from toolbind.messages.tool_results import error_result
from toolbind.messages.types import Content
from toolbind.tools.call import NEVER_HANDLED
from toolbind.tools.convert import ToolLike
from toolbind.tools.toolset import ToolSet


class ToolErrorMiddleware(AgentMiddleware):
    """`on_error(exception, request)` gives the text of an error result, or `None` to let the exception end the run."""

    def __init__(
        self,
        on_error: Callable[[Exception, ToolCallRequest], Content | None] | None = None,
        *,
        aon_error: Callable[[Exception, ToolCallRequest], Awaitable[Content | None]] | None = None,
        tools: Sequence[str | ToolLike] | None = None,
    ) -> None:
        if not callable(on_error or aon_error):
            raise ValueError("ToolErrorMiddleware needs on_error, a function of the exception and the request.")
        self.on_error = on_error
        self.aon_error = aon_error
        self.__tool_names = None if tools is None else tool_names("the tools", tools)

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        for name in self.__tool_names or ():
            require_tool(toolset, "tools", name)
        return Hooks(wrap_tool_call=self.__explain)

    async def __explain(self, inner: Handler, driver: Driver, request: ToolCallRequest) -> object:
        if self.__tool_names is not None and request.tool_call["name"] not in self.__tool_names:
            return await inner(driver, request)
        try:
            return await inner(driver, request)
        except NEVER_HANDLED:
            raise
        except Exception as error:
            handlers: tuple[Callable[..., object] | None, ...] = (self.on_error, self.aon_error)
            on_error = driver.choose(*handlers)
            assert on_error is not None
            content = await driver.call(on_error, error, request)
            if content is None:
                raise
            return error_result(request.tool_call, content)
