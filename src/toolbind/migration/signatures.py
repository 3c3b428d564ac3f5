"""The keywords that toolbind's classes and functions take, read from the objects themselves."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable
from importlib import import_module

import toolbind
from toolbind.models.providers.hosts import PROVIDERS
from toolbind.tools.function import ToolOptions
from toolbind.util.fields import Fields

_OLDER_NAMES = {"config_schema", "input", "output"}  # `StateGraph` takes them from its `**`


def keywords_of(function: Callable[..., object]) -> set[str] | None:
    """None if it takes any, or if that cannot be told."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    named = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
    for each in parameters:
        if each.kind is each.VAR_KEYWORD:
            others = _other_keywords(function, str(each.annotation))
            return None if others is None else named | others
    return named


def _other_keywords(function: Callable[..., object], annotation: str) -> set[str] | None:
    """What it accepts in its `**` parameter."""
    if isinstance(function, type) and issubclass(function, Fields):
        return {*function.__field_names__, *function.__aliases__}
    if function is toolbind.StateGraph:
        return _OLDER_NAMES
    if function in (toolbind.tool, toolbind.StructuredTool.from_function):
        named = inspect.signature(toolbind.StructuredTool.from_function).parameters
        return {*named, *ToolOptions.__annotations__, *toolbind.StructuredTool.__field_names__}
    unpacked = re.fullmatch(r"Unpack\[(\w+)\]", annotation)
    if unpacked is None:
        return None
    defined = function.__init__ if isinstance(function, type) else function  # type: ignore[misc]
    options = getattr(sys.modules[defined.__module__], unpacked[1], None)
    return set(options.__annotations__) if options else None


def model_class(model: str, provider: str | None) -> type[Fields] | None:
    """The class that `init_chat_model` would build. None for a provider that toolbind lacks."""
    prefix = (provider or model.partition(":")[0]).strip().lower().replace("-", "_")
    if prefix == "local":
        return toolbind.ChatLocal
    rows = [row for name, row in PROVIDERS.items() if prefix == name or prefix in row.synonyms]
    if provider is None:
        rows += [row for row in PROVIDERS.values() if row.model_names and re.match(row.model_names, model)]
    if not rows:
        return None
    module, _, class_name = rows[0].model_class.rpartition(".")
    found: type[Fields] = getattr(import_module(f"toolbind.models.{module}"), class_name)
    return found
