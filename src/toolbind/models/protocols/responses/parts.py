"""A message's parts as the content of an item in the Responses API."""

from __future__ import annotations

from toolbind.messages.types import Content
from toolbind.models.profiles import OPENAI, Profile
from toolbind.models.protocols.content import Media, Text
from toolbind.models.protocols.translation import (
    Translated,
    Translator,
    Unsupported,
    as_text,
    filename_of,
    joined_text,
    require_common_image,
    require_readable_file,
    require_type,
    require_web_url,
    without_text,
)
from toolbind.models.protocols.wire import pick
from toolbind.util.values import JsonObject

_AUDIO_TYPES = ("audio/wav", "audio/mpeg", "audio/mp4", "audio/webm", "audio/ogg")


def message_content(content: Content, role: str, profile: Profile) -> Content:
    if isinstance(content, str):
        return content
    translator = _Responses(profile)
    return translator.encoded(translator.message(content, role))


def result_output(content: Content, profile: Profile) -> Content:
    translator = _Responses(profile)
    parts = translator.result(content)
    if without_text(parts):
        return translator.encoded(parts)
    return joined_text(parts)


class _Responses(Translator):
    """Other servers take more than OpenAI does, so there a user's file goes out wherever it has a form."""

    vendor = "The Responses API"

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._is_openai = profile.provider in OPENAI

    def text(self, part: Text) -> JsonObject:
        return {"type": "input_text", "text": part.text, **pick(part.fields, "prompt_cache_breakpoint")}

    def media(self, media: Media) -> Translated:
        if media.text is not None and not (self._is_openai and media.is_formatted_text):
            return as_text(media)
        if self._is_openai:
            _check_limits(media)
        return {**_part(media), **pick(media.fields, "prompt_cache_breakpoint")}

    def media_in_result(self, media: Media) -> Translated:
        if media.text is not None:
            return as_text(media)
        if media.kind == "audio" and not self._profile.audio_in_results:
            raise Unsupported("The model does not take audio.")
        _check_limits(media)
        return self.media(media)

    def is_own(self, part: JsonObject) -> bool:
        match part:
            case {"type": "input_image", "detail": str(), "image_url": str()}:
                return True
            case {"type": "input_image", "detail": str(), "file_id": str()}:
                return True
            case {"type": "input_file"}:
                return True
            case {"type": "input_audio", "audio_url": str()} | {"type": "input_audio", "file_id": str()}:
                return True
            case {"type": "input_audio" | "input_video" | "audio_url" | "video_url"}:
                return not self._is_openai
        return False

    def other(self, part: JsonObject) -> Translated:
        if self._is_openai:
            return super().other(part)
        return part


def _check_limits(media: Media) -> None:
    require_web_url(media)
    if media.kind == "video":
        raise Unsupported("Send still frames as images.")
    if media.kind == "image":
        require_common_image(media)
    elif media.kind == "file":
        require_readable_file(media)
    elif media.url:
        raise Unsupported("It takes no audio by URL. Give it as `base64` or `file_id`.")
    else:
        require_type(media, _AUDIO_TYPES, "Convert it to WAV, MP3, M4A, WebM or Ogg.")


def _part(media: Media) -> JsonObject:
    if media.kind == "image":
        return {"type": "input_image", **_source(media, "image_url"), "detail": media.fields.get("detail") or "auto"}
    if media.kind == "audio":
        return {"type": "input_audio", **_source(media, "audio_url")}
    if media.data is None:
        source = _source(media, "file_url")
    else:
        source = {"file_data": media.as_url, "filename": filename_of(media)}
    return {"type": "input_file", **source, **pick(media.fields, "detail")}


def _source(media: Media, url_key: str) -> JsonObject:
    if media.file_id:
        return {"file_id": media.file_id}
    return {url_key: media.as_url}
