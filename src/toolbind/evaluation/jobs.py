"""What makes a case a whole job: canned results, calls that must not happen, and facts for the answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from toolbind.errors import did_you_mean
from toolbind.evaluation.expected import ExpectedCall, check_expected, read_expected
from toolbind.tools.convert import ToolSchemas
from toolbind.util.values import as_list

JOB_FIELDS = ("results", "forbid", "facts")

_RULE = "a canned result has 'call', and either 'returns' or 'error'"


class CannedResult(NamedTuple):
    call: ExpectedCall
    value: object
    is_error: bool = False


class Job(NamedTuple):
    results: list[CannedResult]  # A call gets the first that fits it
    forbidden: list[ExpectedCall]
    facts: list[list[str]]  # Each in the wordings that count


def is_job(fields: Mapping[str, object]) -> bool:
    """A text under "results" is somebody's note."""
    has_results = isinstance(fields.get("results"), dict | list)
    return has_results or fields.get("forbid") is not None or fields.get("facts") is not None


def read_job(fields: Mapping[str, object], tools: ToolSchemas) -> Job:
    results = _read_results(fields.get("results"), tools)
    forbidden = read_expected(fields.get("forbid"), tools)
    for call in [*forbidden, *(result.call for result in results)]:
        check_expected(call, tools, lists_choices=False)
    return Job(results, forbidden, _read_facts(fields.get("facts")))


def with_shared(own: Job, shared: Job) -> Job:
    """A case's own results come before those that it shares with other cases."""
    return Job(own.results + shared.results, own.forbidden + shared.forbidden, own.facts + shared.facts)


def _read_results(given: object, tools: ToolSchemas) -> list[CannedResult]:
    """From `{tool: what it returns}`, from a rule with `call`, or from a list of those."""
    results = []
    for entry in as_list(given or []):
        if not isinstance(entry, dict):
            raise ValueError(f"{_RULE}. It cannot be {entry!r:.60}.")
        if "call" in entry and "call" not in tools.by_name:
            results += _read_rule(entry, tools)
        else:
            results += [CannedResult(ExpectedCall(str(name), {}), value) for name, value in entry.items()]
    return results


def _read_rule(rule: Mapping[str, object], tools: ToolSchemas) -> list[CannedResult]:
    others = [key for key in rule if key != "call"]
    if others not in (["returns"], ["error"]):
        hints = "".join(did_you_mean(key, {"returns", "error"} - rule.keys()) for key in others)
        raise ValueError(f"{_RULE}, but this one has {', '.join(map(repr, rule))}.{hints}")
    calls = read_expected(rule["call"], tools)
    if not calls:
        raise ValueError("the 'call' of a canned result names no tool.")
    return [CannedResult(call, rule[others[0]], is_error="error" in rule) for call in calls]


def _read_facts(given: object) -> list[list[str]]:
    if given is None:
        return []
    facts = []
    for fact in as_list(given):
        wordings = as_list(fact)
        if not wordings or not all(map(_is_wording, wordings)):
            raise ValueError(
                f"a fact is a text, a number or a list of wordings, not {fact!r:.60}. Put a text with ': ' in quotes."
            )
        facts.append([str(wording) for wording in wordings])
    return facts


def _is_wording(value: object) -> bool:
    return isinstance(value, str | int | float) and bool(str(value).strip())
