"""The base of the built-in models, which write `_ask` once for sync, async and streaming."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.messages.types import BaseMessage
from toolbind.models.base import BaseChatModel, Parts
from toolbind.models.custom import ChatGeneration, ChatResult, call_hook, reply_in

Stop = list[str] | None


class ServedModel(BaseChatModel, ABC):
    """Keeps LangChain's hooks working. People replace `_generate` to watch requests, so then every call uses it."""

    @abstractmethod
    def _ask(self, driver: Driver, messages: list[BaseMessage], options: dict[str, Any], stream: bool) -> Parts:
        """Make one request, and record it as an `Exchange` if `observed()`.

        `options` may hold `tools` (a `ToolSchemas`), `tool_choice`, `parallel_tool_calls`, `stop`, `max_tokens`,
        `temperature`, what `Server` announces, and anything that the caller bound. The final message is raw: its
        calls come from `parse_calls`, and `response_metadata["finish_reason"]` is "length" if it was cut off.
        """

    def _respond(self, driver: Driver, messages: list[BaseMessage], options: dict[str, Any], stream: bool) -> Parts:
        for name in ("_agenerate", "_generate") if driver.is_async else ("_generate",):
            hook = getattr(self, name)
            if getattr(hook, "__func__", None) is not getattr(ServedModel, name):
                return _through(driver, call_hook(self, hook, messages, options))
        return self._converse(driver, messages, options, stream)

    def _generate(self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any) -> Any:
        return run(self._result(SYNC, messages, {"stop": stop, **kwargs}))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return await self._result(ASYNC, messages, {"stop": stop, **kwargs})

    async def _result(self, driver: Driver, messages: list[BaseMessage], options: dict[str, Any]) -> ChatResult:
        parts: list[Any] = [part async for part in self._converse(driver, messages, options, self.streaming)]
        return ChatResult(generations=[ChatGeneration(message=parts[-1])])


async def _through(driver: Driver, hook: Any) -> Parts:
    yield reply_in(await driver.call(hook))
