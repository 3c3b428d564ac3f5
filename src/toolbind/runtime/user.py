"""`User`: who has asked a server for a run. Nodes and tools find it in `configurable["langgraph_auth_user"]`."""

from __future__ import annotations

from collections.abc import Iterator, KeysView, Mapping
from dataclasses import dataclass
from typing import Any

from toolbind.util.values import JsonObject

_STANDARD_FIELDS = ("identity", "display_name", "permissions", "is_authenticated")


@dataclass(repr=False)
class User:
    """What the program's authentication returned. Each field is both an attribute and a key."""

    fields: JsonObject
    source: object = None  # The program's own object, whose methods work as long as the run stays in this process

    @classmethod
    def of(cls, given: object) -> User:
        """From an id, a dict with an `identity`, or an object with one."""
        source = None
        if isinstance(given, str):
            fields: JsonObject = {"identity": given}
        elif isinstance(given, Mapping):
            fields = dict(given)
        else:
            source = given
            fields = {name: value for name, value in getattr(given, "__dict__", {}).items() if name[0] != "_"}
            fields |= {name: getattr(given, name) for name in _STANDARD_FIELDS if hasattr(given, name)}
        defaults: JsonObject = {"display_name": fields.get("identity"), "permissions": [], "is_authenticated": True}
        return cls({**defaults, **fields}, source)

    def __getattr__(self, name: str) -> Any:
        fields = vars(self).get("fields", {})
        if name in fields:
            return fields[name]
        if name[0] == "_" or not hasattr(self.source, name):
            raise AttributeError(f"The user has no field {name!r}.")
        return getattr(self.source, name)

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def keys(self) -> KeysView[str]:
        return self.fields.keys()

    def get(self, name: str, default: object = None) -> Any:
        return self.fields.get(name, default)

    def __repr__(self) -> str:
        return f"<User {self.fields.get('identity')!r}>"  # The other fields may hold tokens
