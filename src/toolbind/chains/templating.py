"""The `{name}` fields of a text or a message. A field is only ever a name, so a template evaluates nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Any

from toolbind.messages.convert import to_message
from toolbind.messages.types import BaseMessage, Content

BRACES_HINT = "For a literal brace, write {{ or }}."

_NOT_IN_A_NAME = frozenset(".[]\"'\n")


def variables_in(template: str) -> list[str]:
    """The names of the fields. Raises `ValueError` for a field that is anything more."""
    try:
        pieces = list(Formatter().parse(template))
    except ValueError as error:
        raise ValueError(f"The template {template!r:.200} is malformed: {error}. {BRACES_HINT}") from None
    names = []
    for _, name, format_spec, _ in pieces:
        if name is None:  # Text with no field after it
            continue
        is_positional = not name or name.isdigit()
        has_nested_field = "{" in (format_spec or "")
        if is_positional or has_nested_field or not _NOT_IN_A_NAME.isdisjoint(name):
            raise ValueError(
                f"{{{name}}} in a template must be a plain name, with no attribute or index. {BRACES_HINT}"
            )
        names.append(name)
    return names


class MessageTemplate:
    """A `(role, content)` pair of a chat template. Every string in the content may have fields, however deep."""

    def __init__(self, role: str, content: Content) -> None:
        if isinstance(content, str):
            self.pattern = to_message((role, content))
        else:
            self.pattern = to_message((role, [_to_part(part) for part in content]))
        self.input_variables: list[str] = []
        for text in _texts_in(content):
            self.input_variables += variables_in(text)

    def format_messages(self, /, **values: object) -> list[BaseMessage]:
        message_class = type(self.pattern)
        return [message_class(_filled(self.pattern.content, values))]

    def __repr__(self) -> str:
        return repr((self.pattern.type, self.pattern.content))


def _to_part(part: str | Mapping[str, object]) -> Mapping[str, object]:
    """Spell out the short forms of a text and of an image."""
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part.get("image_url"), str):
        return {**part, "image_url": {"url": part["image_url"]}}
    return part


def _texts_in(content: object) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for part in content:
            yield from _texts_in(part)
    elif isinstance(content, dict):
        for value in content.values():
            yield from _texts_in(value)


def _filled(content: object, values: Mapping[str, object]) -> Any:
    """A copy of the content, of the same shape, with the values in its fields."""
    if isinstance(content, str):
        return content.format_map(values)
    if isinstance(content, list):
        return [_filled(part, values) for part in content]
    if isinstance(content, dict):
        return {key: _filled(value, values) for key, value in content.items()}
    return content
