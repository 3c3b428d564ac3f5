"""`User`: who has asked a server for a run. Nodes and tools find it in `configurable["langgraph_auth_user"]`."""

from __future__ import annotations

from collections.abc import Iterator, KeysView, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from toolbind.util.values import JsonObject

_STANDARD_FIELDS = ("identity", "display_name", "permissions", "is_authenticated")


@dataclass(repr=False)
class User:
    """What the program's authentication returned. Each field is both an attribute and a key."""

    fields: JsonObject
    source: object = None  # The program's own object, whose methods work unless the run was queued or is on a worker

    @classmethod
    def of(cls, given: object) -> User:
        """From an id, a dict with an `identity`, or an object with one. Or from a pair of permissions and those."""
        defaults: JsonObject = {"permissions": [], "is_authenticated": True}
        if type(given) is tuple and len(given) == 2:
            defaults["permissions"], given = given
        source = None
        if isinstance(given, str | int | UUID):
            fields: JsonObject = {"identity": given}
        elif isinstance(given, Mapping):
            fields = dict(given)
        else:
            source = given
            fields = _fields_of(given)
        if type(fields.get("identity")) in (int, UUID):
            fields["identity"] = str(fields["identity"])
        return cls({"display_name": fields.get("identity"), **defaults, **fields}, source)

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


def _fields_of(source: object) -> JsonObject:
    """Its public attributes and properties, less those that pydantic adds."""
    properties = [name for cls in type(source).__mro__ for name, value in vars(cls).items() if type(value) is property]
    fields = {}
    for name in [*getattr(source, "__dict__", ()), *properties, *_STANDARD_FIELDS]:
        if not name.startswith(("_", "model_")):
            with suppress(Exception):  # A property that fails matters only to whoever reads it
                fields[name] = getattr(source, name)
    return fields
