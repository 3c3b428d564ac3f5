"""Why a project cannot move whole. Any doubt counts, since the engine-only move leaves more as it was."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import toolbind
from toolbind.migration.files import SourceFile
from toolbind.migration.names import TOOLBIND_NAMES, Move
from toolbind.migration.packages import GRAPH_BUILDERS, package_of
from toolbind.migration.plan import Plan
from toolbind.migration.project import Project
from toolbind.migration.usage import Usage

_TRACING_VARIABLES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")
_TRACING_ON = re.compile(rf"(?im)^[^#\r\n]*\b({'|'.join(_TRACING_VARIABLES)})\W{{1,9}}true")
_SETTINGS_FILES = (".env", ".env.*", "*.env", "*compose*.y*ml", "Dockerfile")
_TRACING = "LangSmith tracing is turned on, and toolbind's own models do not report to it"

# toolbind supports subclasses of these, as long as they use none of pydantic's machinery
_OPEN_CLASSES = ("BaseChatModel", "BaseTool", "ToolException", "InjectedToolArg", "RunnableConfig")
_PYDANTIC_DECORATOR = re.compile(r"pydantic\..*(validator|serializer|computed_field)")
# Of LangChain's messages, models, prompts, tools and runnables. They count if toolbind lacks them
_MEMBERS = [
    "abatch_as_completed",
    "aformat",
    "aformat_messages",
    "aformat_prompt",
    "agenerate",
    "agenerate_prompt",
    "as_tool",
    "atransform",
    "batch_as_completed",
    "configurable_alternatives",
    "configurable_fields",
    "content_blocks",
    "generate_prompt",
    "get_input_schema",
    "get_num_tokens",
    "get_num_tokens_from_messages",
    "get_output_schema",
    "get_prompts",
    "get_token_ids",
    "input_schema",
    "lc_attributes",
    "lc_id",
    "openai_api_base",
    "openai_api_key",
    "optional_variables",
    "output_schema",
    "root_async_client",
    "root_client",
    "to_json",
    "tool_call_schema",
    "with_alisteners",
    "with_listeners",
    "with_types",
]
# Other objects have these too, so each counts only if its owner is spelled like LangChain's
_COMMON_MEMBERS = {
    **dict.fromkeys(("pick", "assign", "map"), r"(?i)(chain|runnable)\w*$|^Runnable(Lambda|Parallel)\(| \| "),
    **dict.fromkeys(("pretty_print", "pretty_repr"), r"(?i)(prompt|template)$"),
    **dict.fromkeys(("model_fields", "model_json_schema", "model_validate_json"), r"Message$"),
    "generate": r"(?i)(llm|model|chat)$",
    "prompt": r"\.messages\[.*\]$",
}


class Reason(NamedTuple):
    text: str
    path: Path | None = None
    line: int | None = None
    cell: int | None = None


def reasons_to_keep_langchain(project: Project) -> list[Reason]:
    whole = Plan(project, Move.WHOLE)
    engine = Plan(project, Move.ENGINE)
    reasons: list[Reason] = []
    for file in project.files:
        in_file = [*_spared_by_engine_move(file, whole, engine), *_doubts(file, whole, engine)]
        reasons += sorted(dict.fromkeys(in_file), key=lambda each: (each.cell or 0, each.line or 0))
    reasons += _tracing(project)
    for file in project.other_files:
        for each in whole.langchain_imports(file)[:1]:
            reasons.append(
                Reason("this file uses LangChain, and is not among the paths", file.path, each.line, each.cell)
            )
    return reasons


def has_moved_engine(project: Project) -> bool:
    files = [*project.files, *project.other_files]
    return any(each.module == Move.ENGINE.value for file in files for each in file.code.imports)


def _spared_by_engine_move(file: SourceFile, whole: Plan, engine: Plan) -> Iterator[Reason]:
    """What the whole move would break, and the other would not."""
    broken_anyway = {(each.cell, each.line, each.problem) for each in engine.findings(file)}
    for line, problem, _, cell in whole.findings(file):
        if (cell, line, problem) not in broken_anyway:
            text = problem.replace("was not migrated", "stays, and may need LangChain's objects")
            yield Reason(text, file.path, line, cell)


def _doubts(file: SourceFile, whole: Plan, engine: Plan) -> Iterator[Reason]:
    usage = whole.usage(file)
    imports = whole.langchain_imports(file)
    for each in imports:
        if package_of(each.module) in GRAPH_BUILDERS or each.name in ("AgentExecutor", "initialize_agent"):
            yield Reason(f"{each.full_name} needs LangChain's models and tools", file.path, each.line, each.cell)
    for each in file.code.imports:
        if each.module == Move.ENGINE.value and each.name and each.name not in TOOLBIND_NAMES:
            yield Reason(f"{each.name} is only in toolbind.langchain", file.path, each.line, each.cell)
    if not imports:
        return
    for cell, tree in file.code.trees.items():
        if tree is None:
            yield Reason("this code cannot be parsed, so its calls were not checked", file.path, 1, cell)
    for cell, call, model, _ in usage.model_names():
        if model is None:
            yield Reason("the model's provider is known only at run time", file.path, call.lineno, cell)
    yield from _subclasses(file, usage, engine.usage(file))
    for cell, node in file.code.nodes(ast.Attribute):
        if _is_missing_member(node):
            yield Reason(f"toolbind's objects have no {node.attr}", file.path, node.lineno, cell)
        elif _is_pydantic_use_of_message(node):
            yield Reason(f"toolbind's messages have no {node.attr}()", file.path, node.lineno, cell)


def _subclasses(file: SourceFile, whole: Usage, engine: Usage) -> Iterator[Reason]:
    for cell, definition in file.code.nodes(ast.ClassDef):
        for base in definition.bases:
            name = whole.name_of(base)
            if not name or engine.name_of(base):
                continue
            if name not in _OPEN_CLASSES:
                yield Reason(f"{definition.name} subclasses LangChain's {name}", file.path, definition.lineno, cell)
            elif _has_validators(file, definition):
                text = f"{definition.name} has pydantic validators, and toolbind's {name} is not a pydantic model"
                yield Reason(text, file.path, definition.lineno, cell)


def _has_validators(file: SourceFile, definition: ast.ClassDef) -> bool:
    names = (file.code.full_name(node) for node in ast.walk(definition) if isinstance(node, ast.Name | ast.Attribute))
    return any(_PYDANTIC_DECORATOR.fullmatch(name or "") for name in names)


def _is_missing_member(node: ast.Attribute) -> bool:
    if node.attr in _MEMBERS:
        owners = (toolbind.AIMessage, toolbind.BaseChatModel, toolbind.BaseTool, toolbind.ChatPromptTemplate)
        return not any(hasattr(each, node.attr) for each in owners)
    return node.attr in _COMMON_MEMBERS and bool(re.search(_COMMON_MEMBERS[node.attr], ast.unparse(node.value)))


def _is_pydantic_use_of_message(node: ast.Attribute) -> bool:
    """Types are not known here, so a message is known by its variable's name."""
    if node.attr not in ("dict", "json", "copy", "model_dump_json") or hasattr(toolbind.AIMessage, node.attr):
        return False
    return bool(re.search(r"(?i)(^m|msg|message|messages\W*\[-?\w+\])$", ast.unparse(node.value)))


def _tracing(project: Project) -> Iterator[Reason]:
    for variable in _TRACING_VARIABLES:
        if os.environ.get(variable, "").lower() == "true":
            yield Reason(f"{variable} in the environment: {_TRACING}")
    for path, text in project.settings(*_SETTINGS_FILES):
        if _TRACING_ON.search(text):
            yield Reason(_TRACING, path)
    for file in project.files:
        if any(map(_TRACING_ON.search, file.code.cells.values())):
            yield Reason(_TRACING, file.path)
