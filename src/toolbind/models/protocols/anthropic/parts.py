"""A message's parts as Anthropic's content blocks."""

from __future__ import annotations

from toolbind.messages.types import Content
from toolbind.models.protocols.content import Media, Text
from toolbind.models.protocols.media_types import PDF
from toolbind.models.protocols.translation import (
    Translated,
    Translator,
    Unsupported,
    require_common_image,
    require_type,
    require_web_url,
)
from toolbind.models.protocols.wire import pick
from toolbind.util.values import JsonObject


def content_blocks(content: Content, role: str = "user") -> list[JsonObject]:
    return _blocks(_ANTHROPIC.message(content, role))


def result_blocks(content: Content) -> list[JsonObject]:
    return _blocks(_ANTHROPIC.result(content))


def _blocks(parts: list[Translated]) -> list[JsonObject]:
    """Blank text is refused, so it is left out."""
    return _ANTHROPIC.encoded([part for part in parts if not isinstance(part, Text) or part.text.strip()])


class _Anthropic(Translator):
    vendor = "Anthropic"
    takes_media_in_system = False

    def text(self, part: Text) -> JsonObject:
        return {"type": "text", "text": part.text, **pick(part.fields, "cache_control")}

    def media(self, media: Media) -> Translated:
        if media.kind in ("audio", "video"):
            raise Unsupported("Claude reads images, PDFs and text. Send a transcript or still frames.")
        require_web_url(media)
        if media.kind == "image":
            require_common_image(media)
            return {"type": "image", "source": _source(media), **pick(media.fields, "cache_control", "transformations")}
        if media.text is not None and not media.text.strip():
            raise Unsupported("It is empty. Leave it out.")
        if media.text is None and not _is_stored_text(media):
            require_type(media, (PDF,), "Convert it to a PDF, or give its text as a `text-plain` part.")
        options = pick(media.fields, "cache_control", "citations", "title", "context")
        return {"type": "document", "source": _source(media), **options}

    def is_own(self, part: JsonObject) -> bool:
        if part.get("type") not in ("image", "document"):
            return False
        match part.get("source"):
            case {"type": "base64" | "text", "media_type": str(), "data": str()}:
                return True
            case {"type": "url", "url": str(url)}:
                return not url.startswith("data:")
            case {"type": "file" | "content"}:
                return True
        return False

    def other_in_result(self, part: JsonObject) -> Translated:
        match part:
            case {"type": "search_result", "source": str(), "title": str(), "content": list()}:
                return part
            case {"type": "document", "source": {"type": "content"}} | {"type": "tool_reference" | "browser_state"}:
                return part
        return super().other_in_result(part)


_ANTHROPIC = _Anthropic()


def _is_stored_text(media: Media) -> bool:
    return media.file_id is not None and media.likely_type.startswith("text/")


def _source(media: Media) -> JsonObject:
    if media.file_id:
        return {"type": "file", "file_id": media.file_id}
    if media.url:
        return {"type": "url", "url": media.url}
    if media.text is not None:
        return {"type": "text", "media_type": "text/plain", "data": media.text}
    return {"type": "base64", "media_type": media.mime_type, "data": media.data}
