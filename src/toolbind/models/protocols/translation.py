"""What happens to a message's parts on their way to a vendor. Each protocol's `parts.py` fills in the vendor's forms.

                                  in a user's or system message     in a tool's result
    the vendor's own form         goes unchanged                    is treated like any other form
    a file that it takes          is translated                     is translated
    a file that it cannot take    is a ValueError                   becomes a note
    a part that we do not know    goes unchanged                    becomes its JSON, as text

A result is treated with more care because the program did not write it, and because it stays in the thread: if the
vendor refused it once, it would refuse every later turn too.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TypeAlias

from toolbind.messages.convert import role_of
from toolbind.messages.tool_results import ResultPart
from toolbind.messages.types import AIMessage, BaseMessage, Content, ToolMessage, parts_of
from toolbind.models.protocols.content import MEDIA_TYPES, Media, Part, Text, read_part, read_parts
from toolbind.models.protocols.media_types import COMMON_IMAGES, SVG, extension_for, is_document, is_text
from toolbind.util.values import JsonObject, to_json

# Text stays a `Text` until the end, since some protocols join it into one string
Translated: TypeAlias = Text | JsonObject

_LANGCHAIN_KEYS = frozenset(("id", "index", "extras", "metadata", "source_type", "mime_type"))
_LONGEST_LINK = 2000
_NOUNS = {"image": "an image", "audio": "audio", "video": "a video", "file": "a file"}


class Unsupported(Exception):
    """The vendor cannot take a part. The message says what to do about it."""


class Translator(ABC):
    vendor: str  # For errors
    takes_media_in_system = True

    @abstractmethod
    def text(self, part: Text) -> JsonObject: ...

    @abstractmethod
    def media(self, media: Media) -> Translated:
        """The vendor's form of a file. Raises `Unsupported` if there is none."""

    def is_own(self, part: JsonObject) -> bool:
        """Whether a part is whole and in the vendor's own form."""
        return False

    def media_in_result(self, media: Media) -> Translated:
        return self.media(media)

    def other(self, part: JsonObject) -> Translated:
        """A part in which no text or file was found."""
        if part.get("type") in MEDIA_TYPES and not self.is_own(part):
            raise Unsupported("No file was found in it. Give it as `base64`, `url` or `file_id`.")
        return part

    def other_in_result(self, part: JsonObject) -> Translated:
        return Text(to_json(part), {})

    def message(self, content: Content, role: str = "user") -> list[Translated]:
        return [self._in_message(part, number, role) for number, part in enumerate(parts_of(content), 1)]

    def result(self, content: Content) -> list[Translated]:
        return [self._in_result(part) for part in read_parts(content)]

    def encoded(self, parts: list[Translated]) -> list[JsonObject]:
        return [self.text(part) if isinstance(part, Text) else part for part in parts]

    def _in_message(self, written: object, number: int, role: str) -> Translated:
        part = read_part(written)
        if isinstance(part, Text):
            return part
        if isinstance(written, ResultPart):
            return self._in_result(part)
        try:
            return self._translate(part, role)
        except Unsupported as refusal:
            place = f"part {number} of a {role} message, {_describe(part)}"
            raise ValueError(f"{self.vendor} cannot take {place}. {refusal}") from None

    def _translate(self, part: Media | JsonObject, role: str) -> Translated:
        if not isinstance(part, Media):
            return self.other(part)
        if role == "system" and not self.takes_media_in_system:
            return _in_system_prompt(part)
        if _LANGCHAIN_KEYS.isdisjoint(part.written) and self.is_own(part.written):
            return part.written
        return self.media(_intact(part))

    def _in_result(self, part: Part) -> Translated:
        if isinstance(part, Text):
            return part
        if not isinstance(part, Media):
            return self.other_in_result(part)
        try:
            return self.media_in_result(_intact(part))
        except Unsupported:
            return _note(part)


class TextTranslator(Translator):
    """For a model whose messages are strings, not lists of parts."""

    def __init__(self, vendor: str) -> None:
        self.vendor = vendor

    def text(self, part: Text) -> JsonObject:
        return {"text": part.text}

    def media(self, media: Media) -> Translated:
        if media.text is None:
            raise Unsupported("Give the file's text, or use another model.")
        return as_text(media)

    def other(self, part: JsonObject) -> Translated:
        raise Unsupported("Give what it holds as text.")

    def parts_of(self, message: BaseMessage) -> list[Translated]:
        if isinstance(message, ToolMessage):
            return self.result(message.content)
        if isinstance(message, AIMessage):
            return [Text(str(message.text), {})]
        return self.message(message.content, role_of(message))


def joined_text(parts: list[Translated], separator: str = "\n") -> str:
    """For fields that take only text. The other parts are left to the caller."""
    return separator.join(part.text for part in parts if isinstance(part, Text))


def without_text(parts: list[Translated]) -> list[JsonObject]:
    return [part for part in parts if not isinstance(part, Text)]


def as_text(media: Media) -> Text:
    """A text file as ordinary text, under whatever the program said about it."""
    pieces = [media.fields.get("title") or media.filename, media.fields.get("context"), media.text]
    return Text("\n\n".join(str(piece) for piece in pieces if piece), media.fields)


def filename_of(media: Media) -> str:
    """OpenAI wants a name with any data."""
    return media.filename or f"file{extension_for(media.mime_type)}"


def require_known_type(media: Media) -> None:
    """A URL or a file id of unknown type passes, since only the vendor can look at the file."""
    if media.mime_type is None and media.data is not None:
        raise Unsupported("Its type is not known. Give its `mime_type`.")


def require_type(media: Media, types: tuple[str, ...], advice: str) -> None:
    require_known_type(media)
    if media.mime_type is not None and media.mime_type not in types:
        raise Unsupported(advice)


def require_common_image(media: Media) -> None:
    require_type(media, COMMON_IMAGES, "Convert it to JPEG, PNG, GIF or WebP.")


def require_pixels(media: Media) -> None:
    if media.mime_type == SVG:
        raise Unsupported("Convert it to PNG, or send its source as text.")


def require_readable_file(media: Media) -> None:
    """For vendors that read text files and office files besides PDFs."""
    require_known_type(media)
    if media.mime_type and not (is_document(media.mime_type) or is_text(media.mime_type)):
        raise Unsupported("Convert it to a PDF, or give its text as a `text-plain` part.")


def require_web_url(media: Media) -> None:
    if media.url and not media.url.lower().startswith(("https://", "http://")):
        raise Unsupported("Its URL is not one on the web. Read the file, and give it as `base64`.")


def _in_system_prompt(media: Media) -> Text:
    if media.text is None:
        raise Unsupported("Its system prompt holds only text. Move the part to a user's message.")
    return as_text(media)


def _intact(media: Media) -> Media:
    if media.url is None and media.data is None and media.file_id is None:
        raise Unsupported("Its data is not base64. Encode the file with `base64.b64encode`.")
    if media.data == "":
        raise Unsupported("It is empty. Leave it out.")
    return media


def _note(media: Media) -> Text:
    """The link is kept, since the model can still pass it on."""
    description = _describe(media)
    if media.url and "://" in media.url[:16] and len(media.url) <= _LONGEST_LINK:
        description += f" at {media.url}"
    return Text(f"[Not shown: {description}]", media.fields)


def _describe(part: Media | JsonObject) -> str:
    """It leaves out the URL, which may be signed."""
    if not isinstance(part, Media):
        return f"of type {part.get('type')!r}"
    details = ", ".join(filter(None, [part.filename, part.mime_type]))
    if details:
        return f"{_NOUNS[part.kind]} ({details})"
    return _NOUNS[part.kind]
