"""Uses of LangGraph's savers and stores that toolbind's do not support."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from toolbind.migration.edits import Finding
from toolbind.migration.usage import Usage

DATABASE = re.compile(r"(Async)?(Sqlite|Postgres)(Saver|Store)")

_TAKE_LIFETIMES = ("put", "aput", "from_conn_string")
_QUERY = re.compile(
    r"(?is)\s*(?:select|delete|update|insert|truncate|with)\b"
    r".*?(?:\b(?:from|join|into|table)\b|(?<=update)|(?<=truncate))\s+(?:\w+\.)?\"?"
    r"(checkpoints|checkpoint_writes|checkpoint_blobs|writes|store)\b"
)
_FOR_QUERY = "Use the saver's list_threads, list and delete_thread, or the store's search."
_FOR_EMBEDDER = "Pass the embedder itself, such as LangChain's init_embeddings(name)."


def findings_in(usage: Usage, moves_database: bool) -> Iterator[Finding]:
    yield from _subclasses(usage)
    if _has_store(usage):
        yield from _lifetimes(usage)
        yield from _embedder_names(usage)
    if moves_database:
        yield from _queries(usage)


def _has_store(usage: Usage) -> bool:
    return any(name.endswith(("Store", "Runtime")) or name == "get_store" for name in usage.names)


def _subclasses(usage: Usage) -> Iterator[Finding]:
    for cell, definition in usage.code.nodes(ast.ClassDef):
        methods = {each.name for each in definition.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)}
        for base in definition.bases:
            name = usage.name_of(base) or ""
            if name.endswith("Saver"):
                problem = f"toolbind will not call the put and get methods of {definition.name}"
                yield Finding(definition.lineno, problem, "Use InMemorySaver, SqliteSaver or PostgresSaver.", cell)
            elif name == "BaseStore" or (name.endswith("Store") and methods & {"batch", "abatch"}):
                problem = f"toolbind will not send put, get and search through the batch method of {definition.name}"
                yield Finding(definition.lineno, problem, "Use InMemoryStore, SqliteStore or PostgresStore.", cell)


def _lifetimes(usage: Usage) -> Iterator[Finding]:
    for cell, call in usage.code.nodes(ast.Call):
        name = usage.name_of(call.func) or ""
        if isinstance(call.func, ast.Attribute):
            owner = usage.name_of(call.func.value) or usage.class_of(call.func.value) or ast.unparse(call.func.value)
            name = owner if call.func.attr in _TAKE_LIFETIMES else name
        if not re.search(r"(?i)store(\(\))?$|^PutOp$", name):
            continue
        for keyword in call.keywords:
            if keyword.arg == "ttl" and ast.unparse(keyword.value) != "None":
                advice = "Remove it, and delete old items by their updated_at."
                yield Finding(keyword.lineno, "toolbind's stores do not take ttl=", advice, cell)


def _embedder_names(usage: Usage) -> Iterator[Finding]:
    given = [(cell, each.value) for cell, each in usage.code.nodes(ast.keyword) if each.arg == "embed"]
    for cell, options in usage.code.nodes(ast.Dict):
        for key, value in zip(options.keys, options.values, strict=True):
            if isinstance(key, ast.Constant) and key.value == "embed":
                given.append((cell, value))
    for cell, value in given:
        if usage.is_text(value):
            yield Finding(value.lineno, "toolbind's stores do not take an embedder's name", _FOR_EMBEDDER, cell)


def _queries(usage: Usage) -> Iterator[Finding]:
    """They would fail on a new database, and on the old one silently miss every later turn."""
    for cell, node in usage.code.nodes(ast.Constant):
        found = _QUERY.match(node.value) if isinstance(node.value, str) else None
        if found and (found[1].lower() != "store" or re.search(r"(?i)\bprefix\b", found.string)):
            yield Finding(node.lineno, f"toolbind does not write LangGraph's table {found[1]}", _FOR_QUERY, cell)
