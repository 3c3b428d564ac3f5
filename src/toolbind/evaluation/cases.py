"""A case: a prompt, and the calls that are right for it. It is about a first reply, unless it has a `job`."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolbind.errors import did_you_mean
from toolbind.evaluation.expected import ExpectedCall, check_expected, read_expected
from toolbind.evaluation.files import read_records
from toolbind.evaluation.jobs import JOB_FIELDS, Job, is_job, read_job, with_shared
from toolbind.evaluation.records import CasesError
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.types import BaseMessage, SystemMessage
from toolbind.tools.convert import ToolSchemas, to_schemas

_SPELLINGS = {
    "prompt": ("prompt", "messages", "input", "question", "query"),
    "expect": ("expect", "expected", "expected_calls", "calls", "tool_calls", "accept"),
    "tools": ("tools", "functions"),
    "system": ("system",),
    "id": ("id", "name"),
    "category": ("category",),
    "results": ("results",),
    "forbid": ("forbid",),
    "facts": ("facts",),
}
_FIELD_BY_SPELLING = {spelling: field for field, spellings in _SPELLINGS.items() for spelling in spellings}
_SHARED_FIELDS = ("tools", "system", "category", *JOB_FIELDS)  # Beside "cases", these apply to each


@dataclass(frozen=True)
class Case:
    id: str
    category: str
    messages: list[BaseMessage]
    tools: ToolSchemas
    expected: list[ExpectedCall]
    lists_choices: bool  # BFCL's form: each parameter has a list of accepted values, and no other may be given
    job: Job | None = None


def load_cases(path: str | Path, tools: Sequence[object] = ()) -> list[Case]:
    """`tools` are offered in each case that brings none of its own. Raises `CasesError`."""
    default_tools = to_schemas(tools)
    cases = []
    for number, (place, entry, shared) in enumerate(_entries(Path(path)), start=1):
        try:
            cases.append(_read_case(entry, shared, default_tools, number))
        except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
            raise CasesError(f"{path}, {place}: {error}") from None
    if not cases:
        raise CasesError(f"{path} has no cases.")
    return cases


def sample(cases: list[Case], size: int, seed: int) -> list[Case]:
    """A repeatable sample, in the file's order, with the categories as even as they can be.

    The cases are shuffled. The sample takes the first of each category, then the second of each, and so on.
    """
    shuffled = random.Random(seed).sample(range(len(cases)), len(cases))
    seen: Counter[str] = Counter()
    ranks = {}
    for index in shuffled:
        category = cases[index].category
        seen[category] += 1
        ranks[index] = seen[category]
    chosen = sorted(shuffled, key=lambda index: ranks[index])[:size]
    return [cases[index] for index in sorted(chosen)]


def _entries(path: Path) -> Iterator[tuple[str, object, dict[str, object]]]:
    """Each case's place in the file, the case as it was written, and the fields that it shares with others.

    A record is a case, a list, or `{cases: list}`.
    """
    for line, value in read_records(path):
        shared = {}
        if isinstance(value, dict) and "cases" in value:
            shared = {key: item for key, item in value.items() if key in _SHARED_FIELDS}
            value = value["cases"]
        if isinstance(value, list):
            for number, entry in enumerate(value, start=1):
                yield f"case {number} of the list at line {line}", entry, shared
        elif value is not None:
            yield f"line {line}", value, {}


def _read_case(entry: object, shared: dict[str, object], default_tools: ToolSchemas, number: int) -> Case:
    if not isinstance(entry, dict):
        raise ValueError(f"a case is a mapping with 'prompt' and 'expect', not {entry!r:.60}.")
    defaults = {key: value for key, value in shared.items() if key not in JOB_FIELDS}  # A job's fields add up
    _check_typos(defaults | entry, ("prompt", "expect", "tools", "system"))
    fields = _read_fields(defaults | entry)
    tools = _read_tools(fields.get("tools"), default_tools)
    _check_indentation(entry, tools)
    messages = _read_prompt(fields["prompt"])
    if fields.get("system"):
        messages = [SystemMessage(fields["system"]), *messages]
    lists_choices = "accept" in map(_spelling_of, entry)
    expected = read_expected(fields.get("expect"), tools)
    for call in expected:
        check_expected(call, tools, lists_choices)

    job = None
    if is_job(fields) or is_job(shared):
        _check_typos(entry, JOB_FIELDS)
        job = _read_whole_job(fields, shared, tools, default_tools)
    if job and "expect" in fields and not expected:  # No call is right, whichever it is
        job.forbidden.extend(ExpectedCall(name, {}) for name in tools.by_name)
    if "expect" not in fields and not (job and (job.facts or job.forbidden)):
        raise ValueError("the case has no 'expect'. If no call is right, give it an empty list.")

    case_id = fields.get("id")
    if case_id is None:
        case_id = number
    return Case(str(case_id), str(fields.get("category") or ""), messages, tools, expected, lists_choices, job)


def _read_whole_job(
    fields: Mapping[str, object], shared: Mapping[str, object], tools: ToolSchemas, default_tools: ToolSchemas
) -> Job:
    """What is shared may name a tool that this case does not have."""
    shared_tools = _read_tools(shared.get("tools"), default_tools or tools)
    return with_shared(read_job(fields, tools), read_job(shared, shared_tools))


def _spelling_of(key: object) -> str:
    return str(key).strip().lower()


def _check_typos(entry: Mapping[str, object], names: Iterable[str]) -> None:
    """Notes of any name are welcome, but not typos."""
    missing = set(names) - entry.keys()
    for key in entry:
        hint = did_you_mean(key, missing)
        if hint and _spelling_of(key) not in _FIELD_BY_SPELLING:
            raise ValueError(f"unknown field {key!r}.{hint}")


def _read_fields(entry: Mapping[str, object]) -> dict[str, Any]:
    """The entry's values, under the names in `_SPELLINGS`."""
    fields = {}
    for key, value in entry.items():
        field = _FIELD_BY_SPELLING.get(_spelling_of(key))
        if field is None:
            continue
        if field not in fields:
            fields[field] = value
        elif field != "id":  # A case may have both an id and a name
            raise ValueError(f"{key!r} and another field both give the case's {field}.")
    if "prompt" not in fields:
        raise ValueError("the case has no 'prompt'.")
    return fields


def _check_indentation(entry: Mapping[str, object], tools: ToolSchemas) -> None:
    for key in entry:
        is_part_of_a_call = key in ("args", "arguments") or key in tools.by_name
        if is_part_of_a_call and _spelling_of(key) not in _FIELD_BY_SPELLING:
            raise ValueError(f"{key!r} stands beside 'expect', where it would be ignored. Indent it as a part of that.")


def _read_prompt(prompt: object) -> list[BaseMessage]:
    if not prompt or (isinstance(prompt, str) and not prompt.strip()):
        raise ValueError("the prompt is empty.")
    if isinstance(prompt, int | float):
        prompt = str(prompt)
    return convert_to_messages(prompt)


def _read_tools(given: object, default_tools: ToolSchemas) -> ToolSchemas:
    """A case's own tools are schemas, or the names of some of the default tools."""
    if given is None:
        if not default_tools:
            raise ValueError("the case has no tools. Name a file of tools, or give the case its own 'tools'.")
        return default_tools
    entries = given if isinstance(given, list) else [given]
    schemas = []
    for entry in entries:
        if isinstance(entry, dict):
            schemas.append(entry)
        elif str(entry) in default_tools.by_name:
            schemas.append(default_tools.by_name[entry])
        else:
            raise ValueError(f"there is no tool named {entry!r}.{did_you_mean(entry, default_tools.by_name)}")
    tools = to_schemas(schemas)
    for name, function in tools.by_name.items():
        schema = function["parameters"]
        if not isinstance(schema, dict) or not isinstance(schema.get("properties", {}), dict):
            raise ValueError(f"the parameters of {name} must be a JSON Schema, with a mapping under 'properties'.")
    return tools
