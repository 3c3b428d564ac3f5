"""One turn of a model: the path from `invoke` or `stream` to its requests, and back.

    run_turn                 makes a valid history, stops a model that repeats itself, and streams chunks
      _ask_with_hooks        lets a replaced `_generate` step in
        ask_in_tool_mode     runs the tool mode, which decides what to ask and reads the replies
          Backend.request    makes one request

Each of the last three yields `Parts`. Every token passes through every generator here, so their loops call no helpers.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ToolsUnsupportedError
from toolbind.messages.chunks import AIMessageChunk, SentSoFar, add_usage, live_chunk, restart_chunk
from toolbind.messages.convert import ModelInput, convert_to_messages
from toolbind.messages.pairing import to_history
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.models.backend import Backend, ChatModel, Options, Parts, RateLimiter, StartAgain
from toolbind.models.custom import ask_replaced_generate
from toolbind.models.empty_replies import EmptyReplies
from toolbind.models.loops import why_stuck, without_calls
from toolbind.models.pauses import Pauses
from toolbind.models.profiles import has_reliable_calls
from toolbind.models.tool_choice import read_tool_choice
from toolbind.replies.reading import read_reply
from toolbind.runtime.config import Config, merge_configs
from toolbind.runtime.invocations import ModelRun
from toolbind.runtime.observe import is_watched
from toolbind.runtime.scope import ensure_config, find_scope
from toolbind.tool_modes import native
from toolbind.tool_modes.turn import ToolMode, Turn
from toolbind.tools.convert import ToolSchemas, to_schemas
from toolbind.util.values import new_id

_NO_TOOLS = ToolSchemas()


def run_turn(
    model: ChatModel, driver: Driver, input: ModelInput, config: Config, options: Options, *, as_chunks: bool
) -> AsyncGenerator[AIMessage, None]:
    """Yields the reply once, or else `as_chunks` whose sum is the reply."""
    if model.callbacks or model.__is_adopted__ or is_watched(config):
        return _watched_turn(model, driver, input, config, options, as_chunks)
    return _turn(model, driver, input, config, options, as_chunks, None)


async def _watched_turn(
    model: ChatModel, driver: Driver, input: ModelInput, config: Config, options: Options, as_chunks: bool
) -> AsyncGenerator[AIMessage, None]:
    messages = convert_to_messages(input)
    run = ModelRun(
        name=model.get_name(),
        input=messages,
        config=merge_configs({"metadata": model.metadata}, ensure_config(config)),
        own_callbacks=model.callbacks,
        involves_langchain=model.__is_adopted__,
        is_async=driver.is_async,
        subject=model,
        options=dict(options),
    )
    run.own_tags += model.tags or ()
    await run.begin()
    try:
        async with aclosing(
            run.as_parent_of(_turn(model, driver, messages, config, options, as_chunks, run))
        ) as replies:
            async for reply in replies:
                yield reply
    except BaseException as error:
        await run.end(error)
        raise
    await run.end()


async def _turn(
    model: ChatModel,
    driver: Driver,
    input: ModelInput,
    config: Config,
    options: Options,
    as_chunks: bool,
    run: ModelRun | None,
) -> AsyncGenerator[AIMessage, None]:
    messages = to_history(input)
    stuck = why_stuck(messages, model.max_repeats)
    if stuck and options.get("tools"):
        options["tool_choice"] = "none"
    send_to_graph = _graph_stream(model, config)
    wants_stream = options.pop("stream", model.streaming) or as_chunks or send_to_graph or (run and run.wants_chunks)
    stream = bool(wants_stream) and not stuck and not _is_streaming_disabled(model, options)

    reply_id = new_id()
    streamed = SentSoFar()
    async with aclosing(_ask_with_hooks(model, driver, messages, options, stream, config)) as parts:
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
            if send_to_graph:
                send_to_graph(part)
            if run:
                await run.chunk(part)
            if as_chunks:
                yield part

    if stuck:
        reply = without_calls(_with_text_calls(reply, model, messages, options), messages, stuck)
    if streamed or reply.id is None:
        reply.id = reply_id
    last = reply
    if as_chunks or (send_to_graph and streamed):
        last = streamed.last_chunk(reply)
    if send_to_graph:
        send_to_graph(last)
    if run:
        run.output = reply
        if stream:
            await run.chunk(last if isinstance(last, AIMessageChunk) else streamed.last_chunk(reply))
    yield last if as_chunks else reply


def _with_text_calls(reply: AIMessage, model: ChatModel, messages: list[BaseMessage], options: Options) -> AIMessage:
    """A stuck model that may not call writes its call as text, which is no answer. So that reply is not streamed."""
    turn = _new_turn(model, messages, {"tools": options.get("tools")})
    _note_model_name(model, turn, reply.response_metadata.get("model_name"))
    return read_reply(reply, turn)


def _graph_stream(model: ChatModel, config: Config) -> Callable[[BaseMessage], None] | None:
    """Where tokens go if a graph around this call is streaming messages."""
    scope = find_scope(config)
    if scope is None or not scope.task.streams_tokens:
        return None
    config = merge_configs({"tags": model.tags or [], "metadata": model.metadata or {}}, ensure_config(config))
    if "nostream" in config["tags"]:
        return None
    return scope.task.message_stream(config)


def _is_streaming_disabled(model: ChatModel, options: Options) -> bool:
    if model.disable_streaming is True:
        return True
    return bool(model.disable_streaming) and bool(options.get("tools"))


def _ask_with_hooks(
    model: ChatModel, driver: Driver, messages: list[BaseMessage], options: Options, stream: bool, config: Config
) -> Parts:
    """A replaced `_generate` usually calls the original, which goes on at `ask_in_tool_mode`."""
    backend = model.__backend__()
    hook = backend.replaced_generate(driver)
    if hook is not None:
        parts = ask_replaced_generate(model, hook, driver, messages, options)
        return _counted(parts, driver, backend, messages, options, config)
    return ask_in_tool_mode(model, backend, driver, messages, options, stream, config)


async def ask_in_tool_mode(
    model: ChatModel,
    backend: Backend,
    driver: Driver,
    messages: list[BaseMessage],
    options: Options,
    stream: bool,
    config: Config = None,
) -> Parts:
    """Make each request that the tool mode asks for.

    It goes on after a pause. It starts again after an empty reply, and in another mode if the server needs that.
    """
    turn = _new_turn(model, messages, options)
    mode = await _choose_mode(model, backend, driver, turn)
    dialogue = mode(turn)
    ask = next(dialogue)
    usage = None
    empty_replies = EmptyReplies(model, backend, turn)
    pauses = Pauses(model.max_continuations)
    was_shown = False
    while True:
        gate = ask.gate
        if model.rate_limiter is not None:
            await _wait_for_limiter(driver, model.rate_limiter)
        try:
            history = pauses.with_reply_so_far(empty_replies.with_reminder(ask.messages))
            request = backend.request(driver, history, ask.options, stream and gate is not None)
            async with aclosing(_counted(request, driver, backend, history, ask.options, config)) as parts:
                async for part in parts:
                    if isinstance(part, str):
                        text = gate.feed(part) if gate else ""
                        if text:
                            was_shown = True
                            yield text
                    elif not isinstance(part, AIMessageChunk):
                        raw = part
                    elif gate:
                        if pauses.so_far:
                            pauses.renumber_calls(part)
                        yield part
        except ToolsUnsupportedError as error:
            if not isinstance(error, StartAgain):
                if model.tool_mode != "auto" or mode is not native.dialogue:
                    raise
                _give_up_native_tools(model, error)
            mode = await _choose_mode(model, backend, driver, turn)
            dialogue = mode(turn)
            ask = next(dialogue)
            continue
        usage = add_usage(usage, raw.usage_metadata)
        if pauses.should_go_on(raw):
            continue
        if mode is native.dialogue:  # Behind an alias, such as an Azure deployment, only the reply names the model
            _note_model_name(model, turn, raw.response_metadata.get("model_name"))
        try:
            ask = dialogue.send(raw)
        except StopIteration as finished:
            reply: AIMessage = finished.value
            if not empty_replies.should_ask_again(reply, was_shown):
                break
            if stream:
                yield restart_chunk(empty_replies.count)
            dialogue = mode(turn)
            ask = next(dialogue)
    reply.usage_metadata = usage
    reply = empty_replies.conclude(reply)
    if reply is not raw:  # In place, so that whoever holds the last exchange's message sees what the program got
        raw.__dict__ = vars(reply).copy()
    yield raw


def _counted(
    parts: Parts, driver: Driver, backend: Backend, messages: list[BaseMessage], options: Options, config: Config
) -> Parts:
    scope = find_scope(config)
    if scope is None or scope.task.meter is None:
        return parts
    from toolbind.models.metering import metered

    return metered(parts, scope.task.meter, driver, backend, messages, options)


async def _wait_for_limiter(driver: Driver, limiter: RateLimiter) -> None:
    await driver.call(driver.choose(limiter.acquire, getattr(limiter, "aacquire", None)), blocking=True)


def _new_turn(model: ChatModel, messages: list[BaseMessage], options: Options) -> Turn:
    options = {key: value for key, value in options.items() if value is not None}
    tools = options.pop("tools", _NO_TOOLS)
    if not isinstance(tools, ToolSchemas):
        tools = to_schemas(tools)
    choice = read_tool_choice(options.pop("tool_choice"), tools) if "tool_choice" in options else None
    parallel = options.pop("parallel_tool_calls", None)
    return Turn(messages, tools, choice, parallel, options, bool(model.recover_tool_calls), model.react_template)


async def _choose_mode(model: ChatModel, backend: Backend, driver: Driver, turn: Turn) -> ToolMode:
    await backend.check_tool_support(driver, turn)
    name = model.tool_mode
    if name == "auto" and (model.__lacks_native_tools__ or model.__profile__.get("tool_calling") is False):
        name = "prompted"
    turn.text_may_call = True
    if name in ("auto", "native") and not model.__template_drops_calls__:
        _note_model_name(model, turn, turn.options.get("model") or backend.model_name)
        return native.dialogue if backend.reads_replies else native.verbatim
    turn.server = await backend.describe_server(driver)
    from toolbind.models.text_modes import text_mode

    return text_mode(name, turn)


def _note_model_name(model: ChatModel, turn: Turn, name: object) -> None:
    """Where calls come natively without fail, markup in the text can only be a quote, an example or data."""
    if turn.tools and model.recover_tool_calls == "auto" and isinstance(name, str) and has_reliable_calls(name):
        turn.text_may_call = False


def _give_up_native_tools(model: ChatModel, error: ToolsUnsupportedError) -> None:
    import logging

    if not model.__lacks_native_tools__:
        model.__lacks_native_tools__ = True
        logging.getLogger("toolbind").warning("%s Using tool_mode='prompted' from here on.", error)
