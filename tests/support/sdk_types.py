"""Checks a request against the request types of an official SDK."""

import collections.abc
import functools
import types
import typing

import typing_extensions

hints_of = functools.cache(lambda kind: typing_extensions.get_type_hints(kind, include_extras=True))


def faults(value, hint, path="body"):
    """Stricter than pydantic, which lets unknown keys and lazy iterables pass."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return faults(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, member, path) for member in arguments), key=len)
    if typing_extensions.is_typeddict(hint) and isinstance(value, dict):
        hints = hints_of(hint)
        required = {key for key, inner in hints.items() if typing.get_origin(inner) is typing.Required}
        found = [
            f"{path}.{key} is missing or unknown" for key in (required - value.keys()) | (value.keys() - hints.keys())
        ]
        return found + [
            f for key in value.keys() & hints.keys() for f in faults(value[key], hints[key], f"{path}.{key}")
        ]
    if origin is typing.Literal:
        fits = value in arguments
    elif origin in (dict, collections.abc.Mapping):
        fits = isinstance(value, dict)
    elif origin and isinstance(value, list):
        return [fault for index, item in enumerate(value) for fault in faults(item, arguments[0], f"{path}[{index}]")]
    else:
        fits = hint in (object, type(value)) or (hint is float and type(value) is int)
    return [] if fits else [f"{path} = {value!r:.60} is not {hint!s:.60}"]
