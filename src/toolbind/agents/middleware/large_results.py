"""`LargeResultMiddleware`: the model gets the start of a long result, and can page and search the rest."""

from __future__ import annotations

import re
from itertools import islice

from toolbind.agents.middleware.base import AgentMiddleware, Hooks, require_positive
from toolbind.agents.middleware.built_in_tool import BuiltInTool, call_scope
from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.agents.wrapping import Handler
from toolbind.concurrency.drivers import Driver
from toolbind.errors import ToolException
from toolbind.messages.types import BaseMessage, ToolMessage, text_of
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.results import cut, make_whole, results_of
from toolbind.tools.schema import Schema
from toolbind.tools.toolset import ToolSet
from toolbind.util.values import digest

NAME = "read_result"
DESCRIPTION = "Read more of a result that was cut, or search it."
MAX_MATCHES = 20

_PARAMETERS: dict[str, Schema] = {
    "result_id": {"type": "string", "description": "From the note at the end of the result."},
    "offset": {"type": "integer", "minimum": 0, "default": 0, "description": "The character to start at."},
    "search": {"type": "string", "default": "", "description": "Show only the places that have this exact text."},
}
_AROUND_A_MATCH = 150  # Characters on each side


class LargeResultMiddleware(AgentMiddleware):
    """Cuts each result at `max_chars`, or at its tool's lower limit, and adds the tool `read_result`.

    The whole text stays on the message, in `additional_kwargs["full_content"]`. Middleware that is listed after this
    one sees each result whole.
    """

    def __init__(self, *, max_chars: int = 10_000) -> None:
        require_positive(max_chars=max_chars)
        self.max_chars = int(max_chars)
        reader = BuiltInTool.from_body(NAME, DESCRIPTION, _PARAMETERS, self.__read)
        reader.max_result_chars = None
        self.tools = [reader]

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        return Hooks(wrap_tool_call=self.__cut, read_result=_as_whole)

    async def __cut(self, inner: Handler, driver: Driver, request: ToolCallRequest) -> object:
        is_for_model = call_scope().depth == 0
        outcome = await inner(driver, request)
        tool = request.tool
        if not is_for_model or tool is None or tool.max_result_chars is None:
            return outcome
        for result in results_of(outcome):
            if tool.return_direct:  # The user gets it, and has no way to read on
                cut(result, tool.max_result_chars)
            else:
                _cut_with_id(result, min(self.max_chars, tool.max_result_chars))
        return outcome

    async def __read(
        self, driver: Driver, runtime: ToolRuntime, result_id: str, offset: int = 0, search: str = ""
    ) -> str:
        text = _text_with_id(runtime.state["messages"], result_id)
        if offset >= len(text):
            raise ToolException(f"Error: the result has only {len(text):,} characters.")
        if search:
            return _matches(text, search, offset, self.max_chars)
        end = min(offset + self.max_chars, len(text))
        onward = f"Go on with offset={end}." if end < len(text) else "That is the end."
        return f"{text[offset:end]}\n[Characters {offset} to {end} of {len(text)}. {onward}]"


async def _as_whole(inner: Handler, driver: Driver, request: ToolCallRequest) -> object:
    """So that a hook which redacts a result redacts all that the model can later read of it."""
    is_for_model = call_scope().depth == 0
    outcome = await inner(driver, request)
    if is_for_model:
        for result in results_of(outcome):
            make_whole(result)
    return outcome


def _cut_with_id(result: ToolMessage, limit: int) -> None:
    text = text_of(result.content)
    if len(text) > limit:
        result_id = f"r{digest(text)[:8]}"  # Not the call's id, which models reuse and some never see
        cut(result, limit, f' For more, call {NAME} with result_id="{result_id}", and offset={limit} or search.')
        result.additional_kwargs["result_id"] = result_id


def _text_with_id(messages: list[BaseMessage], result_id: str) -> str:
    kept = [message.additional_kwargs for message in messages if "result_id" in message.additional_kwargs]
    for each in kept:
        if each["result_id"] == result_id:
            return text_of(each["full_content"])
    known = ", ".join(each["result_id"] for each in kept[-10:]) or "none"
    raise ToolException(f"Error: the conversation has no cut result {result_id!r:.80}. It has: {known}.")


def _matches(text: str, search: str, offset: int, max_chars: int) -> str:
    if len(search) > _AROUND_A_MATCH:
        raise ToolException(f"Error: search for at most {_AROUND_A_MATCH} characters.")
    pattern = re.compile(re.escape(search), re.IGNORECASE)
    count = sum(1 for _ in pattern.finditer(text, offset))
    if not count:
        return f"The text {search!r} is not in the result, from offset {offset} on."
    most = min(MAX_MATCHES, max(1, max_chars // (2 * _AROUND_A_MATCH + len(search))))
    shown = list(islice(pattern.finditer(text, offset), most))
    lines = [f"Matches: {count}."]
    for match in shown:
        start = max(0, match.start() - _AROUND_A_MATCH)
        lines.append(f"[offset={start}] {text[start : match.end() + _AROUND_A_MATCH]}")
    if count > most:
        lines.append(f"[For the others, search again with offset={shown[-1].end()}.]")
    return "\n".join(lines)
