"""What can be learnt of a user's function without calling it."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping


def read_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """As `inspect.signature` gives them, also if a hint names a type that does not exist, or not yet."""
    if sys.version_info >= (3, 14):  # Hints are evaluated when they are read. An unknown name becomes a `ForwardRef`
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters


def parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    try:
        return read_parameters(function)
    except (TypeError, ValueError):  # Many built-ins have no signature
        return {}


def is_async_callable(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
