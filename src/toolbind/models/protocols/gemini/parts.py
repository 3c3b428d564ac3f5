"""A message's parts as Gemini's."""

from __future__ import annotations

import re
from typing import NamedTuple

from toolbind.messages.types import Content
from toolbind.models.profiles import Profile
from toolbind.models.protocols.content import GEMINI_KEYS, Media, Text
from toolbind.models.protocols.media_types import COMMON_IMAGES, PDF
from toolbind.models.protocols.translation import (
    Translated,
    Translator,
    Unsupported,
    as_text,
    joined_text,
    require_known_type,
    require_pixels,
    require_readable_file,
    require_type,
    without_text,
)
from toolbind.util.values import JsonObject

_IMAGE_TYPES = (*COMMON_IMAGES, "image/heic", "image/heif", "image/avif", "image/bmp")
_TYPES_INSIDE_RESULTS = ("image/png", "image/jpeg", "image/webp", PDF)
_OPTIONS = {
    "video_metadata": "videoMetadata",
    "media_resolution": "mediaResolution",
    "media_processing": "mediaProcessing",
}
_STORED_FILES = ("files/", "https://generativelanguage.googleapis.com/")
_YOUTUBE = re.compile(r"https?://((www\.|m\.)?youtube\.com|youtu\.be)/")


class Result(NamedTuple):
    text: str
    inside: list[JsonObject]  # The media that a `functionResponse` can hold
    after: list[JsonObject]  # The others, for a user's message that follows it


def message_parts(content: Content, role: str) -> list[JsonObject]:
    """Empty text is refused, so it is left out."""
    parts = _GEMINI.message(content, role)
    return _GEMINI.encoded([part for part in parts if not isinstance(part, Text) or part.text])


def result_parts(content: Content, profile: Profile) -> Result:
    parts = _GEMINI.result(content)
    result = Result(joined_text(parts), [], [])
    for part in without_text(parts):
        if profile.media_in_results and part.get("inlineData", {}).get("mimeType") in _TYPES_INSIDE_RESULTS:
            result.inside.append(part)
        else:
            result.after.append(part)
    return result


class _Gemini(Translator):
    vendor = "Gemini"

    def text(self, part: Text) -> JsonObject:
        return {"text": part.text}

    def media(self, media: Media) -> Translated:
        if media.text is not None and not media.is_formatted_text:
            return as_text(media)
        require_pixels(media)
        require_known_type(media)
        if media.kind == "file":
            require_readable_file(media)
        return {**_source(media), **_options(media)}

    def media_in_result(self, media: Media) -> Translated:
        if media.text is not None:
            return as_text(media)
        if media.kind == "image":
            require_type(media, _IMAGE_TYPES, "Convert it to PNG.")
        return self.media(media)

    def is_own(self, part: JsonObject) -> bool:
        for key in GEMINI_KEYS:
            if isinstance(part.get(key), dict):
                return "type" not in part and not isinstance(part[key].get("data"), bytes)
        return False

    def other(self, part: JsonObject) -> Translated:
        super().other(part)
        return {key: value for key, value in part.items() if key != "type"}


_GEMINI = _Gemini()


def _source(media: Media) -> JsonObject:
    uri = media.url or media.file_id
    if uri is None:
        return {"inlineData": {"mimeType": media.mime_type, "data": media.data}}
    is_stored = media.file_id is not None or uri.startswith(_STORED_FILES)
    if not is_stored and ("://" not in uri or uri.startswith("file:")):
        raise Unsupported("Its URL is not one on the web. Read the file, and give it as `base64`.")
    if media.mime_type is None and (is_stored or _YOUTUBE.match(uri)):  # Google knows the type of these
        return {"fileData": {"fileUri": uri}}
    return {"fileData": {"mimeType": media.likely_type, "fileUri": uri}}


def _options(media: Media) -> JsonObject:
    options = {}
    for name, wire_name in _OPTIONS.items():
        value = media.fields.get(name) or media.fields.get(wire_name)
        if value:
            options[wire_name] = value
    if isinstance(options.get("mediaResolution"), str):  # LangChain gives only the level
        options["mediaResolution"] = {"level": options["mediaResolution"]}
    return options
