"""`from_langchain`: a model, a tool, a chain or a graph of LangChain's as one of toolbind's."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any

from langchain_core.language_models import BaseChatModel as TheirChatModel
from langchain_core.prompt_values import ChatPromptValue, StringPromptValue
from langchain_core.runnables import Runnable as TheirRunnable
from langchain_core.tools import BaseTool as TheirTool

from toolbind.chains import prompts
from toolbind.concurrency.drivers import Driver, iterate
from toolbind.control import INTERRUPT
from toolbind.errors import GraphDefinitionError
from toolbind.langchain.callbacks import config_for_child
from toolbind.langchain.context import LANGGRAPH_HAS_PAUSED, with_our_signals
from toolbind.langchain.messages import inward, outward
from toolbind.langchain.models import LangChainModel
from toolbind.models.custom import items_of
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable, Stream
from toolbind.tools.convert import to_tool


def from_langchain(value: object) -> Any:
    """One of toolbind's objects that does what this one of LangChain's does. Anything else is returned as it is.

    Agents, graphs and chains do this themselves. Call it to get toolbind's methods, such as a model's `bind_tools`.
    """
    if hasattr(type(value), "__toolbind__"):
        return value.__toolbind__()  # type: ignore[attr-defined]
    if isinstance(value, TheirTool):
        return to_tool(value)
    if _is_chat_model(value):
        return LangChainModel(model=value)
    if isinstance(value, TheirRunnable):
        return LangChainRunnable(value)
    return inward(value)


def _is_chat_model(value: object) -> bool:
    """Also one that is bound, has fallbacks, or is chosen for each call."""
    if isinstance(value, TheirChatModel) or type(value).__name__ == "_ConfigurableModel":
        return True
    fields = getattr(value, "__dict__", {})
    inner = fields.get("bound") or fields.get("runnable") or fields.get("default")
    return isinstance(value, TheirRunnable) and inner is not None and _is_chat_model(inner)


class LangChainRunnable(Runnable[Any, Any]):
    """It is given LangChain's messages, and gives ours."""

    def __init__(self, runnable: TheirRunnable[Any, Any]) -> None:
        self.runnable = runnable
        self.name = runnable.get_name()

    async def __invoke__(self, driver: Driver, input: object, config: Config, **kwargs: Any) -> Any:
        with with_our_signals():
            output = await driver.invoke(self.runnable, _their_input(input), config_for_child(config), **kwargs)
        if isinstance(output, dict) and INTERRUPT in output:
            raise GraphDefinitionError(LANGGRAPH_HAS_PAUSED)
        return inward(output)

    async def __stream__(self, driver: Driver, input: object, config: Config, **kwargs: Any) -> Stream:
        open_stream: Any = self.runnable.astream if driver.is_async else self.runnable.stream
        async for chunk in items_of(driver, open_stream(_their_input(input), config_for_child(config), **kwargs)):
            yield inward(chunk)

    async def __transform__(self, driver: Driver, chunks: AsyncIterator[Any], config: Config) -> Stream:
        async def inputs() -> Stream:
            async for chunk in chunks:
                yield _their_input(chunk)

        outputs: Any
        if driver.is_async:
            outputs = self.runnable.atransform(inputs(), config_for_child(config))
        else:
            outputs = self.runnable.transform(iterate(inputs()), config_for_child(config))
        async for chunk in items_of(driver, outputs):
            yield inward(chunk)


def _their_input(input: object) -> object:
    if isinstance(input, prompts.ChatPromptValue):
        messages: Any = outward(input.to_messages())
        return ChatPromptValue(messages=messages)
    if isinstance(input, prompts.StringPromptValue):
        return StringPromptValue(text=input.to_string())
    return outward(input)
