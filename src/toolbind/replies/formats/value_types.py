"""A value between tags is only text, so the tool's schema must tell what an empty or a nested one stands for."""

from __future__ import annotations

from toolbind.replies.tool_names import OfferedTools
from toolbind.tools.schema import resolve
from toolbind.util.values import JsonObject

_MAX_BRANCHES = 64  # A schema may refer to itself


class ValueType:
    """What the schema allows at one place in the arguments."""

    def __init__(self, schemas: list[object], root: JsonObject) -> None:
        self._root = root
        self._branches: list[JsonObject] = []
        pending = list(schemas)
        while pending and len(self._branches) < _MAX_BRANCHES:
            schema = pending.pop()
            if not isinstance(schema, dict):
                continue
            self._branches.append(schema)
            if "$ref" in schema:
                pending.append(resolve(schema["$ref"], root))
            for keyword in ("anyOf", "oneOf", "allOf"):
                pending += schema.get(keyword, ())

    @classmethod
    def of_arguments(cls, name: str, tools: OfferedTools) -> ValueType:
        schema = tools.schemas.get(tools.resolve(name) or "", {})
        return cls([schema], schema)

    def member(self, key: str) -> ValueType:
        return ValueType([branch.get("properties", {}).get(key) for branch in self._branches], self._root)

    def item(self) -> ValueType:
        return ValueType([branch.get("items") for branch in self._branches], self._root)

    def json_types(self) -> set[str]:
        """Empty if the schema names none."""
        types: set[str] = set()
        for branch in self._branches:
            declared = branch.get("type", ())
            if isinstance(declared, str):
                declared = [declared]
            types.update(declared)
        return types

    def without_blanks(self, members: JsonObject) -> JsonObject:
        """Models write an empty tag for an optional parameter that they do not use. An empty string is a value."""
        return {key: value for key, value in members.items() if value != "" or not self._is_left_out_if_blank(key)}

    def _is_left_out_if_blank(self, key: str) -> bool:
        if any(key in branch.get("required", ()) for branch in self._branches):
            return False
        types = self.member(key).json_types()
        return bool(types) and "string" not in types
