"""Reads a message's parts, in any of the shapes that programs write, so that every encoder sees the same ones."""

from __future__ import annotations

import json
import re
from base64 import b64decode, b64encode
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote_to_bytes

from toolbind.messages.types import Content, parts_of
from toolbind.models.protocols.media_types import PDF, Kind, is_text, kind_of, media_type_of
from toolbind.util.values import JsonObject, to_json

# The part types of LangChain and of the vendors, and the kind of file that each holds unless its media type differs
MEDIA_TYPES: dict[str, Kind] = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("audio", "audio_url", "input_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
    **dict.fromkeys(("file", "input_file", "document", "document_url", "media", "text-plain"), "file"),
}
GEMINI_KEYS = ("inlineData", "inline_data", "fileData", "file_data")  # Gemini's parts have these in place of a type

_TEXT_TYPES = ("text", "input_text", "output_text")
_URL_KEYS = ("url", "image_url", "audio_url", "video_url", "document_url", "file_url", "file_uri", "fileUri")
_DATA_KEYS = ("base64", "data", "file_data", "input_audio")
# Where a part may keep an object with more of its fields
_NESTING_KEYS = ("metadata", "extras", "source", "file", "input_audio", "input_video", *_URL_KEYS, *GEMINI_KEYS)
_USUAL_TYPES: dict[Kind, str] = {"image": "image/jpeg", "audio": "audio/mpeg", "video": "video/mp4", "file": PDF}


class Text(NamedTuple):
    text: str
    fields: JsonObject  # The part as it was written, for options such as `cache_control`


class Media(NamedTuple):
    """An image or another file. It has one of `url`, `file_id` and `data`, or none if its data was not base64."""

    kind: Kind
    mime_type: str | None
    written: JsonObject  # The part as it was written
    fields: JsonObject  # The same, with those of its nested objects at the top
    url: str | None = None
    file_id: str | None = None  # Of a file that the provider stores
    data: str | None = None  # As base64
    text: str | None = None  # The same data, if it is a text file

    @property
    def filename(self) -> str | None:
        return _first_text(self.fields, "filename", "document_name")

    @property
    def likely_type(self) -> str:
        return self.mime_type or _USUAL_TYPES[self.kind]

    @property
    def is_formatted_text(self) -> bool:
        """Such as a table, which some providers can do more with as a file than as text."""
        return self.likely_type.startswith("text/") and self.mime_type != "text/plain"

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.likely_type};base64,{self.data}"


# A part that is neither text nor media stays a dict
Part: TypeAlias = Text | Media | JsonObject


def read_parts(content: Content) -> list[Part]:
    return [read_part(part) for part in parts_of(content)]


def read_part(part: object) -> Part:
    if isinstance(part, str):
        return Text(part, {})
    if not isinstance(part, dict):
        return Text(to_json(part), {})
    if "type" not in part:
        return _read_untyped(part)
    kind = str(part["type"])
    if kind in _TEXT_TYPES:
        return Text(part.get("text", ""), part)
    if kind == "json":
        return Text(to_json(part.get("json", part)), part)
    if kind == "non_standard" and "value" in part:  # LangChain's wrapping of a vendor's own part
        return read_part(part["value"])
    if kind == "document" and "source" not in part:  # A search's hit, and not Anthropic's part
        return part
    if kind in MEDIA_TYPES:
        return _read_media(part, MEDIA_TYPES[kind]) or part
    return part


def _read_untyped(part: JsonObject) -> Part:
    media = None
    if any(isinstance(part.get(key), dict) for key in GEMINI_KEYS):
        media = _read_media(part, "file")
    return media or Text(to_json(part), {})


def _read_media(part: JsonObject, kind: Kind) -> Media | None:
    """`None` if the part holds no file."""
    fields = _flattened(part)
    media = Media(kind, _stated_type(fields), part, fields)
    text = _plain_text(fields)
    if text is not None:
        return _with_content(media._replace(mime_type="text/plain"), text.encode(errors="replace"))
    if isinstance(fields.get("data"), bytes):
        return _with_content(media, fields["data"])
    if isinstance(fields.get("base64"), bytes):
        return _with_base64(media, fields["base64"].decode("latin-1"))

    url = _first_text(fields, *_URL_KEYS)
    value = url or _first_text(fields, *_DATA_KEYS)
    if value is None:
        return _with_file_id(media)
    if value.startswith("data:"):
        return _with_data_url(media, value)
    if url or "://" in value[:16]:
        return _typed(media._replace(url=value), b"")
    return _with_base64(media, value)


def _flattened(part: JsonObject) -> JsonObject:
    fields = dict(part)
    for key in _NESTING_KEYS:
        if isinstance(part.get(key), dict):
            fields = {**part[key], **fields}
    return fields


def _first_text(fields: JsonObject, *keys: str) -> str | None:
    for key in keys:
        if isinstance(fields.get(key), str) and fields[key]:
            return str(fields[key])
    return None


def _stated_type(fields: JsonObject) -> str | None:
    audio_format = _first_text(fields, "format")
    if fields.get("type") == "input_audio" and audio_format:
        return f"audio/{audio_format}"
    return _first_text(fields, "mime_type", "media_type", "mimeType")


def _plain_text(fields: JsonObject) -> str | None:
    match fields:
        case {"type": "text-plain", "text": str(text)} | {"source_type": "text", "text": str(text)}:
            return text
        case {"source": {"type": "text", "data": str(text)}}:
            return text
    return None


def _with_file_id(media: Media) -> Media | None:
    key = "id" if media.fields.get("source_type") == "id" else "file_id"
    file_id = _first_text(media.fields, key)
    if file_id is None:
        return None
    return _typed(media._replace(file_id=file_id), b"")


def _with_data_url(media: Media, url: str) -> Media:
    header, _, data = url.removeprefix("data:").partition(",")
    media = media._replace(mime_type=header.removesuffix(";base64") or media.mime_type)
    if header.endswith(";base64"):
        return _with_base64(media, data)
    return _with_content(media, unquote_to_bytes(data))


def _with_base64(media: Media, data: str) -> Media:
    """Programs wrap its lines, leave out its padding, and use the alphabet for URLs."""
    data = "".join(data.split()).rstrip("=")
    try:
        content = b64decode(data + "=" * (-len(data) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return _typed(media, b"")
    return _with_content(media, content)


def _with_content(media: Media, content: bytes) -> Media:
    media = _typed(media, content)._replace(data=b64encode(content).decode())
    may_be_text = is_text(media.mime_type) or (media.kind == "file" and media.mime_type is None)
    if not may_be_text:
        return media
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        return media
    if media.mime_type is None and re.search(r"[\0-\x08]", text):
        return media
    return media._replace(text=text, mime_type=media.mime_type or "text/plain")


def _typed(media: Media, content: bytes) -> Media:
    mime_type = media_type_of(media.kind, media.mime_type, content, media.filename or media.url)
    kind = kind_of(mime_type) if mime_type else media.kind
    return media._replace(kind=kind, mime_type=mime_type)
