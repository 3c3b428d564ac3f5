"""Whether a reply's calls are the ones that a case expects."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from toolbind.errors import ToolArgumentsError
from toolbind.evaluation.cases import Case
from toolbind.evaluation.expected import ExpectedCall
from toolbind.tools.signature import read_signature
from toolbind.util.values import to_json

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?\d{1,100}(\.\d+)?")
_IGNORED_BY_BFCL = re.compile(r"[ ,./\-_*^]")
_MAX_SHOWN = 80


class Call(TypedDict):
    name: str
    args: dict[str, Any]


class InvalidCall(TypedDict):
    name: str | None
    error: str | None


def fault(case: Case, calls: Sequence[Call], invalid: Sequence[InvalidCall] = ()) -> str | None:
    """What is wrong with the calls, which may come in any order. `None` if they are right."""
    if invalid:
        return f"invalid call: {invalid[0]['error']}"
    wanted = sorted(expected.name for expected in case.expected)
    made = sorted(call["name"] for call in calls)
    if wanted != made:
        return f"expected {', '.join(wanted) or 'no call'}, got {', '.join(made) or 'no call'}"
    problems = [[_problem(case, expected, call) for call in calls] for expected in case.expected]
    matching = _Matching(problems)
    unmet = [row for row in range(len(case.expected)) if not matching.assign(row, set())]
    if not unmet:
        return None
    row = unmet[0]
    name = case.expected[row].name
    spare = next(column for column, call in enumerate(calls) if column not in matching.rows and call["name"] == name)
    return f"{name}: {problems[row][spare]}"


class _Matching:
    """Pairs expected calls (rows) with calls that were made (columns), where the table has no problem for the pair.

    Taking the first call that fits is not enough: a loose expectation could take the only call that a strict one fits.
    """

    def __init__(self, problems: list[list[str | None]]) -> None:
        self.problems = problems
        self.rows: dict[int, int] = {}  # By the column that each was given

    def assign(self, row: int, tried: set[int]) -> bool:
        """Find a column for the row, and move an earlier row to another column if that is what it takes."""
        for column, problem in enumerate(self.problems[row]):
            if problem is not None or column in tried:
                continue
            tried.add(column)
            if column not in self.rows or self.assign(self.rows[column], tried):
                self.rows[column] = row
                return True
        return False


def _problem(case: Case, expected: ExpectedCall, call: Call) -> str | None:
    if call["name"] != expected.name:
        return "another tool"
    schema = case.tools.by_name[expected.name]["parameters"]
    if not case.lists_choices:
        return _problem_with_values(expected.args, call["args"], schema)
    for key in schema.get("required", ()):
        if key not in call["args"] and key not in expected.args:
            return f"{key} is required, and missing"
    return _problem_with_choices(expected.args, call["args"])


def _problem_with_values(wanted: Mapping[str, object], args: dict[str, object], schema: dict[str, Any]) -> str | None:
    """For "expect": the call must fit its schema, and have the values that the case names. A default counts."""
    try:
        read_signature(None, schema).validate(args)
    except ToolArgumentsError as error:
        return str(error)
    for key, value in wanted.items():
        parameter = schema.get("properties", {}).get(key)
        default = parameter.get("default") if isinstance(parameter, dict) else None
        if not _is_same_value(value, args.get(key, default)):
            return f"{_describe_argument(key, args)}, expected {_show(value)}"
    return None


def _is_same_value(wanted: object, given: object) -> bool:
    """The call has passed its schema, so a difference of type comes from how the case was typed."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(_is_same_value(value, given.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_is_same_value, wanted, given))
    if isinstance(wanted, str) and isinstance(given, str):
        return wanted.casefold().split() == given.casefold().split()
    return _is_equal(_parse_scalar(wanted), _parse_scalar(given))


def _parse_scalar(value: object) -> object:
    """The number or the boolean that a string spells. Anything else stays as it is."""
    if not isinstance(value, str):
        return value
    if not _NUMBER.fullmatch(value.strip()):
        return _BOOLEANS.get(value.lower(), value)
    if "." in value:
        return float(value)
    return int(value)


def _problem_with_choices(choices: Mapping[str, object], args: Mapping[str, object]) -> str | None:
    """For "accept": each argument must be one of its listed values. The choice "" lets it be left out."""
    for key, listed in choices.items():
        accepted = listed if isinstance(listed, list) else [listed]
        if key in args:
            is_accepted = any(_is_same_choice(choice, args[key]) for choice in accepted)
        else:
            is_accepted = "" in accepted
        if not is_accepted:
            return f"{_describe_argument(key, args)}, expected one of {_show(accepted)}"
    for key in args:
        if key not in choices:
            return f"{key} was not asked for"
    return None


def _is_same_choice(choice: object, given: object) -> bool:
    if isinstance(choice, dict) and isinstance(given, dict):
        return _problem_with_choices(choice, given) is None
    if isinstance(choice, list) and isinstance(given, list):
        return len(choice) == len(given) and all(map(_is_same_choice, choice, given))
    if isinstance(choice, str) and isinstance(given, str):
        return _IGNORED_BY_BFCL.sub("", choice).lower() == _IGNORED_BY_BFCL.sub("", given).lower()
    return _is_equal(choice, given)


def _is_equal(one: object, other: object) -> bool:
    """Unlike `==`, it tells `True` from 1."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _describe_argument(key: str, args: Mapping[str, object]) -> str:
    if key not in args:
        return f"{key} is missing"
    return f"{key} is {_show(args[key])}"


def _show(value: object) -> str:
    text = to_json(value)
    if len(text) > _MAX_SHOWN:
        return text[: _MAX_SHOWN - 1] + "…"
    return text
