"""The models that a server was started with: those that it was given, and those that its graphs refer to."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace

from toolbind.agents.model_node import ModelLike, to_model
from toolbind.engine.program import Compiled
from toolbind.journal.timeline.turns import model_key
from toolbind.models.base import BaseChatModel
from toolbind.models.providers.choosing import UnchosenModel
from toolbind.runtime.adapter import is_langchains
from toolbind.util.values import JsonObject

_MAX_VISITED = 50_000
_MAX_ITEMS = 1000  # A larger collection is data


class Models:
    """They are found once, at the start. One that a run builds later may hold a user's own key."""

    def __init__(self, definitions: Iterable[object], given: Iterable[ModelLike]) -> None:
        self.by_name: dict[str, BaseChatModel] = {}
        self._names_by_key: dict[str, str] = {}
        for model in [*_models_in(definitions), *map(_as_plain_model, given)]:
            self._add(model)

    def _add(self, model: BaseChatModel) -> None:
        key = model_key(model)
        if key in self._names_by_key:
            return
        name = model.__backend__().model_name or model.get_name()
        numbered = (f"{name} ({number})" for number in count(2))
        while name in self.by_name:
            name = next(numbered)
        self.by_name[name] = model
        self._names_by_key[key] = name

    def name_for(self, entry: JsonObject) -> str | None:
        """The one that made this call. Of a model of LangChain's that a node invokes, only the name is on record."""
        if "model_key" in entry:
            return self._names_by_key.get(entry["model_key"])
        name: str = entry["name"]
        is_the_only_one = name in self.by_name and f"{name} (2)" not in self.by_name
        return name if is_the_only_one and self.by_name[name].__is_adopted__ else None


def _as_plain_model(given: ModelLike) -> BaseChatModel:
    model: object = to_model(given)
    if not isinstance(model, BaseChatModel):
        raise ValueError(f"models takes chat models with nothing bound, or their names, and not {given!r:.80}.")
    return model


def _models_in(roots: Iterable[object]) -> Iterator[BaseChatModel]:
    """The nearest first. It reads attributes and variables, and calls nothing."""
    waiting = deque(roots)
    seen: dict[int, object] = {}
    while waiting and len(seen) < _MAX_VISITED:
        value = waiting.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if not _is_model(value):
            waiting.extend(_referred_to(value))
        elif not isinstance(value, UnchosenModel):
            yield to_model(value)  # type: ignore[arg-type]


def _is_model(value: object) -> bool:
    kind = type(value)  # Not `isinstance`, which asks a lazy proxy for its class
    is_theirs = any(base.__name__ == "BaseChatModel" for base in kind.__mro__) and is_langchains(value)
    return issubclass(kind, BaseChatModel) or is_theirs


def _referred_to(value: object) -> Iterable[object]:
    kind = type(value)
    if issubclass(kind, dict | list | tuple | FunctionType | MethodType | partial | Compiled):
        return _parts_of(value)
    if isinstance(value, type) and kind.__module__ in ("builtins", "abc"):
        return [] if _is_plumbing(value.__module__) else list(vars(value).values())
    if _package_of(kind.__module__) in sys.stdlib_module_names and kind is not SimpleNamespace:
        return []
    return [kind, *_attributes_of(value)]


def _attributes_of(value: object) -> Iterator[object]:
    with suppress(AttributeError):
        yield from list(object.__getattribute__(value, "__dict__").values())
    for slot in vars(type(value)).values():
        if type(slot) is MemberDescriptorType:
            with suppress(AttributeError):
                yield slot.__get__(value)


def _parts_of(value: object) -> Iterable[object]:
    match value:
        case Compiled():
            nodes = value.program.nodes.values()
            return [*(node.source for node in nodes), *(branch.router for node in nodes for branch in node.branches)]
        case dict() if dict.__len__(value) <= _MAX_ITEMS:  # Not a subclass's own methods
            return list(dict.values(value))
        case list() if list.__len__(value) <= _MAX_ITEMS:
            return list.copy(value)
        case tuple() if tuple.__len__(value) <= _MAX_ITEMS:
            return tuple.__iter__(value)
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__self__, value.__func__]
        case FunctionType():
            return _variables_of(value)
    return []


def _variables_of(function: FunctionType) -> Iterator[object]:
    yield function.__defaults__
    yield function.__kwdefaults__
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that has no value yet
            yield cell.cell_contents
    if _is_plumbing(function.__module__):
        return
    names = _names_in(function.__code__)
    for name in names:
        value = function.__globals__.get(name)
        if type(value) is not ModuleType:
            yield value
        elif not _is_plumbing(value.__name__):  # As in `settings.model`
            yield [vars(value).get(attribute) for attribute in names]


def _names_in(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _is_plumbing(module: object) -> bool:
    """Its globals hold no program's model."""
    return _package_of(module) in ("toolbind", "pydantic") or _package_of(module) in sys.stdlib_module_names


def _package_of(module: object) -> str:
    return str(module).partition(".")[0]
