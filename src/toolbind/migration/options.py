"""Keyword arguments, methods and providers that a program uses and toolbind lacks."""

from __future__ import annotations

import ast
from collections.abc import Iterator

import toolbind
from toolbind.errors import did_you_mean
from toolbind.migration.edits import Finding
from toolbind.migration.signatures import keywords_of, model_class
from toolbind.migration.usage import AGENTS, Usage

_TOOL_NODE_INTERNALS = ("_inject_tool_args", "inject_tool_args", "_handle_tool_errors", "_messages_key")
_RUN_METHODS = ("invoke", "ainvoke", "stream", "astream")
_RUN_OPTIONS = ("output_keys", "print_mode")
_FOR_PROVIDER = "Build the model with LangChain's init_chat_model or its own class, and pass that."


def findings_in(usage: Usage) -> Iterator[Finding]:
    yield from _keywords(usage)
    yield from _model_names(usage)
    yield from _methods(usage)
    yield from _savers(usage)
    yield from _remaining_steps(usage)


def _keywords(usage: Usage) -> Iterator[Finding]:
    for cell, call in usage.code.nodes(ast.Call):
        name = usage.name_of(call.func)
        if name:
            yield from _unknown_keywords(usage, cell, call, name, keywords_of(getattr(toolbind, name)))
        elif isinstance(call.func, ast.Attribute):
            owner = usage.name_of(call.func.value) or usage.class_of(call.func.value)
            method = owner and getattr(getattr(toolbind, owner), call.func.attr, None)
            if not method:
                continue
            accepted = keywords_of(method)
            if accepted is None and owner == "CompiledStateGraph" and call.func.attr in _RUN_METHODS:
                accepted = {each.arg for each in call.keywords if each.arg and each.arg not in _RUN_OPTIONS}
            yield from _unknown_keywords(usage, cell, call, f"{owner}.{call.func.attr}", accepted)


def _unknown_keywords(
    usage: Usage, cell: int | None, call: ast.Call, name: str, accepted: set[str] | None
) -> Iterator[Finding]:
    if accepted is None:
        return
    for keyword, line in _keywords_given(usage, call):
        if keyword not in accepted:
            hint = did_you_mean(keyword, sorted(each for each in accepted if not each.startswith("_")))
            yield Finding(line, f"toolbind's {name} does not take {keyword}=", f"Remove it.{hint}", cell)


def _keywords_given(usage: Usage, call: ast.Call) -> Iterator[tuple[str, int]]:
    """Each with its line. `**options` counts where the dict is written out."""
    for keyword in call.keywords:
        if keyword.arg:
            yield keyword.arg, keyword.lineno
            continue
        options = usage.code.value_of(keyword.value)
        if isinstance(options, ast.Dict):
            for key in options.keys:
                if isinstance(key, ast.Constant):
                    yield str(key.value), key.lineno


def _model_names(usage: Usage) -> Iterator[Finding]:
    for cell, call, model, provider in usage.model_names():
        if model is None:
            continue
        built = model_class(model, provider)
        if built is None:
            yield Finding(call.lineno, f"toolbind has no provider for {provider or model!r}", _FOR_PROVIDER, cell)
        elif usage.name_of(call.func) not in AGENTS:
            accepted = {*(keywords_of(built) or ()), "model_provider", "config_prefix"}
            yield from _unknown_keywords(usage, cell, call, built.__name__, accepted)


def _methods(usage: Usage) -> Iterator[Finding]:
    for cell, call in usage.code.nodes(ast.Call):
        if not isinstance(call.func, ast.Attribute):
            continue
        method = call.func.attr
        owner = usage.name_of(call.func.value) or usage.class_of(call.func.value)
        if owner and _lacks(getattr(toolbind, owner), method):
            yield Finding(call.lineno, f"toolbind's {owner} has no {method}()", _instead(method), cell)
        elif method == "astream_log" and usage.names:
            yield Finding(call.lineno, "toolbind has no astream_log()", _instead(method), cell)


def _lacks(owner: object, method: str) -> bool:
    if not isinstance(owner, type) or hasattr(owner, "__getattr__"):
        return False
    return not hasattr(owner, method) and method not in getattr(owner, "__field_names__", ())


def _instead(method: str) -> str:
    if method == "astream_log":
        return "Use astream_events, or astream with a stream_mode."
    return "Replace the call."


def internals_in(usage: Usage) -> Iterator[Finding]:
    if "ToolNode" not in usage.names:
        return
    used = [(cell, node.lineno, node.attr) for cell, node in usage.code.nodes(ast.Attribute)]
    used += [(cell, node.lineno, str(node.value)) for cell, node in usage.code.nodes(ast.Constant)]  # For `getattr`
    for cell, line, name in used:
        if name in _TOOL_NODE_INTERNALS:
            yield Finding(line, f"{name} is internal to LangGraph's ToolNode", "Use its public arguments.", cell)


def _savers(usage: Usage) -> Iterator[Finding]:
    for cell, definition in usage.code.nodes(ast.ClassDef):
        for base in definition.bases:
            if (usage.name_of(base) or "").endswith("Saver"):
                problem = f"toolbind will not call the put and get methods of {definition.name}"
                yield Finding(definition.lineno, problem, "Use InMemorySaver, SqliteSaver or PostgresSaver.", cell)


def _remaining_steps(usage: Usage) -> Iterator[Finding]:
    """The `AgentState` of LangGraph's older agent has this key, and that of `create_agent` does not."""
    if "AgentState" not in usage.names or "RemainingSteps" in usage.names:
        return
    for cell, node in usage.code.nodes(ast.Subscript):
        if isinstance(node.slice, ast.Constant) and node.slice.value == "remaining_steps":
            advice = "Add 'remaining_steps: RemainingSteps' to the state."
            yield Finding(node.lineno, "toolbind's AgentState has no remaining_steps", advice, cell)
