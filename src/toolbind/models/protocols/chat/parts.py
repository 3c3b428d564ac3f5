"""A message's parts in Chat Completions, in the forms of OpenAI, of Mistral and of the compatible servers."""

from __future__ import annotations

from toolbind.messages.types import Content
from toolbind.models.profiles import OPENAI, Profile
from toolbind.models.protocols.content import Media, Text
from toolbind.models.protocols.media_types import PDF
from toolbind.models.protocols.translation import (
    Translated,
    Translator,
    Unsupported,
    as_text,
    filename_of,
    joined_text,
    require_common_image,
    require_pixels,
    require_readable_file,
    require_type,
    require_web_url,
    without_text,
)
from toolbind.models.protocols.wire import pick
from toolbind.util.values import JsonObject

_AUDIO_FORMATS = {"audio/mpeg": "mp3", "audio/mp4": "m4a"}  # The others go by their subtype
_NO_FILE_PARTS = ("vllm", "llamacpp", "ollama")
# What vLLM, llama.cpp, OpenRouter and gateways have added to OpenAI's parts
_ADDED_TYPES = ("input_audio", "audio_url", "input_video", "video_url", "document_url")


def message_parts(content: Content, role: str, profile: Profile) -> list[JsonObject]:
    translator = _translator(profile)
    return translator.encoded(translator.message(content, role))


def result_parts(content: Content, profile: Profile) -> tuple[str, list[JsonObject]]:
    """A result can hold only text, so its media are given apart."""
    parts = _translator(profile).result(content)
    return joined_text(parts), without_text(parts)


def _translator(profile: Profile) -> Translator:
    if profile.provider in OPENAI:
        return _OpenAI(profile)
    if profile.provider == "mistralai":
        return _Mistral(profile)
    return _Compatible(profile)


class _Chat(Translator):
    """The forms that the three share."""

    options: tuple[str, ...] = ()  # Those that any part may have

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def text(self, part: Text) -> JsonObject:
        return {"type": "text", "text": part.text, **pick(part.fields, "cache_control", *self.options)}

    def media(self, media: Media) -> Translated:
        if media.text is not None:
            return as_text(media)
        self.check_limits(media)
        return {**self.form(media), **pick(media.fields, *self.options)}

    def media_in_result(self, media: Media) -> Translated:
        if media.kind == "audio" and not self.profile.audio_in_results:
            raise Unsupported("The model does not take audio.")
        return self.media(media)

    def is_own(self, part: JsonObject) -> bool:
        match part:
            case {"type": "image_url", "image_url": {"url": str()}}:
                return "detail" not in part  # It belongs one level down
            case {"type": "input_audio", "input_audio": {"data": str(), "format": str()}}:
                return True
            case {"type": "file", "file": {"file_id": str()} | {"file_data": str(), "filename": str()}}:
                return True
        return False

    def check_limits(self, media: Media) -> None:
        """Raises `Unsupported` for a file that has a form, and that the vendor would refuse."""

    def form(self, media: Media) -> JsonObject:
        if media.file_id:
            return {"type": "file", "file": {"file_id": media.file_id}}
        if media.kind == "image":
            return {"type": "image_url", "image_url": {"url": media.as_url, **pick(media.fields, "detail")}}
        if media.kind == "video":
            return {"type": "video_url", "video_url": {"url": media.as_url}}
        if media.kind == "file":
            return {"type": "file", "file": {"file_data": media.as_url, "filename": filename_of(media)}}
        if media.url:
            return {"type": "audio_url", "audio_url": {"url": media.url}}
        audio_format = _AUDIO_FORMATS.get(media.likely_type) or media.likely_type.removeprefix("audio/")
        return {"type": "input_audio", "input_audio": {"data": media.data, "format": audio_format}}


class _OpenAI(_Chat):
    vendor = "OpenAI's Chat Completions"
    takes_media_in_system = False
    options = ("prompt_cache_breakpoint",)

    def is_own(self, part: JsonObject) -> bool:
        if self.profile.provider == "azure_openai" and part.get("type") in ("audio_url", "video_url"):
            return True  # Azure serves other vendors' models too
        return super().is_own(part)

    def check_limits(self, media: Media) -> None:
        if media.kind == "video":
            raise Unsupported("Send still frames as images.")
        if media.kind == "image":
            require_web_url(media)
            require_common_image(media)
        elif media.url:
            raise Unsupported("It takes only images by URL. Give it as `base64`, or set use_responses_api=True.")
        elif media.kind == "audio":
            require_type(media, ("audio/wav", "audio/mpeg"), "Convert it to WAV or MP3.")
        else:
            require_type(media, (PDF,), "Convert it to a PDF, or set use_responses_api=True.")
        if media.file_id and media.kind != "file":
            raise Unsupported("It takes only PDFs by `file_id`. Give it as `base64`, or set use_responses_api=True.")


class _Mistral(_Chat):
    vendor = "Mistral"
    takes_media_in_system = False

    def is_own(self, part: JsonObject) -> bool:
        if len(part.keys() - {"document_name"}) != 2:  # Mistral refuses any field that it does not know
            return False
        match part:
            case {"type": "image_url", "image_url": str() | {"url": str()}}:
                return True
            case {"type": "document_url", "document_url": str()} | {"type": "input_audio", "input_audio": str()}:
                return True
        return False

    def check_limits(self, media: Media) -> None:
        require_web_url(media)
        require_pixels(media)
        if media.kind == "video":
            raise Unsupported("Send still frames as images.")
        if media.kind == "file":
            require_readable_file(media)

    def form(self, media: Media) -> JsonObject:
        if media.file_id:
            return {"type": "file", "file_id": media.file_id}
        if media.kind == "image":
            return super().form(media)
        if media.kind == "audio":
            return {"type": "input_audio", "input_audio": media.url or media.data}
        part = {"type": "document_url", "document_url": media.as_url}
        if media.filename:
            part["document_name"] = media.filename
        return part


class _Compatible(_Chat):
    """What such a server takes depends on its software and its model, so a user's file always goes out."""

    vendor = "The server"
    options = ("cache_control", "prompt_cache_breakpoint")

    def is_own(self, part: JsonObject) -> bool:
        return part.get("type") in _ADDED_TYPES or super().is_own(part)

    def other(self, part: JsonObject) -> Translated:
        return part

    def media_in_result(self, media: Media) -> Translated:
        require_pixels(media)
        if media.kind == "file" and media.text is None:
            require_readable_file(media)
            if self.profile.provider in _NO_FILE_PARTS:
                raise Unsupported("The server has no part for a file.")
        return super().media_in_result(media)
