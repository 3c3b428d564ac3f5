"""An agent's `response_format`: how the model is asked for the answer, and how the answer is checked."""

from __future__ import annotations

from typing import Any

from toolbind.agents.middleware.base import ModelResponse
from toolbind.errors import ModelError, StructuredOutputError
from toolbind.messages.calls import ToolCall
from toolbind.messages.tool_results import refusal
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls
from toolbind.models.structured import ProviderStrategy, ToolStrategy, has_native_output, native_options, output_schemas
from toolbind.models.structured_model import refuses_method


class StructuredAnswer:
    def __init__(self, response_format: Any, model: Any) -> None:
        strategy = response_format
        if not isinstance(strategy, ToolStrategy | ProviderStrategy):
            is_native = has_native_output(model) and len(output_schemas(strategy)) == 1
            strategy = ProviderStrategy(strategy) if is_native else ToolStrategy(strategy)
        self.strategy: Any = strategy
        self.schemas = {schema.name: schema for schema in output_schemas(strategy.schema)}
        self.first = next(iter(self.schemas.values()))
        by_tool = isinstance(strategy, ToolStrategy)
        self.tools = [schema.as_tool for schema in self.schemas.values()] if by_tool else []
        strict = getattr(strategy, "strict", None)
        self.options = {"tool_choice": "any"} if by_tool else native_options(model, self.first, strict)

    def was_too_forceful(self, error: ModelError) -> bool:
        """Some models refuse a forced call while they think. Asked without, their answer is checked all the same."""
        return bool(self.tools) and refuses_method(error)

    def read(self, reply: AIMessage) -> ModelResponse:
        if not all_calls(reply):
            return ModelResponse([reply], self.first.parse_reply(reply))
        answers = [call for call in reply.tool_calls if self.tools and call["name"] in self.schemas]
        if not answers:
            return ModelResponse([reply])
        try:
            if len(answers) > 1:
                raise StructuredOutputError(f"give one answer, not {len(answers)}")
            value = self.schemas[answers[0]["name"]].parse(answers[0]["args"])
        except StructuredOutputError as error:
            return ModelResponse([reply, *(self._refuse(call, error) for call in answers)])
        text = self.strategy.tool_message_content or f"Answer accepted: {value}"
        accepted = ToolMessage(text, tool_call_id=str(answers[0]["id"]), name=answers[0]["name"])
        accepted.response_metadata["final_answer"] = True
        return ModelResponse([reply, accepted], value)

    def _refuse(self, call: ToolCall, error: StructuredOutputError) -> BaseMessage:
        handler = self.strategy.handle_errors
        if handler is False or (isinstance(handler, type | tuple) and not isinstance(error, handler)):
            raise error
        result = refusal(call, str(error))
        if isinstance(handler, str) or (callable(handler) and not isinstance(handler, type)):
            result.content = handler if isinstance(handler, str) else handler(error)
        return result
