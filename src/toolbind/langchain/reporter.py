"""Tells toolbind's observers what LangChain's objects do inside a run.

That puts a kept model's tokens into the `messages` stream, its requests into `capture()` and OpenTelemetry, and every
kept runnable into `astream_events`.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import LLMResult

from toolbind.langchain.messages import inward
from toolbind.messages.convert import to_role_dict
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.invocations import Invocation, Kind
from toolbind.runtime.observe import Exchange, Observer, finish_exchange, observed
from toolbind.runtime.scope import current_scope
from toolbind.util.values import to_json

T = TypeVar("T")

WRAPS_TOOLBIND = "toolbind_wrapper"  # In the metadata of a model whose inner one tells the observers itself

# Of a model's parameters. The others differ by provider, and one of them might hold a key
_REQUEST_FIELDS = ("temperature", "max_tokens", "max_completion_tokens", "top_p", "stop", "tools", "tool_choice")


@dataclass(kw_only=True, eq=False, repr=False)
class ForeignRun(Invocation):
    """A run of one of LangChain's runnables."""

    exchange: Exchange | None = None
    send_to_graph: Callable[[BaseMessage], None] | None = None
    has_streamed: bool = False


class Reporter(BaseCallbackHandler):
    run_inline = True  # So that it runs in the task's own context, and in order

    def __init__(self, bridge: Observer) -> None:
        self.invocations: dict[UUID | None, Invocation] = {}  # The open ones, ours too, by their run's id
        self._bridge = bridge

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        kind = run.get("run_type")
        self._start(kind if kind in ("prompt", "parser") else "chain", serialized, inputs, run)

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        self._start("tool", serialized, run.get("inputs") or input_str, run)

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        self._start("retriever", serialized, {"query": query}, run)

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        self._start("llm", serialized, {"prompts": prompts}, run)

    def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> None:
        if WRAPS_TOOLBIND in (run.get("metadata") or ()):
            return
        model = self._start("chat_model", serialized, messages[0], run)
        if model is None:
            return
        model.send_to_graph = _graph_stream(model.config)
        if observed():
            model.exchange = _exchange_for(model, run.get("invocation_params") or {}).start()

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        model = self.invocations.get(run_id)
        if not isinstance(model, ForeignRun):
            return
        message = getattr(chunk, "message", None) or AIMessageChunk(content=token)
        model.has_streamed = True
        self.report_chunk(run_id, message)
        if model.send_to_graph:
            model.send_to_graph(inward(message))  # type: ignore[arg-type]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        model = self.invocations.get(run_id)
        if not isinstance(model, ForeignRun):
            return
        reply: Any = getattr(response.generations[0][0], "message", None)
        if reply is not None:
            finish_exchange(model.exchange, inward(reply))
            if model.send_to_graph and not model.has_streamed:
                model.send_to_graph(inward(reply))
        self._end(run_id, reply or response)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        model = self.invocations.get(run_id)
        if isinstance(model, ForeignRun):
            finish_exchange(model.exchange, None, error)
        self._end(run_id, None, error)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, None, error)

    on_tool_end = on_retriever_end = on_chain_end  # type: ignore[assignment]
    on_tool_error = on_retriever_error = on_chain_error

    def on_custom_event(self, name: str, data: Any, *, run_id: UUID, **_: Any) -> None:
        sender = self.invocations.get(run_id)
        if sender is None:
            return
        for observer in sender.observers:
            if observer is not self._bridge:  # The handlers have it already
                observer.dispatched(sender, name, data, False)

    def report_chunk(self, run_id: UUID, chunk: object) -> None:
        run = self.invocations.get(run_id)
        if isinstance(run, ForeignRun):
            for observer in run.observers:
                observer.streamed(run, chunk)

    def _start(self, kind: Kind, serialized: Any, input: object, run: dict[str, Any]) -> ForeignRun | None:
        """`None` for a run that stands for an invocation of ours."""
        if run["run_id"] in self.invocations:
            return None
        serialized = serialized or {}
        foreign = ForeignRun(
            name=run.get("name") or serialized.get("name") or serialized.get("id", ["Unnamed"])[-1],
            kind=kind,
            input=input,
            config={"run_id": run["run_id"], "tags": run.get("tags") or [], "metadata": run.get("metadata") or {}},
            own_tags=[],
            is_async=False,
        )
        foreign.parent = self.invocations.get(run.get("parent_run_id")) or foreign.parent
        self.invocations[foreign.id] = foreign
        return foreign.start()

    def _end(self, run_id: UUID, output: object, error: BaseException | None = None) -> None:
        run = self.invocations.get(run_id)
        if isinstance(run, ForeignRun):
            del self.invocations[run_id]
            run.output = output
            run.finish(error)


class Tap(BaseCallbackHandler):
    """A handler with these two methods makes LangChain's models stream even under `invoke`."""

    run_inline = True

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> None:
        """Without it, LangChain would write the messages out as one text for `on_llm_start`."""

    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        for chunk in output:
            self._reporter.report_chunk(run_id, chunk)
            yield chunk

    async def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        async for chunk in output:
            self._reporter.report_chunk(run_id, chunk)
            yield chunk


def _graph_stream(config: RunnableConfig) -> Callable[[BaseMessage], None] | None:
    scope = current_scope.get()
    if scope is None or not scope.task.streams_tokens or "nostream" in config["tags"]:
        return None
    tags = [tag for tag in config["tags"] if not tag.startswith("seq:step:")]
    return scope.task.message_stream({"tags": tags, "metadata": config["metadata"]})


def _as_json_format(given: Any) -> object:
    if not hasattr(given, "model_json_schema"):
        return given
    return {"type": "json_schema", "json_schema": {"name": given.__name__, "schema": given.model_json_schema()}}


def _exchange_for(model: ForeignRun, parameters: dict[str, Any]) -> Exchange:
    """The request as the model was given it. What its own client makes of that cannot be seen from here."""
    metadata = model.config["metadata"]
    name = metadata.get("ls_model_name") or model.name
    messages = [to_role_dict(message) for message in inward(model.input) if isinstance(message, BaseMessage)]
    settings = {key: parameters[key] for key in _REQUEST_FIELDS if parameters.get(key) is not None}
    if parameters.get("response_format"):
        settings["response_format"] = _as_json_format(parameters["response_format"])
    body = to_json({"model": name, "messages": messages, **settings}).encode("utf-8", "backslashreplace")
    return Exchange(provider=metadata.get("ls_provider") or model.name, model=name, body=body, parent=model)
