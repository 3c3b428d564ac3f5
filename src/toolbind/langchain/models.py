"""A LangChain chat model as one of ours: its client makes the requests, and toolbind reads the replies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelError, ToolsUnsupportedError
from toolbind.langchain.callbacks import config_for_twin
from toolbind.langchain.messages import inward, outward
from toolbind.messages.cache import Key
from toolbind.messages.calls import parse_calls
from toolbind.messages.chunks import call_chunk, live_chunk
from toolbind.messages.convert import to_role_dict, unchunked
from toolbind.messages.endings import ending_in
from toolbind.messages.types import AIMessage, BaseMessage, all_calls
from toolbind.models.backend import Backend, Options, Parts
from toolbind.models.base import BaseChatModel
from toolbind.models.custom import items_of, start_exchange
from toolbind.models.protocols.history import arguments_of
from toolbind.replies.checking import NAMELESS
from toolbind.runtime.observe import finish_exchange
from toolbind.tool_modes.turn import Server
from toolbind.util.values import clone


class LangChainModel(BaseChatModel):
    """`model` is a chat model of LangChain's, or what its `bind`, `with_config` or `with_fallbacks` has made of one."""

    model: Any

    __is_adopted__ = True
    __reports_itself__ = True

    def __backend__(self) -> Backend:
        return _LangChainBackend(self.model)

    def get_name(self) -> str:
        return self.name or str(self.model.get_name())


class _LangChainBackend(Backend):
    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def model_name(self) -> str:
        for attribute in ("model_name", "model_id", "model"):
            name = _attribute_of(self.model, attribute)
            if isinstance(name, str):
                return name
        return type(self.model).__name__

    async def describe_server(self, driver: Driver) -> Server:
        return Server(model=self.model_name)

    def describe_model(self) -> dict[str, object]:
        theirs = _attribute_of(self.model, "profile") or {}
        limits = {key: theirs[key] for key in ("max_input_tokens", "max_output_tokens") if theirs.get(key)}
        return {**super().describe_model(), **limits}

    async def request(self, driver: Driver, messages: list[BaseMessage], options: Options, stream: bool) -> Parts:
        model, arguments = self._bound(options)
        history = outward([_without_invalid_calls(message) for message in messages])
        exchange = start_exchange(type(self.model).__name__, self.model_name, messages, options)
        try:
            if stream:
                chunks = []
                open_stream = driver.choose(model.stream, model.astream)
                async for chunk in items_of(driver, open_stream(history, config_for_twin(), **arguments)):
                    chunks.append(chunk)
                    if chunk.text:
                        yield str(chunk.text)
                    fragments = [_fragment(call) for call in getattr(chunk, "tool_call_chunks", ())]
                    if fragments:
                        yield live_chunk("", None, fragments)
                reply = _streamed_reply(chunks)
            else:
                whole = await driver.invoke(model, history, config_for_twin(), **arguments)
                reply = _own_reply(whole, whole.response_metadata)
        except BaseException as error:
            finish_exchange(exchange, None, error)
            raise
        if exchange:
            exchange.response = to_role_dict(reply)
        finish_exchange(exchange, reply)
        yield reply

    def _bound(self, options: Options) -> tuple[Any, Options]:
        """The model with the request's tools, and the other options."""
        arguments = dict(options)
        tools = arguments.pop("tools", None)
        choices: Options = {
            key: arguments.pop(key) for key in ("tool_choice", "parallel_tool_calls") if key in arguments
        }
        arguments.pop("response_strict", None)
        schema = arguments.pop("response_schema", None)
        if schema is not None:
            described = {"name": schema.get("title", "output"), "schema": schema}
            arguments["response_format"] = {"type": "json_schema", "json_schema": described}
        has_its_tools = "tools" in (_attribute_of(self.model, "kwargs") or ())  # The program has bound them its own way
        if not tools or (has_its_tools and not choices):
            return self.model, arguments
        if choices.get("tool_choice") == "required":
            choices["tool_choice"] = "any"
        key: Key[Any] = Key(f"LangChain {id(self.model)} {choices}")
        return tools.cache.get(key) or tools.cache.set(key, self._with_tools(tools, choices)), arguments

    def _with_tools(self, tools: list[object], choices: Options) -> Any:
        try:
            return self.model.bind_tools(clone(list(tools)), **choices)
        except NotImplementedError:
            raise ToolsUnsupportedError(f"{self.model_name} has no bind_tools.") from None


def _attribute_of(model: object, name: str) -> Any:
    """A model that is chosen for each call builds its default one to answer, which can fail in any way."""
    try:
        return getattr(model, name, None)
    except Exception:
        return None


def _without_invalid_calls(message: BaseMessage) -> BaseMessage:
    """Most of LangChain's models leave an invalid call out of the request, and its result is then refused."""
    if not isinstance(message, AIMessage) or not message.invalid_tool_calls:
        return message
    calls = [
        {"name": call["name"] or NAMELESS, "args": arguments_of(call), "id": call["id"], "type": "tool_call"}
        for call in all_calls(message)
    ]
    return message.model_copy(update={"tool_calls": calls, "invalid_tool_calls": []})


def _fragment(call: Mapping[str, Any]) -> Any:
    return call_chunk(call.get("index"), call.get("args"), call.get("name"), call.get("id"))


def _streamed_reply(chunks: list[Any]) -> AIMessage:
    """LangChain completes cut-off arguments by guesswork, so the calls are read again from their text."""
    if not chunks:
        raise ModelError("The model's stream had no chunks.")
    whole = chunks[0] + chunks[1:] if len(chunks) > 1 else chunks[0]
    # Their sum would join "stop" and "stop" into one word
    latest = {key: value for chunk in chunks for key, value in chunk.response_metadata.items() if value}
    reply = _own_reply(whole, latest)
    fragments = getattr(whole, "tool_call_chunks", ())
    if fragments:
        raw_calls = [(call["name"], call["args"], call["id"]) for call in fragments]
        reply.tool_calls, reply.invalid_tool_calls = parse_calls(raw_calls)
    return reply


def _own_reply(theirs: object, metadata: Mapping[str, object]) -> AIMessage:
    converted: Any = inward(theirs)
    reply = unchunked(converted.model_copy(update=clone(vars(converted))))
    if not isinstance(reply, AIMessage):
        raise ModelError(f"A chat model must return an AIMessage, not {theirs!r:.100}.")
    for position, call in enumerate(reply.invalid_tool_calls, len(reply.tool_calls)):
        call.setdefault("index", position)
    ending, word = ending_in(metadata)
    if ending != "stop":  # A good ending keeps the provider's word, which programs may read
        reply.response_metadata.update(finish_reason=ending, provider_finish_reason=word)
    return reply
