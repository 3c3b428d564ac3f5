"""`BaseChatModel`: the path from `invoke` to one request and back.

    invoke / stream      input to messages; close unanswered calls; notice loops; stream tokens to a graph
      _respond           where a built-in model lets a replaced `_generate` step in
        _converse        runs the tool mode, which decides what to ask and reads the replies
          _ask           one request

Each of the last three yields the same parts: answer text as `str`, other fragments as `AIMessageChunk`,
and at the end exactly one whole `AIMessage`.
"""

from __future__ import annotations

import importlib
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, ClassVar, Literal, TypeAlias

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ToolDefinitionError, ToolsUnsupportedError, did_you_mean
from toolbind.messages.chunks import AIMessageChunk, SentSoFar, add_usage, live_chunk
from toolbind.messages.pairing import to_history
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.models.custom import ask_subclass
from toolbind.models.loops import why_stuck, without_calls
from toolbind.runtime.config import Config, merge_configs
from toolbind.runtime.runnable import Runnable, RunnableBinding
from toolbind.runtime.scope import current_scope, ensure_config
from toolbind.tool_modes import native
from toolbind.tool_modes.turn import Server, ToolMode, Turn
from toolbind.tools.convert import ToolSchemas, to_schemas
from toolbind.util.fields import Fields
from toolbind.util.values import new_id

Part: TypeAlias = str | AIMessage
Parts: TypeAlias = AsyncGenerator[Part, None]

TOOL_MODES = ("auto", "native", "prompted", "react")
_MODE_MODULES = {"prompted": "toolbind.tool_modes.prompted.mode", "react": "toolbind.tool_modes.react"}
_NO_TOOLS = ToolSchemas()


class BaseChatModel(Fields, Runnable[Any, AIMessage]):
    """A chat model. To write your own, define `_generate`, and if you like `_agenerate`, `_stream` or `_astream`."""

    tool_mode: Literal["auto", "native", "prompted", "react"] = "auto"
    recover_tool_calls: bool = True
    react_template: str | None = None
    max_repeats: int | None = 4
    streaming: bool = False
    disable_streaming: bool | Literal["tool_calling"] = False
    name: str | None = None
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None

    _lacks_native_tools: bool = False
    _reads_replies: ClassVar[bool] = True

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        if self.tool_mode not in TOOL_MODES:
            raise ValueError(f"tool_mode must be one of {', '.join(TOOL_MODES)}, not {self.tool_mode!r}.")
        if self.max_repeats is not None and self.max_repeats < 2:
            raise ValueError("max_repeats must be at least 2, or None to allow any number of repeats.")

    def bind_tools(
        self,
        tools: Sequence[Any],
        *,
        tool_choice: str | bool | Mapping[str, Any] | None = None,
        parallel_tool_calls: bool | None = None,
        strict: bool | None = None,
        **options: Any,
    ) -> Runnable[Any, AIMessage]:
        """A model that shows these tools' schemas with every request. It runs nothing.

        `tool_choice` is "auto", "none", "required" (also "any" or `True`), or the name of the tool to call.
        """
        bound: dict[str, Any] = {"tools": (schemas := to_schemas(tools, strict))}
        if (choice := _read_choice(tool_choice, schemas)) is not None:
            bound["tool_choice"] = choice
        if parallel_tool_calls is not None:
            bound["parallel_tool_calls"] = parallel_tool_calls
        return RunnableBinding(self, {**bound, **options})

    def with_structured_output(self, schema: Any, *, include_raw: bool = False, **options: Any) -> Runnable[Any, Any]:
        """A model whose replies are validated instances of `schema`."""
        from toolbind.models.structured import structured_model

        return structured_model(self, schema, include_raw=include_raw, **options)

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **options: Any) -> AIMessage:
        reply: Any = None
        async for reply in self._reply(driver, input, config, options, as_chunks=False):  # noqa: B007
            pass
        return reply  # type: ignore[no-any-return]

    def __stream__(self, driver: Driver, input: Any, config: Config, **options: Any) -> AsyncGenerator[Any, None]:
        return self._reply(driver, input, config, options, as_chunks=True)

    async def _reply(
        self, driver: Driver, input: Any, config: Config, options: dict[str, Any], *, as_chunks: bool
    ) -> AsyncGenerator[AIMessage, None]:
        messages = to_history(input)
        stuck = why_stuck(messages, self.max_repeats) if self.max_repeats else None
        if stuck and options.get("tools"):
            options["tool_choice"] = "none"
        show = self._graph_stream(config)
        disabled = self.disable_streaming is True or (self.disable_streaming and options.get("tools"))
        stream = bool(options.pop("stream", self.streaming) or as_chunks or show) and not disabled
        reply_id, streamed = new_id(), SentSoFar()
        async with aclosing(self._respond(driver, messages, options, stream)) as parts:
            async for part in parts:
                if isinstance(part, str):
                    streamed.texts.append(part)
                    part = live_chunk(part, reply_id)
                elif isinstance(part, AIMessageChunk):
                    part.id = reply_id
                    streamed.add(part)
                else:
                    reply = part
                    continue
                if show:
                    show(part)
                if as_chunks:
                    yield part
        if stuck:
            reply = without_calls(reply, messages, stuck)
        if streamed or reply.id is None:
            reply.id = reply_id
        last = streamed.last_chunk(reply) if as_chunks or (show and streamed) else reply
        if show:
            show(last)
        yield last if as_chunks else reply

    def _graph_stream(self, config: Config) -> Callable[[BaseMessage], None] | None:
        """Where tokens go if a graph around this call is streaming messages."""
        scope = current_scope.get()
        if scope is None or not scope.task.streams_tokens:
            return None
        config = merge_configs({"tags": self.tags or [], "metadata": self.metadata or {}}, ensure_config(config))
        return None if "nostream" in config["tags"] else scope.task.message_stream(config)

    def _respond(self, driver: Driver, messages: list[BaseMessage], options: dict[str, Any], stream: bool) -> Parts:
        return self._converse(driver, messages, options, stream)

    async def _converse(
        self, driver: Driver, messages: list[BaseMessage], options: dict[str, Any], stream: bool
    ) -> Parts:
        turn = self._turn(messages, options)
        mode = await self._mode(driver, turn)
        ask, usage = next(dialogue := mode(turn)), None
        while True:
            try:
                async with aclosing(self._ask(driver, ask.messages, ask.options, stream and bool(ask.gate))) as parts:
                    async for part in parts:
                        if not isinstance(part, str | AIMessageChunk):
                            raw = part
                        elif ask.gate and (shown := ask.gate.feed(part) if isinstance(part, str) else part):
                            yield shown
            except ToolsUnsupportedError as error:
                if self.tool_mode != "auto" or mode is not native.dialogue:
                    raise
                self._fall_back(error)
                mode = await self._mode(driver, turn)
                ask = next(dialogue := mode(turn))
                continue
            usage = add_usage(usage, raw.usage_metadata)
            try:
                ask = dialogue.send(raw)
            except StopIteration as finished:
                # In place, so that whoever holds the last exchange's message sees what the program got
                raw.__dict__ = {**finished.value.__dict__, "usage_metadata": usage}
                break
        yield raw

    def _turn(self, messages: list[BaseMessage], options: dict[str, Any]) -> Turn:
        options = {key: value for key, value in options.items() if value is not None}
        tools = options.pop("tools", _NO_TOOLS)
        if not isinstance(tools, ToolSchemas):
            tools = to_schemas(tools)
        choice, parallel = (
            _read_choice(options.pop("tool_choice", None), tools),
            options.pop("parallel_tool_calls", None),
        )
        return Turn(messages, tools, choice, parallel, options, self.recover_tool_calls, self.react_template)

    async def _mode(self, driver: Driver, turn: Turn) -> ToolMode:
        mode = "prompted" if self.tool_mode == "auto" and self._lacks_native_tools else self.tool_mode
        if mode in ("auto", "native"):
            return native.dialogue if self._reads_replies else native.verbatim
        turn.server = await self._server(driver)
        return importlib.import_module(_MODE_MODULES[mode]).dialogue  # type: ignore[no-any-return]

    def _fall_back(self, error: ToolsUnsupportedError) -> None:
        import logging

        if not self._lacks_native_tools:
            self._lacks_native_tools = True
            logging.getLogger("toolbind").warning("%s Using tool_mode='prompted' from here on.", error)

    async def _server(self, driver: Driver) -> Server:
        """What the other end can do. Asked only in the prompted and react modes."""
        return Server(model=self._model_name)

    @property
    def _model_name(self) -> str:
        return str(getattr(self, "model", None) or getattr(self, "model_name", None) or type(self).__name__)

    def _ask(self, driver: Driver, messages: list[BaseMessage], options: dict[str, Any], stream: bool) -> Parts:
        return ask_subclass(self, driver, messages, options, stream)


def _read_choice(choice: Any, tools: ToolSchemas) -> str | None:
    if isinstance(choice, Mapping):
        choice = choice.get("function", choice).get("name") or choice.get("type")
    if choice is None or choice is False:
        return None
    if choice is True or choice == "any":
        return "required"
    if choice not in ("auto", "none", "required") and choice not in tools.by_name:
        known = ["auto", "none", "required", *tools.by_name]
        raise ToolDefinitionError(f"tool_choice {choice!r} is not one of the bound tools.{did_you_mean(choice, known)}")
    return str(choice)
