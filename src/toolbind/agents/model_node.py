"""The `model` node of `create_agent`: one request, through the middleware, with the answer's schema enforced."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

from toolbind.agents.middleware.base import AgentState, ModelRequest, ModelResponse
from toolbind.agents.wrapping import Handler, Wrapper, wrapped
from toolbind.concurrency.drivers import Driver
from toolbind.engine.task import current_task
from toolbind.errors import EmptyReplyError, StructuredOutputError
from toolbind.messages.cache import Latest
from toolbind.messages.types import AIMessage, SystemMessage
from toolbind.models.empty_replies import ExpectingAnAnswer
from toolbind.models.ways import Way, Ways
from toolbind.runtime.adapter import adapter, is_langchains
from toolbind.runtime.config import Config
from toolbind.runtime.context import Runtime
from toolbind.runtime.runnable import Invocable, Runnable
from toolbind.tools.base import BaseTool
from toolbind.tools.convert import ToolOrSchema

if TYPE_CHECKING:
    from toolbind.agents.answer import StructuredAnswer
    from toolbind.models.base import BaseChatModel

# A name such as "ollama:qwen3", a chat model, or one that `bind` or `with_fallbacks` has wrapped
ModelLike: TypeAlias = str | Invocable

_name_and_description = attrgetter("name", "description")


def to_model(model: ModelLike) -> BaseChatModel:
    if isinstance(model, str):
        from toolbind.models.providers.presets import init_chat_model

        return init_chat_model(model)
    if is_langchains(model):
        model = adapter("adoption").from_langchain(model)
    if not hasattr(model, "invoke"):
        raise TypeError(f'The model must be a chat model or a name such as "ollama:llama3.2", not {model!r:.80}.')
    return cast("BaseChatModel", model)  # A wrapper has the methods that an agent needs


class _Binding(NamedTuple):
    model: Invocable
    answer: StructuredAnswer | None


class ModelNode(Runnable[AgentState, dict[str, object]]):
    def __init__(
        self,
        model: ModelLike,
        tools: Sequence[ToolOrSchema],
        system_message: SystemMessage | None,
        response_format: object,
        wrappers: list[Wrapper],
        name: str | None,
    ) -> None:
        self.model = to_model(model)
        self.tools = list(tools)
        self.system_message = system_message
        self.response_format = response_format
        self.agent_name = name
        self._wrappers = [_giving_a_response(wrapper) for wrapper in wrappers]
        self._ask_through_hooks = wrapped(self._ask, self._wrappers)
        self._latest_binding: Latest[Ways[_Binding]] = Latest()
        # A faulty tool or schema fails now, not at the first call
        self._bindings_for(self._new_request({"messages": []}, Runtime()))

    async def __invoke__(self, driver: Driver, input: AgentState, config: Config, **_: object) -> dict[str, object]:
        task = current_task()
        request = self._new_request(input, task.runtime)
        if task.meter:
            from toolbind.agents.usage.budget import ask_last_time, reason_to_stop

            reason = await reason_to_stop(driver)
            if reason:
                update = _as_update(await ask_last_time(self._ask, self._wrappers, driver, request, reason))
                if request.response_format is not None:  # An earlier run's answer must not pass for this one's
                    update.setdefault("structured_response", None)
                return update
        update = _as_update(await self._ask_through_hooks(driver, request))
        return update | task.side_update if self._wrappers else update

    def _new_request(self, state: Any, runtime: Runtime) -> ModelRequest:
        return ModelRequest(
            model=self.model,
            messages=state["messages"],
            system_message=self.system_message,
            tools=self.tools.copy(),
            response_format=self.response_format,
            state=state,
            runtime=runtime,
        )

    async def _ask(self, driver: Driver, request: ModelRequest) -> ModelResponse:
        bindings = self._bindings_for(request)
        system = [request.system_message] if request.system_message else []
        messages = [*system, *request.messages]
        with ExpectingAnAnswer():
            try:
                (_, answer), reply = await bindings.ask(lambda binding: driver.invoke(binding.model, messages))
            except EmptyReplyError as error:
                if request.response_format is None:
                    raise
                raise StructuredOutputError(str(error)) from error
        if self.agent_name:
            reply.name = self.agent_name
        if answer:
            return answer.read(reply)
        return ModelResponse([reply])

    def _bindings_for(self, request: ModelRequest) -> Ways[_Binding]:
        """The bound model is reused until middleware changes something, since the encoded schemas are cached on it."""
        # A tool or a schema may have been changed in place
        try:
            shown: list[object] = list(map(_name_and_description, request.tools))  # In C, since tools may be many
        except AttributeError:
            shown = [_name_and_description(each) if isinstance(each, BaseTool) else each for each in request.tools]
        objects = [request.model, *request.tools]
        values = [request.tool_choice, request.response_format, request.model_settings, shown]
        latest = self._latest_binding
        return latest.get(objects, values) or latest.set(objects, values, _bindings(request))


def _as_update(response: ModelResponse) -> dict[str, object]:
    if response.structured_response is None:
        return {"messages": response.result}
    return {"messages": response.result, "structured_response": response.structured_response}


def _bindings(request: ModelRequest) -> Ways[_Binding]:
    model = to_model(request.model)
    ways: Sequence[Way] = ["native"]
    if request.response_format is not None:
        from toolbind.agents.answer import ways_for

        ways = ways_for(request.response_format, model)
    # Not the request itself, which would keep a run's state alive
    return Ways(ways, partial(_bind, request.override(messages=[], state={"messages": []}, runtime=Runtime()), model))


def _bind(request: ModelRequest, model: BaseChatModel, way: Way) -> _Binding:
    tools = request.tools
    options = dict(request.model_settings)
    if request.tool_choice:
        options["tool_choice"] = request.tool_choice
    answer = None
    if request.response_format is not None:
        from toolbind.agents.answer import StructuredAnswer

        answer = StructuredAnswer(request.response_format, model, way)
        tools = [*tools, *answer.tools]
        options = {**answer.options, **options}
    if tools:
        return _Binding(model.bind_tools(tools, **options), answer)
    if options:
        return _Binding(model.bind(**options), answer)
    return _Binding(model, answer)


def _giving_a_response(wrapper: Wrapper) -> Wrapper:
    """A hook may return just the reply. The hook around it still gets a `ModelResponse`."""

    async def respond(inner: Handler, driver: Driver, request: ModelRequest) -> ModelResponse:
        response = await wrapper(inner, driver, request)
        if isinstance(response, AIMessage):
            return ModelResponse([response])
        if not isinstance(response, ModelResponse):
            raise TypeError(f"wrap_model_call must return a ModelResponse or an AIMessage, not {response!r:.80}.")
        return response

    return respond
