"""What the prompted mode must know about a family of models, and the texts that it writes from that."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from toolbind.tool_modes.history import Step
from toolbind.tool_modes.turn import Dialogue, Turn
from toolbind.util.values import JsonObject, to_json, to_plain

# Most families' instructions end with this
WHEN_TO_CALL = (
    "Call a tool only when the request needs it, and otherwise reply in plain text. Never invent an argument or a "
    "result. Calls that do not depend on each other can go in one reply. When a call needs the result of another, "
    "make the first and stop: its result will be sent to you."
)


@dataclass(frozen=True, kw_only=True)
class Family:
    """The format that a family of models was trained on."""

    name_pattern: str  # Searched for in a model's name, in any case
    instructions: str  # The tools' definitions take the place of {tools}
    tools_as_list: bool = False  # One JSON list, and not a line for each tool
    has_system_role: bool = True
    lost_with_system_prompt: str = ""  # How to call, if the family's template says that only without a system prompt

    # Calls are `opener`, JSON objects with `separator` between them, and `closer`
    opener: str
    separator: str
    closer: str
    arguments_key: str = "arguments"

    result_opener: str = "<tool_response>\n"
    result_closer: str = "\n</tool_response>"

    # For a family that cannot hold the usual conversation. It runs in place of that, and gets only the chosen tools.
    own_dialogue: Callable[[Turn, Family], Dialogue] | None = None

    def write_instructions(self, functions: Iterable[JsonObject]) -> str:
        definitions = [_write_definition(function) for function in functions]
        if self.tools_as_list:
            tools = "[" + ",".join(definitions) + "]"
        else:
            tools = "\n".join(definitions)
        return self.instructions.replace("{tools}", tools)

    def write_call_head(self, name: str) -> str:
        """A call up to its arguments."""
        return f'{{"name": {to_json(name)}, "{self.arguments_key}": '

    def write_calls(self, steps: Iterable[Step]) -> str:
        calls = [self.write_call_head(step.name) + step.arguments + "}" for step in steps]
        return self.opener + self.separator.join(calls) + self.closer

    def write_result(self, step: Step) -> str:
        body = to_json({"name": step.name, "content": step.result.text})
        closing_tag = self.result_closer.strip()
        if closing_tag:  # A result must not be able to end its own block. JSON may escape any slash
            body = body.replace(closing_tag, closing_tag.replace("/", "\\/"))
        return self.result_opener + body + self.result_closer


def _write_definition(function: JsonObject) -> str:
    shown = {key: function[key] for key in ("name", "description", "parameters") if key in function}
    definition = {"type": "function", "function": shown}
    return json.dumps(definition, ensure_ascii=False, separators=(",", ":"), default=to_plain)
