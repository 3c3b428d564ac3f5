"""A graph's state: its keys, their reducers, and how writes change it."""

from __future__ import annotations

import copy
import dataclasses
import operator
import warnings
from collections import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, NotRequired, Required, TypeAlias, TypedDict, get_args, get_origin, get_type_hints

from toolbind.control import Overwrite
from toolbind.errors import GraphDefinitionError, InvalidUpdateError, did_you_mean
from toolbind.messages.reducer import add_messages, with_ids
from toolbind.messages.types import AnyMessage

ROOT = "__root__"  # The one key of a state that is not a record, such as a plain list

Values: TypeAlias = dict[str, Any]
Writes: TypeAlias = list[tuple[str, Any]]


@dataclasses.dataclass(frozen=True)
class Managed:
    """Marks a key that the engine computes from the number of steps left."""

    compute: Callable[[int], Any]


RemainingSteps: TypeAlias = Annotated[int, Managed(int)]
IsLastStep: TypeAlias = Annotated[bool, Managed(lambda remaining: remaining == 1)]


class MessagesState(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


_CONCRETE = {abc.Sequence: list, abc.MutableSequence: list, abc.Set: set, abc.MutableSet: set}
_CONCRETE |= {abc.Mapping: dict, abc.MutableMapping: dict}


def hints_of(schema: Any) -> dict[str, Any]:
    """The keys of a TypedDict, a dataclass or a pydantic model, with their types. Empty for anything else."""
    if not isinstance(origin := get_origin(schema) or schema, type) or get_origin(schema) is Annotated:
        return {}
    if hasattr(origin, "__pydantic_fields__") and not dataclasses.is_dataclass(origin):
        fields = origin.__pydantic_fields__.items()
        return {key: Annotated[info.annotation, None, *info.metadata] for key, info in fields}
    try:
        hints = get_type_hints(origin, include_extras=True)
    except NameError as error:
        raise GraphDefinitionError(f"A type in {origin.__name__} cannot be resolved: {error}.") from None
    return {key: hint for key, hint in hints.items() if "ClassVar" not in str(get_origin(hint))}


def record_type(name: str, hints: dict[str, Any]) -> Any:
    return TypedDict(name, hints)  # type: ignore[operator]


def _unwrap(hint: Any) -> tuple[Any, list[Any]]:
    markers: list[Any] = []
    while get_origin(hint) in (Annotated, Required, NotRequired):
        hint, *more = get_args(hint)
        markers = more + markers
    return hint, markers


class Shape:
    """A schema as a view of the state: which keys it shows, and as what kind of object."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema
        is_record = hasattr(schema, "__total__") or dataclasses.is_dataclass(schema)
        self.hints = hints_of(schema) or ({} if is_record else {ROOT: schema})
        self.managed = {
            key: marker for key, hint in self.hints.items() for marker in _unwrap(hint)[1] if type(marker) is Managed
        }
        self.keys = [key for key in self.hints if key not in self.managed]
        self.is_root = ROOT in self.hints
        self.is_dict = self.is_root or issubclass(get_origin(schema) or schema, dict)

    def pick(self, values: Values) -> Any:
        return values.get(ROOT) if self.is_root else {key: values[key] for key in self.keys if key in values}

    def view(self, values: Values, remaining_steps: int) -> Any:
        picked = self.pick(values)
        for key, managed in self.managed.items():
            picked[key] = managed.compute(remaining_steps)
        return picked if self.is_dict else self.schema(**picked)


class Channels:
    """Every key that any of a graph's schemas declares."""

    def __init__(self) -> None:
        self.keys: dict[str, None] = {}
        self.managed: set[str] = set()
        self.reducers: dict[str, Callable[[Any, Any], Any]] = {}
        self.blanks: dict[str, Callable[[], Any]] = {}

    def add(self, shape: Shape) -> None:
        self.managed.update(shape.managed)
        for key in shape.keys:
            self.keys[key] = None
            hint, markers = _unwrap(shape.hints[key])
            reducer = next((each for each in reversed(markers) if callable(each) and not isinstance(each, type)), None)
            if reducer is None:
                continue
            if self.reducers.setdefault(key, reducer) is not reducer and "<lambda>" not in repr(reducer):
                raise GraphDefinitionError(f"The state key {key!r} is declared with two different reducers.")
            kind = get_origin(hint) or hint
            try:
                (blank := _CONCRETE.get(kind, kind))()
            except Exception:
                continue  # Such a key takes its first write as it is
            self.blanks[key] = blank

    def start(self, stored: Values | None = None) -> Values:
        return {key: blank() for key, blank in self.blanks.items()} | (stored or {})

    def pick(self, values: Values) -> Any:
        return values.get(ROOT) if ROOT in self.keys else {key: values[key] for key in self.keys if key in values}

    def writes_in(self, update: Any, who: str, quiet: bool = False, only: Iterable[str] | None = None) -> Writes:
        """An update as writes to known keys. Others are dropped, with a warning unless `quiet`."""
        if update is None:
            return []
        known = self.keys if only is None else only
        writes = []
        for key, value in [(ROOT, update)] if ROOT in self.keys else _pairs(update, who):
            if key in known:
                # Ids are given once, so that streams, routers and the journal all see the same messages
                is_chat = self.reducers.get(key) is add_messages and not _is_overwrite(value)
                if is_chat:
                    messages = with_ids(value)
                    value = messages if isinstance(value, list) or len(messages) != 1 else messages[0]
                writes.append((key, value))
            elif not quiet and key not in self.keys and key not in self.managed:
                hint = did_you_mean(key, self.keys)
                warnings.warn(f"{who} has the key {key!r}, which is not in the state.{hint}", stacklevel=2)
        return writes

    def apply(self, values: Values, writes: Writes) -> Values:
        """The state after one step's writes. The one before is left as it was."""
        result = values.copy()
        grouped: dict[str, list[Any]] = {}
        for key, value in writes:
            grouped.setdefault(key, []).append(value)
        for key, updates in grouped.items():
            forced = [update for update in updates if _is_overwrite(update)]
            if len(forced) > 1 or (len(updates) > 1 and key not in self.reducers):
                raise InvalidUpdateError(
                    f"The state key {key!r} got {len(updates)} values in one step. "
                    "To combine them, give it a reducer, as in Annotated[list, operator.add]."
                )
            if forced:
                result[key] = forced[0].value if isinstance(forced[0], Overwrite) else forced[0]["__overwrite__"]
            elif key not in self.reducers:
                result[key] = updates[0]
            else:
                result[key] = _reduce(self.reducers[key], result[key] if key in result else updates.pop(0), updates)
        return result


def _is_overwrite(value: Any) -> bool:
    return type(value) is Overwrite or (type(value) is dict and len(value) == 1 and "__overwrite__" in value)


def _reduce(reducer: Callable[[Any, Any], Any], value: Any, updates: list[Any]) -> Any:
    if reducer is not operator.add and reducer is not add_messages:
        value = copy.copy(value) if isinstance(value, list | dict | set) else value  # It may work in place
    elif len(updates) > 1 and all(type(update) is list for update in updates):
        updates = [[item for update in updates for item in update]]  # Linear, where one by one is quadratic
    for update in updates:
        value = reducer(value, update)
    return value


def _pairs(update: Any, who: str) -> Iterable[tuple[str, Any]]:
    if isinstance(update, dict | Mapping):
        return update.items()
    if dataclasses.is_dataclass(update) and not isinstance(update, type):
        return [(field.name, getattr(update, field.name)) for field in dataclasses.fields(update)]
    if hasattr(update, "model_fields_set"):
        fields, given = type(update).model_fields, update.model_fields_set
        return [(k, v) for k, v in update if v is not None or k in given or fields[k].default is not None]
    if isinstance(update, list | tuple) and all(type(pair) is tuple and len(pair) == 2 for pair in update):
        return update
    raise InvalidUpdateError(f"{who} must be a dict of state keys, a Command or None, not {update!r:.200}.")
