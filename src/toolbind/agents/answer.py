"""An agent's `response_format`: how the model is asked for the answer, and how the answer is checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from toolbind.agents.middleware.base import ModelResponse
from toolbind.errors import StructuredOutputError
from toolbind.messages.calls import ToolCall
from toolbind.messages.tool_results import refusal
from toolbind.messages.types import AIMessage, ToolMessage, all_calls
from toolbind.models.structured import ProviderStrategy, ToolStrategy, has_native_output, native_options, output_schemas
from toolbind.models.ways import ALL_WAYS, BY_CALL, Way


class StructuredAnswer:
    """`tools` and `options` are what the model must be bound with."""

    def __init__(self, response_format: object, model: object, way: Way) -> None:
        self.strategy = _to_strategy(response_format, way)
        self.schemas = {schema.name: schema for schema in output_schemas(self.strategy.schema)}
        self.first_schema = next(iter(self.schemas.values()))
        self.options: Mapping[str, object]
        if isinstance(self.strategy, ToolStrategy):
            self.tools = [schema.as_tool for schema in self.schemas.values()]
            self.options = {"tool_choice": "any" if way == "forced_call" else "auto"}
        else:
            self.tools = []
            self.options = native_options(model, self.first_schema, self.strategy.strict)

    def read(self, reply: AIMessage) -> ModelResponse:
        if not all_calls(reply):
            return ModelResponse([reply], self.first_schema.parse_reply(reply))
        answers = [call for call in reply.tool_calls if call["name"] in self.schemas]
        if not answers or not isinstance(self.strategy, ToolStrategy):
            return ModelResponse([reply])
        answer = answers[0]
        try:
            if len(answers) > 1:
                raise StructuredOutputError(f"give one answer, not {len(answers)}")
            value = self.schemas[answer["name"]].parse(answer["args"])
        except StructuredOutputError as error:
            return ModelResponse([reply, *(_refuse(self.strategy, call, error) for call in answers)])
        text = self.strategy.tool_message_content or f"Answer accepted: {value}"
        accepted = ToolMessage(text, tool_call_id=answer["id"], name=answer["name"])
        accepted.response_metadata["final_answer"] = True
        return ModelResponse([reply, accepted], value)


def ways_for(response_format: object, model: object) -> Sequence[Way]:
    """A strategy that the user has named is kept to."""
    if isinstance(response_format, ProviderStrategy):
        return ["native"]
    if isinstance(response_format, ToolStrategy):
        return BY_CALL
    schemas = output_schemas(response_format)
    if len(schemas) == 1 and has_native_output(model, schemas[0]):
        return ALL_WAYS
    return BY_CALL


def _to_strategy(response_format: object, way: Way) -> ToolStrategy[object] | ProviderStrategy[object]:
    if isinstance(response_format, ToolStrategy | ProviderStrategy):
        return response_format
    if way == "native":
        return ProviderStrategy(response_format)
    return ToolStrategy(response_format)


def _refuse(strategy: ToolStrategy[object], call: ToolCall, error: StructuredOutputError) -> ToolMessage:
    """Tell the model what is wrong with its answer, or raise, as `handle_errors` says."""
    handler = strategy.handle_errors
    if handler is False or (isinstance(handler, type | tuple) and not isinstance(error, handler)):
        raise error
    result = refusal(call, str(error))
    if isinstance(handler, str):
        result.content = handler
    elif callable(handler) and not isinstance(handler, type):
        result.content = handler(error)
    return result
