"""What a tool takes: the schema for the model, the validator for its calls, and the injected parameters."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache, partial
from typing import Annotated, Any, NotRequired, get_type_hints

from toolbind.errors import ToolArgumentsError, ToolDefinitionError
from toolbind.tools.coerce import fit_arguments
from toolbind.tools.docstrings import split_docstring
from toolbind.tools.injection import Injector, injector_for
from toolbind.tools.schema import Schema, describe, tidy, validator_for
from toolbind.util.values import clone, strict_json

MAX_REPORTED_PROBLEMS = 8


@dataclass
class Signature:
    schema: Schema
    check: Callable[[dict[str, Any]], dict[str, Any]]
    description: str = ""
    injected: dict[str, Injector] = field(default_factory=dict)
    injected_defaults: set[str] = field(default_factory=set)
    positional: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # A function's: each type and default

    def as_model(self, name: str) -> Any:
        """The parameters as a pydantic class, for programs that inspect a tool. Calls are not validated with it."""
        from pydantic import BaseModel, create_model

        fields: dict[str, Any] = {k: v for k, v in self.parameters.items() if k[0] != "_" and not hasattr(BaseModel, k)}
        model = create_model(name, __config__={"arbitrary_types_allowed": True, "defer_build": True}, **fields)
        shown = {"title": name, "description": self.description, **self.schema}
        model.model_json_schema = lambda *args, **kwargs: clone(shown)
        return model

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        """Real Python values for the body. Raises `ToolArgumentsError`."""
        return self.check(fit_arguments(args, self.schema)[0])


def read_signature(function: Callable[..., Any] | None, args_schema: Any, *, skip_first: bool = False) -> Signature:
    """From a function's hints and docstring, or from an explicit `args_schema` if there is one."""
    parameters = list(inspect.signature(function).parameters.values())[skip_first:] if function else []
    source = _unwrapped(function)
    hints = _hints(source, parameters)
    injected = {name: injector for name, hint in hints.items() if (injector := injector_for(hint))}
    if args_schema is None:
        fixed = function.keywords if isinstance(function, partial) else ()
        shown = [each for each in parameters if each.name not in injected and each.name not in fixed]
        signature = _from_parameters(shown, hints)
        named = [each for each in shown if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        signature.parameters = {p.name: (hints[p.name], ... if p.default is p.empty else p.default) for p in named}
    else:
        signature = _from_raw_schema(args_schema) if isinstance(args_schema, dict) else _from_class(args_schema)
    properties = signature.schema.get("properties", {})
    description, described = split_docstring(inspect.getdoc(source) if function else "", {*properties, *injected})
    for name, inner in properties.items():
        if name in described and isinstance(inner, dict) and described[name] not in inner.get("description", ""):
            inner["description"] = f"{described[name]} {inner.get('description', '')}".strip()
    signature.description = description or signature.description
    signature.injected.update(injected)
    signature.injected_defaults |= {each.name for each in parameters if each.default is not each.empty}
    signature.positional = {each.name: each.default for each in parameters if each.kind is each.POSITIONAL_ONLY}
    return signature


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    if function is None or inspect.isroutine(function):
        return function
    return function.__call__ if function.__call__.__doc__ else function


def _hints(function: Any, parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Resolved one by one, so that a return type which exists only for type checkers does no harm."""
    namespace = getattr(inspect.unwrap(function), "__globals__", None) or getattr(
        inspect.getmodule(function), "__dict__", {}
    )
    annotations = {each.name: Any if each.annotation is each.empty else each.annotation for each in parameters}
    holder = type("Hints", (), {"__annotations__": annotations})
    return get_type_hints(holder, namespace, getattr(function, "__toolbind_locals__", {}), include_extras=True)


def _from_parameters(parameters: list[inspect.Parameter], hints: dict[str, Any]) -> Signature:
    from pydantic import ConfigDict
    from pydantic.fields import FieldInfo
    from pydantic_core import to_jsonable_python
    from typing_extensions import TypedDict

    members: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    for each in parameters:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        hint = hints[each.name]
        if isinstance(each.default, FieldInfo):
            hint = Annotated[hint, each.default]
        elif each.default is not each.empty:
            hint, defaults[each.name] = NotRequired[hint], each.default
        members[each.name] = hint
    arguments = TypedDict("Arguments", members)  # type: ignore[misc]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    arguments.__pydantic_config__ = ConfigDict(extra="allow" if takes_any else "ignore")  # type: ignore[attr-defined]
    adapter, schema = describe(arguments)
    schema = tidy(schema)
    for name, default in defaults.items():
        with suppress(KeyError, ValueError):  # It has an alias, or JSON cannot hold it
            schema["properties"][name]["default"] = strict_json(json.dumps(to_jsonable_python(default)))
    mutable = {name: default for name, default in defaults.items() if type(default) in (list, dict)}

    def check(args: dict[str, Any]) -> dict[str, Any]:
        return {**clone(mutable), **_check_types(adapter, args)}  # Each call gets its own `= []`

    return Signature(schema, check if mutable else partial(_check_types, adapter))


def _from_class(cls: Any) -> Signature:
    hints = {
        name: Annotated[info.annotation, None, *info.metadata]
        for name, info in getattr(cls, "model_fields", {}).items()
    }
    injected = {name: injector for name, hint in hints.items() if (injector := injector_for(hint))}
    if injected:
        from pydantic import create_model

        optional: dict[str, Any] = dict.fromkeys(injected, (Any, None))
        cls = create_model(cls.__name__, __base__=cls, __doc__=cls.__doc__, **optional)
    adapter, schema = describe(cls)
    schema = tidy(schema)
    if schema.get("type") != "object":
        raise ToolDefinitionError(f"args_schema must describe an object with named fields, and {cls!r} does not.")
    for name in injected:
        schema["properties"].pop(name, None)

    def check(args: dict[str, Any]) -> dict[str, Any]:
        value = _check_types(adapter, args)
        if is_dataclass(value):
            return {each.name: getattr(value, each.name) for each in fields(value)}
        return {name: item for name, item in dict(value).items() if name not in injected}

    return Signature(schema, check, schema.pop("description", ""), injected)


def _check_types(adapter: Any, args: dict[str, Any]) -> Any:
    try:
        # A body that changes its arguments must not change the history. A strict model would take no date as text.
        return adapter.validate_python(clone(args), strict=False)
    except ValueError as error:
        problems = [(each["loc"], each["msg"]) for each in error.errors()]  # type: ignore[attr-defined]
        raise _refusal(problems) from None


def _from_raw_schema(raw: Schema) -> Signature:
    schema = {"type": "object", **clone(raw)}
    validator = cache(partial(validator_for, schema))

    def check(args: dict[str, Any]) -> dict[str, Any]:
        try:
            problems = [(each.absolute_path, each.message[:300]) for each in validator().iter_errors(args)]
        except Exception as error:
            raise ToolDefinitionError(f"The tool's JSON Schema cannot be used: {error!s:.300}") from None
        if problems:
            raise _refusal(problems)
        return clone(args)  # type: ignore[no-any-return]

    return Signature(schema, check, raw.get("description", ""))


def _refusal(problems: list[tuple[Any, str]]) -> ToolArgumentsError:
    lines = [f"{'.'.join(map(str, place)) or 'arguments'}: {text}" for place, text in problems[:MAX_REPORTED_PROBLEMS]]
    return ToolArgumentsError("; ".join(lines))
