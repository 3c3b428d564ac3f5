"""`Runtime`: what a run was given, for its nodes and hooks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

from typing_extensions import TypeVar

if TYPE_CHECKING:
    from toolbind.store.base import BaseStore

    Store: TypeAlias = BaseStore
else:
    Store = Any  # For pydantic, which reads these hints. A program without a store imports none

Context = TypeVar("Context", default=Any)
StreamWriter: TypeAlias = Callable[[Any], None]


def discard(chunk: object) -> None:
    """The stream writer of a run that nobody streams."""


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[Context]):
    """What a run was given. A node receives it by having a parameter named `runtime`."""

    context: Context = None  # type: ignore[assignment]
    store: Store | None = None
    stream_writer: StreamWriter = field(default=discard, repr=False)

    def override(self, **changes: Any) -> Runtime[Context]:
        return replace(self, **changes)
