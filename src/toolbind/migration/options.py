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
_ENGINE_OPTIONS = {"add_node": ("cache_policy", "timeout"), **dict.fromkeys(_RUN_METHODS, _RUN_OPTIONS)}
# Of graphs, savers and checkpoints. No other object is likely to have these names, so the owner need not be known
_ENGINE_MEMBERS = {
    "abulk_update_state": "Call aupdate_state for each update.",
    "aget_graph": "Use get_graph.",
    "aget_subgraphs": "Use get_subgraphs.",
    "aput_writes": "Use the graph's aupdate_state.",
    "astream_log": "Use astream_events, or astream with a stream_mode.",
    "bulk_update_state": "Call update_state for each update.",
    "pending_writes": "Use the tasks and interrupts of get_state.",
    "put_writes": "Use the graph's update_state.",
    "set_node_defaults": "Pass the options to each add_node.",
    "step_timeout": "Use asyncio.timeout in the node, or a timeout on its model.",
}
_CHECKPOINT_KEYS = ("channel_versions", "versions_seen")
# LangGraph's attributes that toolbind's lack, by the end of the class's name
_ATTRIBUTES = {
    "Saver": ("blobs", "is_setup", "lock", "serde", "storage", "writes"),
    "Store": ("_data", "embeddings", "ttl_config"),
    "StateGraph": (
        "branches",
        "channels",
        "input_channels",
        "interrupt_after_nodes",
        "interrupt_before_nodes",
        "output_channels",
        "stream_channels",
        "waiting_edges",
    ),
}
_FOR_PROVIDER = "Build the model with LangChain's init_chat_model or its own class, and pass that."


def findings_in(usage: Usage) -> Iterator[Finding]:
    yield from _keywords(usage)
    yield from _model_names(usage)
    yield from _methods(usage)
    yield from _members(usage)
    yield from _template_formats(usage)
    yield from _callables(usage)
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
                yield from _engine_options(usage, cell, call, call.func.attr)
                continue
            accepted = keywords_of(method)
            if accepted is None and owner == "CompiledStateGraph" and call.func.attr in _RUN_METHODS:
                accepted = {each.arg for each in call.keywords if each.arg and each.arg not in _RUN_OPTIONS}
            yield from _unknown_keywords(usage, cell, call, f"{owner}.{call.func.attr}", accepted)


def _engine_options(usage: Usage, cell: int | None, call: ast.Call, method: str) -> Iterator[Finding]:
    """For an owner whose class is not plain, as with `self.builder` or after `graph = graph.compile()`."""
    if usage.names & {"StateGraph", *AGENTS}:
        for keyword, line in _keywords_given(usage, call):
            if keyword in _ENGINE_OPTIONS.get(method, ()):
                yield Finding(line, f"toolbind's {method} does not take {keyword}=", "Remove it.", cell)


def _callables(usage: Usage) -> Iterator[Finding]:
    if "RunnableCallable" not in usage.names:
        return
    try:
        from toolbind.langchain.graphs import RunnableCallable
    except ImportError:  # The adapter needs langchain-core
        return
    for cell, call in usage.code.nodes(ast.Call):
        if (usage.code.full_name(call.func) or "").endswith(".RunnableCallable"):
            yield from _unknown_keywords(usage, cell, call, "RunnableCallable", keywords_of(RunnableCallable))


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
        if owner and method not in _ENGINE_MEMBERS and _lacks(getattr(toolbind, owner), method):
            yield Finding(call.lineno, f"toolbind's {owner} has no {method}()", "Replace the call.", cell)


def _lacks(owner: object, method: str) -> bool:
    if not isinstance(owner, type) or hasattr(owner, "__getattr__"):
        return False
    return not hasattr(owner, method) and method not in getattr(owner, "__field_names__", ())


def _members(usage: Usage) -> Iterator[Finding]:
    if not usage.names:
        return
    for cell, node in usage.code.nodes(ast.Attribute):
        if node.attr in _ENGINE_MEMBERS and ast.unparse(node.value) != "self":
            yield Finding(node.lineno, f"toolbind has no {node.attr}", _ENGINE_MEMBERS[node.attr], cell)
        for kind, attributes in _ATTRIBUTES.items():
            owner = usage.class_of(node.value) if node.attr in attributes else None
            if owner and owner.endswith(kind):
                yield Finding(node.lineno, f"toolbind's {owner} has no {node.attr}", "Use its methods.", cell)
    for cell, line, key in _keys_read(usage):
        if key in _CHECKPOINT_KEYS:
            yield Finding(line, f"toolbind's checkpoints have no {key}", "They have id, ts and channel_values.", cell)


def _keys_read(usage: Usage) -> Iterator[tuple[int | None, int, object]]:
    """The cell, the line and the key of each `x["key"]` and `x.get("key")`."""
    keys = [(cell, node.slice) for cell, node in usage.code.nodes(ast.Subscript)]
    for cell, call in usage.code.nodes(ast.Call):
        if isinstance(call.func, ast.Attribute) and call.func.attr == "get" and call.args:
            keys.append((cell, call.args[0]))
    for cell, key in keys:
        if isinstance(key, ast.Constant):
            yield cell, key.lineno, key.value


def _template_formats(usage: Usage) -> Iterator[Finding]:
    if not any(name.endswith("PromptTemplate") for name in usage.names):
        return
    for cell, keyword in usage.code.nodes(ast.keyword):
        if keyword.arg == "template_format" and ast.unparse(usage.code.value_of(keyword.value)) != "'f-string'":
            advice = "Write it with {name}, or use --move engine."
            yield Finding(keyword.lineno, "toolbind's prompts have no template_format but f-string", advice, cell)


def internals_in(usage: Usage) -> Iterator[Finding]:
    if "ToolNode" not in usage.names:
        return
    used = [(cell, node.lineno, node.attr) for cell, node in usage.code.nodes(ast.Attribute)]
    used += [(cell, node.lineno, str(node.value)) for cell, node in usage.code.nodes(ast.Constant)]  # For `getattr`
    for cell, line, name in used:
        if name in _TOOL_NODE_INTERNALS:
            yield Finding(line, f"{name} is internal to LangGraph's ToolNode", "Use its public arguments.", cell)


def _remaining_steps(usage: Usage) -> Iterator[Finding]:
    """The `AgentState` of LangGraph's older agent has this key, and that of `create_agent` does not."""
    if "AgentState" not in usage.names or "RemainingSteps" in usage.names:
        return
    for cell, line, key in _keys_read(usage):
        if key == "remaining_steps":
            advice = "Add 'remaining_steps: RemainingSteps' to the state."
            yield Finding(line, "toolbind's AgentState has no remaining_steps", advice, cell)
