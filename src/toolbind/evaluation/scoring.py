"""Whether a reply's calls, or a whole run's calls and answer, are what a case expects."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from toolbind.errors import ToolArgumentsError
from toolbind.evaluation.cases import Case
from toolbind.evaluation.expected import ExpectedCall
from toolbind.evaluation.jobs import Job
from toolbind.evaluation.values import is_equal, is_same_value, states
from toolbind.tools.signature import read_signature
from toolbind.util.values import to_json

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
    problem, _ = _match(case, calls)
    return problem


def job_fault(case: Case, job: Job, calls: Sequence[Call], answer: str) -> str | None:
    """What is wrong with a whole run. It may make more calls than are expected, unless those are forbidden."""
    problem, other_calls = _match(case, calls)
    if problem:
        return problem
    for call in calls:
        is_expected = not any(call is other for other in other_calls)
        if is_expected and not any(fits(case, result.call, call) for result in job.results):
            return f"the case has no result for {call['name']} with {_show(call['args'])}"
    for call in other_calls:
        if any(fits(case, forbidden, call) for forbidden in job.forbidden):
            return f"forbidden call: {call['name']} with {_show(call['args'])}"
    for wordings in job.facts:
        if not any(states(answer, wording) for wording in wordings):
            return f"the answer lacks {' or '.join(map(_show, wordings))}: {_show(answer)}"
    return None


def fits(case: Case, pattern: ExpectedCall, call: Call) -> bool:
    """Whether the call has the pattern's tool, and the values that the pattern names."""
    if call["name"] != pattern.name:
        return False
    return not _problem_with_values(pattern.args, call["args"], case.tools.by_name[pattern.name]["parameters"])


def _match(case: Case, calls: Sequence[Call]) -> tuple[str | None, list[Call]]:
    """What is wrong with the first expected call that was not made, and the calls that meet no expectation."""
    problems = [[_problem(case, expected, call) for call in calls] for expected in case.expected]
    matching = _Matching(problems)
    unmet = [row for row in range(len(case.expected)) if not matching.assign(row, set())]
    spare = [column for column in range(len(calls)) if column not in matching.rows]
    other_calls = [calls[column] for column in spare]
    if not unmet:
        return None, other_calls
    row = unmet[0]
    name = case.expected[row].name
    for column in spare:
        if calls[column]["name"] == name:
            return f"{name}: {problems[row][column]}", other_calls
    return f"expected {name}, got {_names(calls)}", other_calls


def _names(calls: Sequence[Call]) -> str:
    return ", ".join(call["name"] for call in calls) or "no call"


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
        if not is_same_value(value, args.get(key, default)):
            return f"{_describe_argument(key, args)}, expected {_show(value)}"
    return None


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
    return is_equal(choice, given)


def _describe_argument(key: str, args: Mapping[str, object]) -> str:
    if key not in args:
        return f"{key} is missing"
    return f"{key} is {_show(args[key])}"


def _show(value: object) -> str:
    text = to_json(value)
    if len(text) > _MAX_SHOWN:
        return text[: _MAX_SHOWN - 1] + "…"
    return text
