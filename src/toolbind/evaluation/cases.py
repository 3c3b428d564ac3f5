"""A case: a prompt, and the calls that are right for it."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolbind.errors import ToolArgumentsError, did_you_mean
from toolbind.evaluation.files import CasesError, read_records
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.types import BaseMessage, SystemMessage
from toolbind.replies.arguments import read_arguments
from toolbind.tools.convert import ToolSchemas, to_schemas
from toolbind.tools.signature import read_signature

_SPELLINGS = {
    "prompt": ("prompt", "messages", "input", "question", "query"),
    "expect": ("expect", "expected", "expected_calls", "calls", "tool_calls", "accept"),
    "tools": ("tools", "functions"),
    "system": ("system",),
    "id": ("id", "name"),
    "category": ("category",),
}
_FIELDS = {spelling: field for field, spellings in _SPELLINGS.items() for spelling in spellings}


@dataclass(frozen=True)
class Case:
    id: str
    category: str
    messages: list[BaseMessage]
    tools: ToolSchemas
    expected: list[tuple[str, dict[str, Any]]]
    lists_choices: bool  # BFCL's form: each parameter has a list of accepted values, and no other may be given


def load_cases(path: str | Path, tools: Sequence[Any] = ()) -> list[Case]:
    """`tools` are offered in each case that brings none of its own. Raises `CasesError`."""
    schemas = to_schemas(tools)
    cases: list[Case] = []
    for number, (place, record) in enumerate(_records(Path(path)), start=1):
        try:
            cases.append(_case(record, schemas, number))
        except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
            raise CasesError(f"{path}, {place}: {error}") from None
    if not cases:
        raise CasesError(f"{path} has no cases.")
    return cases


def sample(cases: list[Case], size: int, seed: int) -> list[Case]:
    """A repeatable sample, in the file's order, with the categories as even as they can be."""
    taken: Counter[str] = Counter()
    ranks = {}
    for index in random.Random(seed).sample(range(len(cases)), len(cases)):
        taken[cases[index].category] += 1
        ranks[index] = taken[cases[index].category]
    return [cases[index] for index in sorted(sorted(ranks, key=ranks.__getitem__)[:size])]


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    for line, value in read_records(path):
        shared = {}
        if isinstance(value, dict) and "cases" in value:
            shared = {key: item for key, item in value.items() if key in ("tools", "system", "category")}
            value = value["cases"]
        if isinstance(value, list):
            for number, item in enumerate(value, start=1):
                yield f"case {number} of the list at line {line}", shared | item if isinstance(item, dict) else item
        elif value is not None:
            yield f"line {line}", value


def _case(record: Any, default_tools: ToolSchemas, number: int) -> Case:
    fields = _fields(record)
    tools = _tools(fields.get("tools"), default_tools)
    for key in record.keys() & {"args", "arguments", *tools.by_name}:
        if str(key).strip().lower() not in _FIELDS:
            raise ValueError(f"{key!r} stands beside 'expect', where it would be ignored. Indent it as a part of that.")
    prompt = fields["prompt"]
    if not prompt or (isinstance(prompt, str) and not prompt.strip()):
        raise ValueError("the prompt is empty.")
    messages = convert_to_messages(str(prompt) if isinstance(prompt, int | float) else prompt)
    if fields.get("system"):
        messages = [SystemMessage(fields["system"]), *messages]
    lists_choices = any(str(key).strip().lower() == "accept" for key in record)
    expected = _expected(fields["expect"], tools)
    for name, args in expected:
        _check(name, args, tools, lists_choices)
    case_id = str(number if fields.get("id") is None else fields["id"])
    return Case(case_id, str(fields.get("category") or ""), messages, tools, expected, lists_choices)


def _fields(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise ValueError(f"a case is a mapping with 'prompt' and 'expect', not {record!r:.60}.")
    fields: dict[str, Any] = {}
    for key, value in record.items():
        if (field := _FIELDS.get(str(key).strip().lower())) is None:  # Notes of any name are welcome, but not typos
            if hint := did_you_mean(key, {"prompt", "expect", "tools", "system"} - record.keys()):
                raise ValueError(f"unknown field {key!r}.{hint}")
        elif field in fields and field != "id":
            raise ValueError(f"{key!r} and another field both give the case's {field}.")
        else:
            fields.setdefault(field, value)
    if "prompt" not in fields:
        raise ValueError("the case has no 'prompt'.")
    if "expect" not in fields:
        raise ValueError("the case has no 'expect'. If no call is right, give it an empty list.")
    return fields


def _tools(given: Any, default: ToolSchemas) -> ToolSchemas:
    if given is None:
        if not default:
            raise ValueError("the case has no tools. Name a file of tools, or give the case its own 'tools'.")
        return default
    given = given if isinstance(given, list) else [given]
    for each in given:
        if not isinstance(each, dict) and str(each) not in default.by_name:
            raise ValueError(f"there is no tool named {each!r}.{did_you_mean(each, default.by_name)}")
    tools = to_schemas([each if isinstance(each, dict) else default.by_name[each] for each in given])
    for name, function in tools.by_name.items():
        schema = function["parameters"]
        if not isinstance(schema, dict) or not isinstance(schema.get("properties", {}), dict):
            raise ValueError(f"the parameters of {name} must be a JSON Schema, with a mapping under 'properties'.")
    return tools


def _expected(value: Any, tools: ToolSchemas) -> list[tuple[str, dict[str, Any]]]:
    if isinstance(value, list):
        return [call for item in value for call in _expected(item, tools)]
    if isinstance(value, str) and (value.strip() in tools.by_name or value.strip().lower() not in ("", "none")):
        return [(value.strip(), {})]
    if not value or isinstance(value, str):
        return []
    if not isinstance(value, dict):
        raise ValueError(f"an expected call is a tool's name or a mapping, not {value!r}.")
    if isinstance(value.get("function"), dict) and "function" not in tools.by_name:
        value = value["function"]
    if (key := next((key for key in ("name", "tool") if isinstance(value.get(key), str)), None)) is None:
        return [(name, read_arguments(args)) for name, args in value.items()]
    others = [other for other in value if other not in (key, "id", "type")]
    if others not in ([], ["args"], ["arguments"], ["parameters"]):
        raise ValueError(f"an expected call has a 'name' and 'args', but this one has {', '.join(map(repr, others))}.")
    return [(value[key].strip(), read_arguments(value[others[0]]) if others else {})]


def _check(name: str, args: dict[str, Any], tools: ToolSchemas, lists_choices: bool) -> None:
    """A case that no model could pass is a mistake in the file."""
    if name not in tools.by_name:
        raise ValueError(f"it expects {name!r}, which is not one of its tools.{did_you_mean(name, tools.by_name)}")
    schema = tools.by_name[name]["parameters"]
    if not lists_choices:  # The scorer will need it
        with suppress(ToolArgumentsError):
            read_signature(None, schema).validate({})
    known = schema.get("properties", args)
    for key, value in args.items():
        if lists_choices and not isinstance(value, list):
            raise ValueError(f"under 'accept', {key!r} needs a list of accepted values.")
        if not lists_choices and key not in known and not schema.get("additionalProperties"):
            raise ValueError(f"{name} has no parameter {key!r}.{did_you_mean(key, known)}")
