"""`except` clauses and retry rules that name an error which toolbind's models and tools do not raise."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from toolbind.migration.edits import Finding
from toolbind.migration.packages import PROVIDER_SDKS
from toolbind.migration.usage import Usage

_SDK = "|".join(map(re.escape, PROVIDER_SDKS))
_SDK_ERROR = re.compile(rf"({_SDK})\.(.*\.)?(\w*Error|ResourceExhausted|ServiceUnavailable)")
_SDK_CLIENT = re.compile(rf"({_SDK})\.(Async)?(Azure)?(OpenAI|Anthropic|Groq|Client)")
_VALIDATION_ERROR = re.compile(r"pydantic(_core|\.v1)?\.ValidationError")
_RUNS = re.compile(r"a?(invoke|stream|batch|run)|astream_events")
# Where a list of errors decides what is retried or caught
_ERROR_OPTIONS = ("retry_on", "exceptions_to_handle", "retry_if_exception_type", "handle_tool_errors")
_ERROR_FUNCTIONS = ("isinstance", "retry_if_exception_type", "on_exception", "suppress", "raises")
_OURS = {
    "RateLimitError": "RateLimitError",
    "ResourceExhausted": "RateLimitError",
    "AuthenticationError": "AuthenticationError",
    "APIConnectionError": "ModelConnectionError",
    "APITimeoutError": "ModelTimeoutError",
    "NotFoundError": "ModelNotFoundError",
}


def findings_in(usage: Usage, moves_models: bool, moves_tools: bool) -> Iterator[Finding]:
    called = (usage.code.full_name(call.func) or "" for _, call in usage.code.nodes(ast.Call))
    has_own_client = any(map(_SDK_CLIENT.fullmatch, called))  # Which goes on raising the SDK's errors
    for cell, errors, runs_something in _error_lists(usage):
        caught = set(map(usage.name_of, errors))
        for error in errors:
            name = usage.code.full_name(error) or ""
            if moves_models and _SDK_ERROR.fullmatch(name) and (runs_something or not has_own_client):
                ours = [_OURS.get(name.rpartition(".")[2], "ModelError")]
                covering = {*ours, "ModelError", "ToolbindError"}
            elif (moves_tools or moves_models) and runs_something and _VALIDATION_ERROR.fullmatch(name):
                ours = ["ToolArgumentsError", "StructuredOutputError"]
                covering = {*ours, "ToolbindError"}
            else:
                continue
            if not caught & covering:
                problem = f"toolbind's models and tools do not raise {name}"
                yield Finding(error.lineno, problem, f"Add toolbind's {' or '.join(ours)}.", cell)


def _error_lists(usage: Usage) -> Iterator[tuple[int | None, list[ast.expr], bool]]:
    """The cell, the errors that one place names, and whether that place plainly runs a model, a tool or a graph."""
    for cell, statement in usage.code.nodes(ast.Try):
        errors = [error for each in statement.handlers if each.type for error in _listed(usage, each.type)]
        yield cell, errors, _runs_something(statement.body)
    for cell, call in usage.code.nodes(ast.Call):
        for keyword in call.keywords:
            if keyword.arg in _ERROR_OPTIONS:
                yield cell, _listed(usage, keyword.value), True
        if _last_name(call.func) in _ERROR_FUNCTIONS:
            yield cell, [error for argument in call.args for error in _listed(usage, argument)], False


def _listed(usage: Usage, node: ast.expr) -> list[ast.expr]:
    value = usage.code.value_of(node)
    if isinstance(value, ast.Tuple | ast.List):
        return value.elts
    return [value]


def _runs_something(body: list[ast.stmt]) -> bool:
    calls = (node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(_RUNS.fullmatch(_last_name(call.func)) for call in calls)


def _last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
