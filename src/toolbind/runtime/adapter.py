"""The seam to `toolbind.langchain`, which is a higher layer and is imported only for a program that mixes the two."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module
from typing import Any


def is_langchains(value: object) -> bool:
    """Whether this is an instance of a class of LangChain or LangGraph. Nothing is imported to tell."""
    if "langchain_core" not in sys.modules:
        return False
    return any(
        base.__module__.startswith(("langchain_core.", "langgraph.", "langchain.")) for base in type(value).__mro__
    )


def is_langchain_loaded() -> bool:
    return "langchain_core.messages" in sys.modules


@cache
def adapter(module: str) -> Any:
    return import_module(f"toolbind.langchain.{module}")
