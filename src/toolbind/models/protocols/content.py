"""Reads a message's parts, in any of the shapes that programs write, so that every encoder sees the same ones."""

from __future__ import annotations

from base64 import b64encode
from typing import NamedTuple, TypeAlias

from toolbind.messages.types import Content, parts_of
from toolbind.util.values import JsonObject, to_json

_TEXT_TYPES = ("text", "input_text", "output_text")
_IMAGE_TYPES = ("image", "image_url", "input_image")
_MEDIA_TYPES = (*_IMAGE_TYPES, "file", "audio", "video", "media")


class Text(NamedTuple):
    text: str
    fields: JsonObject  # The part as it was written, for options such as `cache_control`


class Media(NamedTuple):
    """An image or another file, either at `url` or in `data` as base64."""

    is_image: bool
    mime_type: str
    url: str | None
    data: str | None
    fields: JsonObject

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.mime_type};base64,{self.data}"


# A part that is neither text nor media stays a dict, and reaches the provider as it is
Part: TypeAlias = Text | Media | JsonObject


def read_parts(content: Content) -> list[Part]:
    return [_read_part(part) for part in parts_of(content)]


def joined_text(parts: list[Part]) -> str:
    """For fields that take only text. Media are left to the caller."""
    lines = []
    for part in parts:
        if isinstance(part, Text):
            lines.append(part.text)
        elif not isinstance(part, Media):
            lines.append(to_json(part))
    return "\n".join(lines)


def media_in(parts: list[Part]) -> list[Media]:
    return [part for part in parts if isinstance(part, Media)]


def _read_part(part: object) -> Part:
    if isinstance(part, str):
        return Text(part, {})
    if not isinstance(part, dict) or "type" not in part:
        return Text(to_json(part), {})
    if part["type"] in _TEXT_TYPES:
        return Text(part.get("text", ""), part)
    if part["type"] == "json":
        return Text(to_json(part.get("json", part)), part)
    if part["type"] in _MEDIA_TYPES:
        return _read_media(part) or part
    return part


def _read_media(part: JsonObject) -> Media | None:
    """`None` if the part holds neither a URL nor data, as when it names a file that the provider stores."""
    nested = part.get("image_url") or part.get("source") or part.get("file") or {}
    if isinstance(nested, str):
        nested = {"url": nested}
    fields = {**part, **nested}
    url = fields.get("url") or fields.get("file_data")
    data = fields.get("base64") or fields.get("data")
    mime_type = fields.get("mime_type") or fields.get("media_type") or fields.get("mimeType")
    if url and url.startswith("data:"):
        header, _, data = url.removeprefix("data:").partition(",")
        mime_type = header.partition(";")[0]
        url = None
    if not url and not data:
        return None
    if isinstance(data, bytes):
        data = b64encode(data).decode()
    is_image = part["type"] in _IMAGE_TYPES
    mime_type = mime_type or _guess_mime_type(url or "", is_image)
    return Media(is_image or mime_type.startswith("image/"), mime_type, url, data, fields)


def _guess_mime_type(url: str, is_image: bool) -> str:
    from mimetypes import guess_type

    guess, _ = guess_type(url.partition("?")[0])
    if guess:
        return guess
    return "image/jpeg" if is_image else "application/pdf"
