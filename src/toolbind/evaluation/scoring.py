"""Whether a reply's calls are the ones that a case expects."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from toolbind.errors import ToolArgumentsError
from toolbind.evaluation.cases import Case
from toolbind.tools.signature import read_signature
from toolbind.util.values import to_json

Call = Mapping[str, Any]

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def fault(case: Case, calls: Sequence[Call], invalid: Sequence[Call] = ()) -> str | None:
    """What is wrong with the calls, which may come in any order. `None` if they are right."""
    if invalid:
        return f"invalid call: {invalid[0]['error']}"
    wanted, made = sorted(name for name, _ in case.expected), sorted(call["name"] for call in calls)
    if wanted != made:
        return f"expected {', '.join(wanted) or 'no call'}, got {', '.join(made) or 'no call'}"
    problems = [[_problem(case, name, args, call) for call in calls] for name, args in case.expected]
    owners: dict[int, int] = {}

    def assign(row: int, tried: set[int]) -> bool:
        """Finds a call for an expectation, and moves an earlier one to another call if it must."""
        for column, problem in enumerate(problems[row]):
            if problem is None and column not in tried:
                tried.add(column)
                if column not in owners or assign(owners[column], tried):
                    owners[column] = row
                    return True
        return False

    for row in [row for row in range(len(calls)) if not assign(row, set())]:
        name = case.expected[row][0]
        spare = next(at for at, call in enumerate(calls) if at not in owners and call["name"] == name)
        return f"{name}: {problems[row][spare]}"
    return None


def _problem(case: Case, name: str, wanted: dict[str, Any], call: Call) -> str | None:
    if call["name"] != name:
        return "another tool"
    args, schema = call["args"], case.tools.by_name[name]["parameters"]
    if case.lists_choices:
        missing = next((key for key in schema.get("required", ()) if key not in args and key not in wanted), None)
        return f"{missing} is required, and missing" if missing else _unaccepted(wanted, args)
    try:
        read_signature(None, schema).validate(args)
    except ToolArgumentsError as error:
        return str(error)
    for key, value in wanted.items():
        parameter = schema.get("properties", {}).get(key)
        default = parameter.get("default") if isinstance(parameter, dict) else None
        if not _same(value, args.get(key, default)):
            return f"{key} is {_shown(args[key]) if key in args else 'missing'}, expected {_shown(value)}"
    return None


def _same(wanted: Any, given: Any) -> bool:
    """The call has passed its schema, so a difference of type comes from how the case was typed."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(_same(value, given.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_same, wanted, given))
    if isinstance(wanted, str) and isinstance(given, str):
        return wanted.casefold().split() == given.casefold().split()
    return _equal(_typed(wanted), _typed(given))


def _typed(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[-+]?\d{1,100}(\.\d+)?", value.strip()):
        return float(value) if "." in value else int(value)
    return _WORDS.get(value.lower(), value) if isinstance(value, str) else value


def _unaccepted(choices: dict[str, Any], args: dict[str, Any]) -> str | None:
    for key in {**choices, **args}:
        if key not in choices:
            return f"{key} was not asked for"
        accepted = choices[key] if isinstance(choices[key], list) else [choices[key]]
        if not (any(_accepts(choice, args[key]) for choice in accepted) if key in args else "" in accepted):
            return f"{key} is {_shown(args[key]) if key in args else 'missing'}, expected one of {_shown(accepted)}"
    return None


def _accepts(choice: Any, given: Any) -> bool:
    if isinstance(choice, dict) and isinstance(given, dict):
        return _unaccepted(choice, given) is None
    if isinstance(choice, list) and isinstance(given, list):
        return len(choice) == len(given) and all(map(_accepts, choice, given))
    if isinstance(choice, str) and isinstance(given, str):
        return re.sub(r"[ ,./\-_*^]", "", choice).lower() == re.sub(r"[ ,./\-_*^]", "", given).lower()
    return _equal(choice, given)


def _equal(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _shown(value: Any) -> str:
    text = to_json(value)
    return text if len(text) <= 80 else text[:79] + "…"
