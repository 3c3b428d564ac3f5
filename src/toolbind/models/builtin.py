"""The base of the models that toolbind implements itself, which keeps LangChain's hooks working on them.

Their own turns skip `_generate`, which cannot stream. But people replace it to watch requests, on an instance or in a
subclass, and then every turn goes through the replacement.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.models.backend import Backend, Options
from toolbind.models.base import BaseChatModel
from toolbind.models.custom import ChatGeneration, ChatResult
from toolbind.models.turn import ask_in_tool_mode


class BuiltInModel(BaseChatModel, ABC):
    @abstractmethod
    def __backend__(self) -> Backend: ...

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: object
    ) -> ChatResult:
        return run(_whole_result(self, SYNC, messages, {"stop": stop, **kwargs}))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: object
    ) -> ChatResult:
        return await _whole_result(self, ASYNC, messages, {"stop": stop, **kwargs})


Model = TypeVar("Model", bound=BuiltInModel, covariant=True)


class BuiltInBackend(Backend, Generic[Model]):
    def __init__(self, model: Model) -> None:
        self.model = model

    def replaced_generate(self, driver: Driver) -> Callable[..., object] | None:
        names = ("_agenerate", "_generate") if driver.is_async else ("_generate",)
        for name in names:
            hook: Callable[..., object] = getattr(self.model, name)
            if getattr(hook, "__func__", None) is not getattr(BuiltInModel, name):
                return hook
        return None


async def _whole_result(
    model: BuiltInModel, driver: Driver, messages: list[BaseMessage], options: Options
) -> ChatResult:
    parts = ask_in_tool_mode(model, model.__backend__(), driver, messages, options, model.streaming)
    *_, reply = [part async for part in parts]
    assert isinstance(reply, AIMessage)
    return ChatResult(generations=[ChatGeneration(message=reply)])
