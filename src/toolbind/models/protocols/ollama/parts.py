"""A message's parts as Ollama takes them: one text, and a list of images."""

from __future__ import annotations

from toolbind.messages.types import BaseMessage
from toolbind.models.protocols.content import MEDIA_TYPES, Media, Text
from toolbind.models.protocols.translation import (
    TextTranslator,
    Translated,
    Unsupported,
    as_text,
    joined_text,
    require_pixels,
    without_text,
)
from toolbind.util.values import JsonObject, to_json


def content_fields(message: BaseMessage) -> JsonObject:
    """A message's `content`, and its `images` if it has any."""
    parts = _OLLAMA.parts_of(message)
    fields: JsonObject = {"content": joined_text(parts)}
    images = [part["image"] for part in without_text(parts)]
    if images:
        fields["images"] = images
    return fields


class _Ollama(TextTranslator):
    def media(self, media: Media) -> Translated:
        if media.text is not None:
            return as_text(media)
        if media.kind != "image":
            raise Unsupported("It reads only images and text. Give the file's text as a `text-plain` part.")
        if media.data is None:
            raise Unsupported("It takes no URL or file id. Read the image, and give it as `base64`.")
        require_pixels(media)
        return {"image": media.data}

    def other(self, part: JsonObject) -> Translated:
        if part.get("type") in MEDIA_TYPES:
            raise Unsupported("No file was found in it. Give an image as `base64`.")
        return Text(to_json(part), {})


_OLLAMA = _Ollama("Ollama")
