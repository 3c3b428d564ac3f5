"""Reads a message's parts, in any of the shapes that programs write, so that every encoder sees the same ones."""

from __future__ import annotations

from base64 import b64encode
from dataclasses import dataclass
from typing import Any, TypeAlias

from toolbind.messages.types import Content
from toolbind.util.values import to_json


@dataclass(slots=True)
class Text:
    text: str
    extra: dict[str, Any]


@dataclass(slots=True)
class Media:
    """An image or another file, either at `url` or in `data` as base64."""

    kind: str
    mime_type: str
    url: str | None
    data: str | None
    extra: dict[str, Any]

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.mime_type};base64,{self.data}"


Piece: TypeAlias = Text | Media | dict[str, Any]


def pieces_of(content: Content) -> list[Piece]:
    """A part that is neither text nor media stays a dict, and reaches the provider as it is."""
    return [_piece(part) for part in ([content] if isinstance(content, str) else content)]


def picked(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: fields[key] for key in keys if fields.get(key) is not None}


def joined_text(pieces: list[Piece]) -> str:
    """For fields that take only text. Media are left to the caller."""
    return "\n".join(p.text if isinstance(p, Text) else to_json(p) for p in pieces if not isinstance(p, Media))


def _piece(part: Any) -> Piece:
    if not isinstance(part, dict) or "type" not in part:
        return Text(part if isinstance(part, str) else to_json(part), {})
    kind = part["type"]
    if kind in ("text", "input_text", "output_text"):
        return Text(part.get("text", ""), part)
    if kind == "json":
        return Text(to_json(part.get("json", part)), part)
    if kind not in ("image", "image_url", "input_image", "file", "audio", "video", "media"):
        return part
    inner = part.get("image_url") or part.get("source") or part.get("file") or {}
    fields = {**part, **({"url": inner} if isinstance(inner, str) else inner)}
    url, data = fields.get("url") or fields.get("file_data"), fields.get("base64") or fields.get("data")
    mime_type = fields.get("mime_type") or fields.get("media_type") or fields.get("mimeType")
    if url and url.startswith("data:"):
        head, _, data = url.partition(",")
        url, mime_type = None, head[5:].partition(";")[0]
    if not (url or data):
        return part
    if not mime_type:
        from mimetypes import guess_type

        mime_type = guess_type((url or "").partition("?")[0])[0]
    mime_type = mime_type or ("image/jpeg" if "image" in kind else "application/pdf")
    kind = "image" if "image" in kind or mime_type.startswith("image/") else "file"
    return Media(kind, mime_type, url, b64encode(data).decode() if isinstance(data, bytes) else data, fields)
