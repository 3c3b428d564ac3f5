"""`to_langchain`: a model, a tool, an agent or a chain of toolbind's, for code that demands LangChain's classes."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel as TheirChatModel
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable as TheirRunnable
from langchain_core.runnables import RunnableConfig as TheirConfig
from langchain_core.runnables import ensure_config
from langchain_core.tools import StructuredTool

from toolbind.langchain.adoption import LangChainRunnable
from toolbind.langchain.callbacks import TOLD_ALREADY
from toolbind.langchain.context import own_config, refuse_pause_in_langgraph
from toolbind.langchain.messages import inward, outward
from toolbind.langchain.models import LangChainModel
from toolbind.langchain.reporter import WRAPS_TOOLBIND
from toolbind.messages.chunks import whole_call_chunks
from toolbind.models.base import BaseChatModel
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.runnable import Runnable, unbound
from toolbind.tools.base import BaseTool
from toolbind.tools.convert import to_schemas


def to_langchain(value: object) -> Any:
    """One of LangChain's objects that does what this one of toolbind's does. Anything else is returned as it is."""
    if isinstance(value, LangChainModel):
        return value.model
    if isinstance(value, LangChainRunnable):
        return value.runnable
    if isinstance(value, BaseTool):
        return _their_tool(value)
    if isinstance(unbound(value), BaseChatModel):
        return ToolbindChatModel(inner=value, metadata={WRAPS_TOOLBIND: True})
    if isinstance(value, Runnable):
        return ToolbindRunnable(value)
    return outward(value)


class ToolbindChatModel(TheirChatModel):
    inner: Any

    def __toolbind__(self) -> object:
        return self.inner

    @property
    def _llm_type(self) -> str:
        return "toolbind"

    @property
    def _identifying_params(self) -> dict[str, object]:
        return {"model": getattr(self.inner, "model", None) or self.inner.get_name()}

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return super().get_name(suffix, name=name or self.name or unbound(self.inner).get_name())  # type: ignore[attr-defined]

    def bind_tools(
        self, tools: Sequence[Any], *, strict: bool | None = None, **options: Any
    ) -> TheirRunnable[Any, Any]:
        return self.bind(tools=to_schemas(tools, strict), **options)

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> ChatResult:
        reply = self.inner.invoke(inward(messages), _inner_config(run_manager), **_options(stop, options))
        return ChatResult(generations=[ChatGeneration(message=outward(reply))])

    async def _agenerate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> ChatResult:
        reply = await self.inner.ainvoke(inward(messages), _inner_config(run_manager), **_options(stop, options))
        return ChatResult(generations=[ChatGeneration(message=outward(reply))])

    def _stream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        for chunk in self.inner.stream(inward(messages), _inner_config(run_manager), **_options(stop, options)):
            yield _their_chunk(chunk)

    async def _astream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        async for chunk in self.inner.astream(inward(messages), _inner_config(run_manager), **_options(stop, options)):
            yield _their_chunk(chunk)


def _inner_config(run_manager: Any) -> RunnableConfig:
    return {"callbacks": TOLD_ALREADY, "tags": getattr(run_manager, "inheritable_tags", [])}


def _options(stop: list[str] | None, options: dict[str, Any]) -> dict[str, Any]:
    """LangChain's own notes for tracers start with "ls_"."""
    options = {name: value for name, value in options.items() if not name.startswith("ls_")}
    return {**options, "stop": stop} if stop else options


def _their_chunk(chunk: Any) -> ChatGenerationChunk:
    """LangChain would complete a cut-off call by guesswork, so it is given only the whole calls, in the last chunk."""
    chunk = chunk.model_copy(update={"invalid_tool_calls": []})
    chunk.tool_call_chunks = whole_call_chunks(chunk)
    return ChatGenerationChunk(message=outward(chunk))


class ToolbindRunnable(TheirRunnable[Any, Any]):
    """Other attributes, such as `get_state`, are those of the runnable inside."""

    def __init__(self, inner: Runnable) -> None:
        self.inner = inner
        self.name = inner.get_name()

    def __toolbind__(self) -> object:
        return self.inner

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    def invoke(self, input: Any, config: TheirConfig | None = None, **kwargs: Any) -> Any:
        return _their_output(self.inner.invoke(inward(input), _own(config), **kwargs), config)

    async def ainvoke(self, input: Any, config: TheirConfig | None = None, **kwargs: Any) -> Any:
        return _their_output(await self.inner.ainvoke(inward(input), _own(config), **kwargs), config)

    def stream(self, input: Any, config: TheirConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        yield from map(outward, self.inner.stream(inward(input), _own(config), **kwargs))

    async def astream(self, input: Any, config: TheirConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        async for chunk in self.inner.astream(inward(input), _own(config), **kwargs):
            yield outward(chunk)


def _own(config: TheirConfig | None) -> RunnableConfig:
    return own_config(ensure_config(config))


def _their_output(output: object, config: TheirConfig | None) -> object:
    refuse_pause_in_langgraph(output, config)
    return outward(output)


def _their_tool(tool: BaseTool) -> StructuredTool:
    """It is given plain arguments, so a call that needs approval raises, and does not run."""

    def call(**args: object) -> object:
        return outward(tool.invoke(args, _inner_config(None)))

    async def call_async(**args: object) -> object:
        return outward(await tool.ainvoke(args, _inner_config(None)))

    call.__toolbind__ = tool  # type: ignore[attr-defined]
    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=dict(tool.tool_call_schema),
        func=call,
        coroutine=call_async,
        return_direct=tool.return_direct,
    )
