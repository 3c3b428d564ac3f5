"""Every word that the prompted mode says, in the format that each family of models was trained on."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from toolbind.util.values import to_json, to_plain

MUST_CALL = "You must make a call now."
ONE_CALL = "Make at most one call."
SO_FAR = "{question}\n\nWhat happened so far:\n{results}"
FROM_RESULTS = "{question}\n\nThat has been carried out:\n{results}\n\nTell me the result in plain words."
FROM_FAILURE = "{question}\n\nThere was a problem:\n{results}\n\nTell me what was not done, and why."

_WHEN = (
    "Call a tool only when the request needs it, and otherwise reply in plain text. Never invent an argument or a "
    "result. Calls that do not depend on each other can go in one reply. When a call needs the result of another, "
    "make the first and stop: its result will be sent to you."
)


@dataclass(frozen=True)
class Family:
    """How a family writes calls: `opener`, JSON objects with `separator` between them, `closer`."""

    names: str  # A pattern for the names of its models
    instructions: str  # With {tools}
    opener: str
    separator: str
    closer: str
    result: tuple[str, str] = ("<tool_response>\n", "\n</tool_response>")
    arguments: str = "arguments"
    tools_as_list: bool = False
    has_system_role: bool = True
    one_round: bool = False  # Trained on a question and its calls, and on nothing after them

    def describe(self, functions: Iterable[Mapping[str, Any]]) -> str:
        kept = ({key: each[key] for key in ("name", "description", "parameters") if key in each} for each in functions)
        tools = [_compact({"type": "function", "function": function}) for function in kept]
        return self.instructions.replace("{tools}", f"[{','.join(tools)}]" if self.tools_as_list else "\n".join(tools))

    def head(self, name: str) -> str:
        """A call up to its arguments."""
        return f'{{"name": {to_json(name)}, "{self.arguments}": '

    def write_calls(self, calls: Iterable[tuple[str, str]]) -> str:
        return self.opener + self.separator.join(f"{self.head(name)}{args}}}" for name, args in calls) + self.closer

    def write_result(self, name: str, text: str) -> str:
        opener, closer = self.result
        body = to_json({"name": name, "content": text})
        if tag := closer.strip():  # A result must not be able to end its own block. JSON may escape any slash
            body = body.replace(tag, tag.replace("/", "\\/"))
        return opener + body + closer


HERMES = Family(
    names="hermes|qwen|smollm3",
    instructions="# Tools\n\nThese functions are available to you:\n<tools>\n{tools}\n</tools>\n\n"
    "To call one, write its name and arguments as JSON between tool_call tags, one pair of tags for each call:\n"
    '<tool_call>\n{"name": "function_name", "arguments": {"parameter": "value"}}\n</tool_call>\n\n' + _WHEN,
    opener="<tool_call>\n",
    separator="\n</tool_call>\n<tool_call>\n",
    closer="\n</tool_call>",
)
SMOLLM = Family(
    names="smollm",
    instructions="You turn a user's question into function calls. Make one call for each thing that the question asks "
    "for, with arguments taken from the question. Leave out optional arguments that it does not give.\n"
    "If no function fits the question, or the question lacks a required argument, say so and refuse.\n\n"
    "Write the calls as one JSON list in this format, with no other text. The list is empty if no call is needed.\n"
    '<tool_call>[{"name": "function_name", "arguments": {"parameter": "value"}}, ...]</tool_call>\n\n'
    "You can use these tools:\n<tools>{tools}</tools>",
    opener="<tool_call>[",
    separator=", ",
    closer="]</tool_call>",
    tools_as_list=True,
    one_round=True,
)
MISTRAL = Family(
    names="mi[sx]tral|ministral|codestral|devstral|magistral",
    instructions="[AVAILABLE_TOOLS]{tools}[/AVAILABLE_TOOLS]\n\nTo use these tools, reply with a list of calls:\n"
    '[TOOL_CALLS][{"name": "function_name", "arguments": {"parameter": "value"}}]\n\n' + _WHEN,
    opener="[TOOL_CALLS][",
    separator=", ",
    closer="]",
    result=("[TOOL_RESULTS]", "[/TOOL_RESULTS]"),
    tools_as_list=True,
    has_system_role=False,
)
_BARE_JSON = (
    "These functions are available to you:\n{tools}\n\nTo call one, reply with this JSON and no other text. "
    'Put a semicolon between calls.\n{"name": "function_name", "parameters": {"parameter": "value"}}\n\n' + _WHEN
)
GEMMA = Family("gemma", _BARE_JSON, "", "; ", "", ("Result: ", ""), "parameters", has_system_role=False)
# Not "llama" alone: that is also the architecture of many other families, and part of "ollama" and "llama.cpp".
LLAMA = Family(r"(?<![a-z])llama[-_ ]?[34]", _BARE_JSON, "", "; ", "", ("Result: ", ""), "parameters")


def family_of(model: str) -> Family:
    """Hermes comes first because its models are named after their base too, and last because most models know it."""
    families = (HERMES, SMOLLM, MISTRAL, GEMMA, LLAMA)
    return next((family for family in families if re.search(family.names, model, re.IGNORECASE)), HERMES)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=to_plain)
