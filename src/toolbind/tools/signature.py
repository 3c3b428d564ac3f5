"""What a tool takes: the schema for the model, the validator for its calls, and the injected parameters."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache, partial
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypeAlias, get_type_hints

from toolbind.errors import ToolArgumentsError, ToolDefinitionError
from toolbind.tools.coerce import fit_arguments
from toolbind.tools.dialects import standardised
from toolbind.tools.docstrings import split_docstring
from toolbind.tools.injection import INJECTED_TYPES, InjectedState, InjectedToolArg, ToolRuntime, injector_for
from toolbind.tools.plain_types import is_plain_default, plain_type
from toolbind.tools.schema import Schema, describe, tidy, without_other_names
from toolbind.tools.unions import may_lose_keys, validate_losing_nothing
from toolbind.util.functions import read_parameters
from toolbind.util.values import clone, strict_json

if TYPE_CHECKING:
    from jsonschema.protocols import Validator
    from pydantic import BaseModel, TypeAdapter

Arguments: TypeAlias = dict[str, Any]

MAX_REPORTED_PROBLEMS = 8
LOCAL_NAMES = "__toolbind_locals__"  # On a function: the names that its postponed hints may refer to

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(eq=False, repr=False)
class Signature:
    schema: Schema
    check: Callable[[Arguments], Arguments]  # The validator alone, which repairs nothing
    description: str = ""
    injected: dict[str, InjectedToolArg] = field(default_factory=dict)
    has_default: set[str] = field(default_factory=set)
    positional: dict[str, object] = field(default_factory=dict)  # Positional-only parameters, with their defaults
    parameters: dict[str, tuple[object, object]] = field(default_factory=dict)  # A function's: each type and default
    accepted: Schema = field(init=False)  # `schema`, with the aliases that it does not show

    def __post_init__(self) -> None:
        self.accepted = self.schema
        self.schema = without_other_names(self.schema)

    def validate(self, args: Arguments) -> Arguments:
        """Real Python values for the body. Raises `ToolArgumentsError`."""
        fitted, _repairs = fit_arguments(args, self.accepted)
        return self.check(fitted)

    def validate_call(self, args: object) -> Arguments:
        """Like `validate`, but leaves out the injected arguments that the program has added to the call by hand."""
        if not isinstance(args, dict):
            raise ToolArgumentsError("arguments: expected an object")
        if self.injected:
            args = {name: value for name, value in args.items() if name not in self.injected}
        return self.validate(args)

    def inject(self, tool_name: str, args: Mapping[str, object], runtime: ToolRuntime) -> Arguments:
        """The injected arguments: those that the program has added to `args`, and the rest from the run."""
        injected = {}
        for name, injector in self.injected.items():
            if name in args:
                injected[name] = args[name]
                continue
            value = injector.value(runtime)
            if value is None and name in self.has_default:
                continue
            is_empty_state_field = isinstance(injector, InjectedState) and runtime.state is not None
            if value is None and not is_empty_state_field:
                raise ValueError(
                    f"The tool {tool_name!r} needs a value for its injected parameter {name!r}. "
                    "Run it in a graph that has one, or add it to the arguments yourself."
                )
            injected[name] = value
        return injected

    def bind(self, body: Callable[..., object], arguments: Arguments) -> Callable[[], object]:
        if not self.positional:
            return partial(body, **arguments)
        keywords = dict(arguments)
        positional = [keywords.pop(name, default) for name, default in self.positional.items()]
        return partial(body, *positional, **keywords)

    def as_model(self, name: str) -> type[BaseModel]:
        """The parameters as a pydantic class, for programs that inspect a tool. Calls are not validated with it."""
        from pydantic import BaseModel, create_model

        allowed: Arguments = {
            key: definition
            for key, definition in self.parameters.items()
            if not key.startswith("_") and not hasattr(BaseModel, key)
        }
        model = create_model(name, __config__={"arbitrary_types_allowed": True, "defer_build": True}, **allowed)
        shown = {"title": name, "description": self.description, **self.schema}
        model.model_json_schema = lambda *args, **kwargs: clone(shown)  # type: ignore[method-assign]
        return model


def read_signature(
    function: Callable[..., object] | None, args_schema: object, *, skip_first: bool = False
) -> Signature:
    """From a function's hints and docstring, or from an explicit `args_schema` if there is one."""
    if function is None:
        return _from_schema(args_schema)
    parameters = list(read_parameters(function).values())
    if skip_first:
        del parameters[0]
    source = _documented(function)
    hints = _resolve_hints(source, parameters, are_needed=args_schema is None)
    injected = _injectors_in(hints)
    if args_schema is None:
        hidden = set(injected)
        if isinstance(function, partial):
            hidden.update(function.keywords)
        signature = _from_parameters([each for each in parameters if each.name not in hidden], hints)
    else:
        signature = _from_schema(args_schema)
    _add_docstring(signature, inspect.getdoc(source), injected)
    signature.injected.update(injected)
    signature.has_default = {each.name for each in parameters if each.default is not each.empty}
    signature.positional = {each.name: each.default for each in parameters if each.kind is each.POSITIONAL_ONLY}
    return signature


def return_hint(function: Callable[..., object]) -> object:
    source = _documented(function)
    returned = Parameter("returned", Parameter.KEYWORD_ONLY, annotation=inspect.signature(source).return_annotation)
    return _resolve_hints(source, [returned], are_needed=True)["returned"]


def _documented(function: Callable[..., object]) -> Callable[..., object]:
    """What has the hints and the docstring: the function inside a `partial`, or an object's `__call__`."""
    while isinstance(function, partial):
        function = function.func
    if inspect.isroutine(function):
        return function
    method: Callable[..., object] = function.__call__  # type: ignore[operator]
    return method if method.__doc__ else function


def _resolve_hints(function: Callable[..., object], parameters: list[Parameter], *, are_needed: bool) -> dict[str, Any]:
    """One by one, so that a type which exists only for type checkers does harm only where the schema needs it."""
    namespace = getattr(inspect.unwrap(function), "__globals__", None)
    if not namespace:
        namespace = getattr(inspect.getmodule(function), "__dict__", {})
    local_names = getattr(function, LOCAL_NAMES, {})
    hints = {}
    for each in parameters:
        annotation = Any if each.annotation is each.empty else each.annotation
        try:
            hints[each.name] = _evaluate(annotation, namespace, local_names)
        except NameError:
            hint = _with_unknown_names(annotation, namespace, local_names)
            if are_needed and not injector_for(hint):
                raise
            hints[each.name] = hint
    return hints


def _evaluate(annotation: object, namespace: dict[str, Any], local_names: dict[str, object]) -> object:
    if type(annotation) is type:
        return annotation
    holder = type("Hints", (), {"__annotations__": {"hint": annotation}})
    return get_type_hints(holder, namespace, local_names, include_extras=True)["hint"]


class _Unknown:
    """Stands for any type that only a type checker imports, with or without arguments."""

    def __class_getitem__(cls, arguments: object) -> type:
        return cls


def _with_unknown_names(annotation: object, namespace: dict[str, Any], local_names: dict[str, object]) -> object:
    """Enough of a hint to tell whether its parameter is injected, as in `ToolRuntime[Context]`."""
    names = dict(local_names)
    while True:
        try:
            return _evaluate(annotation, namespace, names)
        except NameError as error:
            if not error.name or error.name in names:
                return Any
            names[error.name] = INJECTED_TYPES.get(error.name, _Unknown)
        except (TypeError, AttributeError):  # Such as an attribute of a module that is not imported
            return Any


def _injectors_in(hints: Mapping[str, object]) -> dict[str, InjectedToolArg]:
    injectors = {name: injector_for(hint) for name, hint in hints.items()}
    return {name: injector for name, injector in injectors.items() if injector}


def _add_docstring(signature: Signature, docstring: str | None, injected: Iterable[str]) -> None:
    properties = signature.schema.get("properties", {})
    description, described = split_docstring(docstring, {*properties, *injected})
    signature.description = description or signature.description
    for name, schema in properties.items():
        if name in described and isinstance(schema, dict):
            present = schema.get("description", "")
            if described[name] not in present:
                schema["description"] = f"{described[name]} {present}".strip()


def _from_parameters(parameters: list[Parameter], hints: dict[str, Any]) -> Signature:
    return _from_plain_parameters(parameters, hints) or _from_any_parameters(parameters, hints)


def _from_plain_parameters(parameters: list[Parameter], hints: dict[str, Any]) -> Signature | None:
    properties = {}
    tests = {}
    for each in parameters:
        plain = plain_type(hints[each.name])
        has_default = each.default is not each.empty
        if plain is None or each.kind in _VARIADIC or (has_default and not is_plain_default(each.default)):
            return None
        properties[each.name] = {**plain.schema, "default": each.default} if has_default else plain.schema
        tests[each.name] = plain.accepts
    required = dict.fromkeys(each.name for each in parameters if each.default is each.empty)
    schema: Schema = {"properties": properties, "required": list(required), "type": "object"}
    if not required:
        del schema["required"]
    in_full = cache(lambda: _from_any_parameters(parameters, hints))

    def check(args: Arguments) -> Arguments:
        values = {name: args[name] for name, accepts in tests.items() if name in args and accepts(args[name])}
        if len(values) == len(args) and values.keys() >= required.keys():
            return clone(values)  # type: ignore[no-any-return]
        return in_full().check(args)

    return Signature(schema, check, parameters=_declared(parameters, hints))


def _declared(parameters: list[Parameter], hints: dict[str, Any]) -> dict[str, tuple[object, object]]:
    return {each.name: (hints[each.name], ... if each.default is each.empty else each.default) for each in parameters}


def _from_any_parameters(parameters: list[Parameter], hints: dict[str, Any]) -> Signature:
    from pydantic import ConfigDict
    from pydantic.fields import FieldInfo
    from typing_extensions import TypedDict

    named = [each for each in parameters if each.kind not in _VARIADIC]
    members: dict[str, object] = {}
    defaults: dict[str, object] = {}
    for each in named:
        if isinstance(each.default, FieldInfo):
            members[each.name] = Annotated[hints[each.name], each.default]
        elif each.default is not each.empty:
            members[each.name] = NotRequired[hints[each.name]]
            defaults[each.name] = each.default
        else:
            members[each.name] = hints[each.name]
    # Unlike a pydantic model, a TypedDict lets a parameter have any name
    arguments = TypedDict("Arguments", members)  # type: ignore[misc]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    arguments.__pydantic_config__ = ConfigDict(extra="allow" if takes_any else "ignore")  # type: ignore[attr-defined]
    adapter, schema = describe(arguments)
    schema = tidy(schema)
    _show_defaults(schema, defaults)

    mutable = {name: default for name, default in defaults.items() if type(default) in (list, dict)}
    has_union = may_lose_keys(schema)

    def check(args: Arguments) -> Arguments:
        values: Arguments = _check_types(adapter, args, has_union)
        if mutable:
            return {**clone(mutable), **values}  # Each call gets its own `= []`
        return values

    return Signature(schema, check, parameters=_declared(named, hints))


def _show_defaults(schema: Schema, defaults: Mapping[str, object]) -> None:
    from pydantic_core import to_jsonable_python

    for name, default in defaults.items():
        with suppress(KeyError, ValueError):  # The parameter has an alias, or JSON cannot hold its default
            schema["properties"][name]["default"] = strict_json(json.dumps(to_jsonable_python(default)))


def _from_schema(args_schema: object) -> Signature:
    if isinstance(args_schema, dict):
        return _from_json_schema(args_schema)
    return _from_class(args_schema)


def _from_class(cls: Any) -> Signature:
    model_fields = getattr(cls, "model_fields", {})
    hints = {name: Annotated[info.annotation, None, *info.metadata] for name, info in model_fields.items()}
    injected = _injectors_in(hints)
    if injected:
        from pydantic import create_model

        optional: Arguments = dict.fromkeys(injected, (Any, None))
        cls = create_model(cls.__name__, __base__=cls, __doc__=cls.__doc__, **optional)
    adapter, schema = describe(cls)
    schema = tidy(schema)
    if schema.get("type") != "object":
        raise ToolDefinitionError(f"args_schema must describe an object with named fields, and {cls!r} does not.")
    for name in injected:
        schema["properties"].pop(name, None)
    has_union = may_lose_keys(schema)

    def check(args: Arguments) -> Arguments:
        value = _check_types(adapter, args, has_union)
        if is_dataclass(value):
            return {each.name: getattr(value, each.name) for each in fields(value)}
        return {name: item for name, item in dict(value).items() if name not in injected}

    return Signature(schema, check, schema.pop("description", ""), injected)


def _check_types(adapter: TypeAdapter[Any], args: Arguments, has_union: bool) -> Any:
    try:
        # A body that changes its arguments must not change the history. A strict model would take no date as text.
        validate = partial(adapter.validate_python, clone(args), strict=False)
        return validate_losing_nothing(validate) if has_union else validate()
    except ValueError as error:
        problems = [(each["loc"], each["msg"]) for each in error.errors()]  # type: ignore[attr-defined]
        raise _arguments_error(problems) from None


def _from_json_schema(given: Schema) -> Signature:
    schema = {"type": "object", **standardised(clone(given))}

    @cache
    def validator() -> Validator:
        from toolbind.tools.validator import validator_for  # At the first call, since importing jsonschema is slow

        return validator_for(schema)

    def check(args: Arguments) -> Arguments:
        problems = [(each.absolute_path, each.message[:300]) for each in validator().iter_errors(args)]
        if problems:
            raise _arguments_error(problems)
        values: Arguments = clone(args)
        return values

    return Signature(schema, check, schema.get("description", ""))


def _arguments_error(problems: Iterable[tuple[Iterable[object], str]]) -> ToolArgumentsError:
    lines = [f"{'.'.join(map(str, place)) or 'arguments'}: {text}" for place, text in problems]
    return ToolArgumentsError("; ".join(lines[:MAX_REPORTED_PROBLEMS]))
