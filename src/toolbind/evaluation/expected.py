"""The calls that a case expects, read from any of the forms in which people write them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from toolbind.errors import did_you_mean
from toolbind.replies.arguments import read_arguments
from toolbind.tools.convert import ToolSchemas

_NAME_KEYS = ("name", "tool")
_ARGUMENT_KEYS = ("args", "arguments", "parameters")


class ExpectedCall(NamedTuple):
    name: str
    args: dict[str, object]


def read_expected(value: object, tools: ToolSchemas) -> list[ExpectedCall]:
    """From a tool's name, `{tool: args}`, `{name: tool, args: …}`, OpenAI's shape of a call, or a list of those."""
    if isinstance(value, list):
        return [call for item in value for call in read_expected(item, tools)]
    if isinstance(value, str):
        return _from_name(value.strip(), tools)
    if not value:
        return []
    if not isinstance(value, dict):
        raise ValueError(f"an expected call is a tool's name or a mapping, not {value!r}.")
    fields = value
    if isinstance(value.get("function"), dict) and "function" not in tools.by_name:
        fields = value["function"]
    for name_key in _NAME_KEYS:
        if isinstance(fields.get(name_key), str):
            return [_from_fields(fields, name_key)]
    return [ExpectedCall(name, read_arguments(args)) for name, args in fields.items()]


def _from_name(name: str, tools: ToolSchemas) -> list[ExpectedCall]:
    means_no_call = name.lower() in ("", "none") and name not in tools.by_name
    if means_no_call:
        return []
    return [ExpectedCall(name, {})]


def _from_fields(fields: Mapping[str, object], name_key: str) -> ExpectedCall:
    name = str(fields[name_key]).strip()
    others = [key for key in fields if key not in (name_key, "id", "type")]
    if not others:
        return ExpectedCall(name, {})
    if len(others) > 1 or others[0] not in _ARGUMENT_KEYS:
        raise ValueError(f"an expected call has a 'name' and 'args', but this one has {', '.join(map(repr, others))}.")
    return ExpectedCall(name, read_arguments(fields[others[0]]))


def check_expected(call: ExpectedCall, tools: ToolSchemas, lists_choices: bool) -> None:
    """A case that no model could pass is a mistake in the file."""
    if call.name not in tools.by_name:
        hint = did_you_mean(call.name, tools.by_name)
        raise ValueError(f"it expects {call.name!r}, which is not one of its tools.{hint}")
    schema = tools.by_name[call.name]["parameters"]
    if lists_choices:
        for key, value in call.args.items():
            if not isinstance(value, list):
                raise ValueError(f"under 'accept', {key!r} needs a list of accepted values.")
        return
    parameters = schema.get("properties", call.args)
    for key in call.args:
        if key not in parameters and not schema.get("additionalProperties"):
            raise ValueError(f"{call.name} has no parameter {key!r}.{did_you_mean(key, parameters)}")
