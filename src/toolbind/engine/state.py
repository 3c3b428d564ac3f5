"""A graph's state: its keys, their reducers, and how writes change it."""

from __future__ import annotations

import copy
import dataclasses
import operator
import warnings
from collections import abc
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Annotated, Any, NotRequired, Required, TypeAlias, get_args, get_origin, get_type_hints

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses that of `typing`

from toolbind.control import Overwrite
from toolbind.errors import GraphDefinitionError, InvalidUpdateError, did_you_mean
from toolbind.messages.reducer import add_messages, with_ids
from toolbind.messages.types import AnyMessage

ROOT = "__root__"  # The one key of a state that is not a record, such as a plain list

Values: TypeAlias = dict[str, Any]
Writes: TypeAlias = list[tuple[str, Any]]
Reducer: TypeAlias = Callable[[Any, Any], object]


class Managed:
    """Marks a key that the engine computes from the number of steps left."""

    def __init__(self, compute: Callable[[int], object]) -> None:
        self.compute = compute


RemainingSteps: TypeAlias = Annotated[int, Managed(int)]
IsLastStep: TypeAlias = Annotated[bool, Managed(lambda remaining: remaining == 1)]


class MessagesState(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


_CONCRETE = {abc.Sequence: list, abc.MutableSequence: list, abc.Set: set, abc.MutableSet: set}
_CONCRETE |= {abc.Mapping: dict, abc.MutableMapping: dict}


def hints_of(schema: object) -> dict[str, object]:
    """The keys of a TypedDict, a dataclass or a pydantic model, with their types. Empty for anything else."""
    origin = get_origin(schema) or schema
    if origin is Annotated or not isinstance(origin, type):
        return {}
    if hasattr(origin, "__pydantic_fields__") and not dataclasses.is_dataclass(origin):
        fields = origin.__pydantic_fields__.items()
        return {key: Annotated[info.annotation, None, *info.metadata] for key, info in fields}
    try:
        hints = get_type_hints(origin, include_extras=True)
    except NameError as error:
        raise GraphDefinitionError(f"A type in {origin.__name__} cannot be resolved: {error}.") from None
    return {key: hint for key, hint in hints.items() if "ClassVar" not in str(get_origin(hint))}


def record_type(name: str, hints: dict[str, object]) -> type:
    return TypedDict(name, hints)  # type: ignore[operator, no-any-return]


def split_hint(hint: object) -> tuple[Any, list[object]]:
    """A key's plain type, and the markers that `Annotated` gives it."""
    markers: list[object] = []
    while get_origin(hint) in (Annotated, Required, NotRequired):
        hint, *more = get_args(hint)
        markers = more + markers
    return hint, markers


class Shape:
    """A schema as a view of the state: which keys it shows, and as what kind of object."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema
        self.hints = hints_of(schema)
        is_record = hasattr(schema, "__total__") or dataclasses.is_dataclass(schema)
        if not self.hints and not is_record:
            self.hints = {ROOT: schema}
        self.managed: dict[str, Managed] = {}
        for key, hint in self.hints.items():
            for marker in split_hint(hint)[1]:
                if isinstance(marker, Managed):
                    self.managed[key] = marker
        self.keys = [key for key in self.hints if key not in self.managed]
        self.is_root = ROOT in self.hints
        self.is_dict = self.is_root or issubclass(get_origin(schema) or schema, dict)

    def pick(self, values: Values) -> Any:
        if self.is_root:
            return values.get(ROOT)
        return {key: values[key] for key in self.keys if key in values}

    def view(self, values: Values, remaining_steps: int) -> object:
        """The state as a node with this schema gets it."""
        picked = self.pick(values)
        for key, managed in self.managed.items():
            picked[key] = managed.compute(remaining_steps)
        if self.is_dict:
            return picked
        return self.schema(**picked)


class Channels:
    """Every key that any of a graph's schemas declares."""

    has_root_beside_others = False  # Then an update names the root as it does any other key

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self.keys: dict[str, None] = {}
        self.managed: set[str] = set()
        self.reducers: dict[str, Reducer] = {}
        self.blanks: dict[str, Callable[[], object]] = {}  # What a key with a reducer starts as
        for shape in shapes:
            self.managed.update(shape.managed)
            for key in shape.keys:
                self._add(key, shape.hints[key])

    def _add(self, key: str, hint: object) -> None:
        self.keys[key] = None
        plain_type, markers = split_hint(hint)
        for marker in filter(_is_special_channel, markers):
            name = getattr(marker, "__name__", type(marker).__name__)
            warnings.warn(
                f"{name} has no effect on the state key {key!r}, which is stored like any other.", stacklevel=2
            )
        reducers = [marker for marker in markers if callable(marker) and not isinstance(marker, type)]
        if not reducers:
            return
        reducer = getattr(reducers[-1], "__reducer__", reducers[-1])  # `toolbind.langchain.add_messages` names ours
        # A postponed hint makes a new lambda each time it is read
        if self.reducers.setdefault(key, reducer) is not reducer and "<lambda>" not in repr(reducer):
            raise GraphDefinitionError(f"The state key {key!r} is declared with two different reducers.")
        kind = get_origin(plain_type) or plain_type
        try:
            blank = _CONCRETE.get(kind, kind)
            blank()
        except Exception:
            return  # Such a key takes its first write as it is
        self.blanks[key] = blank

    def start(self, stored: Values | None = None) -> Values:
        return {key: blank() for key, blank in self.blanks.items()} | (stored or {})

    def pick(self, values: Values) -> Any:
        if ROOT in self.keys:
            return values.get(ROOT)
        return {key: values[key] for key in self.keys if key in values}

    def writes_in(self, update: object, who: str, quiet: bool = False, only: Container[str] | None = None) -> Writes:
        """An update as writes to known keys. Others are dropped, with a warning unless `quiet`."""
        if update is None:
            return []
        allowed = self.keys if only is None else only
        is_whole_state = ROOT in self.keys and not self.has_root_beside_others
        pairs = [(ROOT, update)] if is_whole_state else _pairs_in(update, who)
        writes = []
        for key, value in pairs:
            if key in allowed:
                if self.reducers.get(key) is add_messages:
                    value = _as_messages(value)
                writes.append((key, value))
            elif not quiet and key not in self.keys and key not in self.managed:
                hint = did_you_mean(key, self.keys)
                warnings.warn(f"{who} has the key {key!r}, which is not in the state.{hint}", stacklevel=2)
        return writes

    def apply(self, values: Values, writes: Writes) -> Values:
        """The state after one step's writes. The one before is left as it was."""
        updates_by_key: dict[str, list[Any]] = {}
        for key, value in writes:
            updates_by_key.setdefault(key, []).append(value)
        result = values.copy()
        for key, updates in updates_by_key.items():
            overwrites = list(filter(_is_overwrite, updates))
            if len(overwrites) > 1 or (len(updates) > 1 and key not in self.reducers):
                raise InvalidUpdateError(
                    f"The state key {key!r} got {len(updates)} values in one step. "
                    "To combine them, give it a reducer, as in Annotated[list, operator.add]."
                )
            if overwrites:
                result[key] = _value_of(overwrites[0])
            elif key not in self.reducers:
                result[key] = updates[0]
            elif key in values:
                result[key] = _reduce(self.reducers[key], values[key], updates)
            else:
                result[key] = _reduce(self.reducers[key], updates[0], updates[1:])
        return result


def _is_special_channel(marker: object) -> bool:
    """One of LangGraph's, such as `UntrackedValue`."""
    module = getattr(marker, "__module__", None) or ""
    return module.startswith("langgraph.channels.") and not module.endswith(".last_value")


def _as_messages(value: object) -> object:
    """Ids are given once, at the write, so that streams, routers and the journal all see the same messages."""
    if _is_overwrite(value):
        return value
    messages = with_ids(value)
    if len(messages) == 1 and not isinstance(value, list):
        return messages[0]
    return messages


def _is_overwrite(value: object) -> bool:
    return type(value) is Overwrite or (type(value) is dict and len(value) == 1 and "__overwrite__" in value)


def _value_of(overwrite: Overwrite | dict[str, object]) -> object:
    if isinstance(overwrite, Overwrite):
        return overwrite.value
    return overwrite["__overwrite__"]


def _reduce(reducer: Reducer, value: object, updates: list[Any]) -> object:
    if reducer is operator.add or reducer is add_messages:
        if len(updates) > 1 and all(type(update) is list for update in updates):
            updates = [[item for update in updates for item in update]]  # Linear, where one by one is quadratic
    elif isinstance(value, list | dict | set):
        value = copy.copy(value)  # A user's reducer may work in place
    for update in updates:
        value = reducer(value, update)
    return value


def _pairs_in(update: Any, who: str) -> Iterable[tuple[str, object]]:
    if type(update) is dict or isinstance(update, Mapping):
        return update.items()
    if dataclasses.is_dataclass(update) and not isinstance(update, type):
        return [(field.name, getattr(update, field.name)) for field in dataclasses.fields(update)]
    if hasattr(update, "model_fields_set"):
        return [(key, value) for key, value in update if value is not None or _has_meant_none(update, key)]
    if isinstance(update, list | tuple) and all(type(pair) is tuple and len(pair) == 2 for pair in update):
        return update
    raise InvalidUpdateError(f"{who} must be a dict of state keys, a Command or None, not {update!r:.200}.")


def _has_meant_none(model: Any, key: str) -> bool:
    """A pydantic model's field that is `None` only by default is no write."""
    return key in model.model_fields_set or type(model).model_fields[key].default is not None
