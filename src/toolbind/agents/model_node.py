"""The `model` node of `create_agent`: one request, through the middleware, with the answer's schema enforced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolbind.agents.middleware.base import ModelRequest, ModelResponse
from toolbind.agents.wrapping import Wrapper, wrapped
from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelError
from toolbind.messages.cache import Latest
from toolbind.messages.types import AIMessage, SystemMessage
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable
from toolbind.runtime.scope import get_runtime
from toolbind.tools.base import BaseTool


def to_model(model: Any) -> Any:
    if isinstance(model, str):
        from toolbind.models.providers.presets import init_chat_model

        return init_chat_model(model)
    if not hasattr(model, "invoke"):
        raise TypeError(f'The model must be a chat model or a name such as "ollama:llama3.2", not {model!r:.80}.')
    return model


class ModelNode(Runnable[Any, Any]):
    def __init__(
        self,
        model: Any,
        tools: Sequence[Any],
        system_message: SystemMessage | None,
        response_format: Any,
        wrappers: list[Wrapper],
        name: str | None,
    ) -> None:
        self.model, self.tools, self.system_message = to_model(model), list(tools), system_message
        self.response_format, self.agent_name = response_format, name
        self._call = wrapped(self._request, [_as_responder(wrapper) for wrapper in wrappers])
        self._binding: Latest[tuple[Any, Any]] = Latest()
        self._bind(
            self._new_request({"messages": []}, None)
        )  # A faulty tool or schema fails now, not at the first call

    def _new_request(self, state: Any, runtime: Any) -> ModelRequest:
        return ModelRequest(
            model=self.model,
            messages=state["messages"],
            system_message=self.system_message,
            tools=self.tools.copy(),
            response_format=self.response_format,
            state=state,
            runtime=runtime,
        )

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> Any:
        response: ModelResponse = await self._call(driver, self._new_request(input, get_runtime()))
        if response.structured_response is None:
            return {"messages": response.result}
        return {"messages": response.result, "structured_response": response.structured_response}

    async def _request(self, driver: Driver, request: ModelRequest) -> ModelResponse:
        bound, answer = self._bind(request)
        system = [request.system_message] if request.system_message else []
        try:
            reply = await driver.invoke(bound, [*system, *request.messages])
        except ModelError as error:
            if not (answer and answer.was_too_forceful(error)):
                raise
            reply = await driver.invoke(bound, [*system, *request.messages], tool_choice="auto")
        if self.agent_name:
            reply.name = self.agent_name
        return answer.read(reply) if answer else ModelResponse([reply])

    def _bind(self, request: ModelRequest) -> tuple[Any, Any]:
        """The bound model, reused until middleware changes something, since encoded schemas are cached on it."""
        # A tool or a schema may have been changed in place
        shown = [[each.name, each.description] if isinstance(each, BaseTool) else each for each in request.tools]
        objects = [request.model, *request.tools]
        values = [request.tool_choice, request.response_format, request.model_settings, shown]
        if binding := self._binding.get(objects, values):
            return binding
        model, tools, answer = to_model(request.model), request.tools, None
        options = {**request.model_settings, **({"tool_choice": request.tool_choice} if request.tool_choice else {})}
        if request.response_format is not None:
            from toolbind.agents.answer import StructuredAnswer

            answer = StructuredAnswer(request.response_format, model)
            tools, options = [*tools, *answer.tools], {**answer.options, **options}
        bound = model.bind_tools(tools, **options) if tools else model.bind(**options) if options else model
        return self._binding.set(objects, values, (bound, answer))


def _as_responder(wrapper: Wrapper) -> Wrapper:
    async def respond(inner: Any, driver: Driver, request: ModelRequest) -> ModelResponse:
        response = await wrapper(inner, driver, request)
        if not isinstance(response, ModelResponse | AIMessage):
            raise TypeError(f"wrap_model_call must return a ModelResponse or an AIMessage, not {response!r:.80}.")
        return response if isinstance(response, ModelResponse) else ModelResponse([response])

    return respond
