"""Works out a file's media type from what the program called it, from its first bytes, and from its name."""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["image", "audio", "video", "file"]

PDF = "application/pdf"
SVG = "image/svg+xml"
COMMON_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")

_KINDS: dict[str, Kind] = {"image": "image", "audio": "audio", "video": "video"}
_DOCUMENT = re.compile(r"application/(pdf|rtf|msword|vnd\.(ms-(excel|powerpoint)|openxmlformats|oasis\.opendocument))")
_TEXT = re.compile("text/|application/(json|xml|yaml|javascript)$")
_RAW_AUDIO = ("audio/pcm", "audio/l16")  # Their parameters give the sample rate
_SYNONYMS = {
    "image/jpg": "image/jpeg",
    "image/svg": SVG,
    "audio/mp3": "audio/mpeg",
    "audio/wave": "audio/wav",
    "audio/vnd.wave": "audio/wav",
    "audio/x-wav": "audio/wav",
    "audio/m4a": "audio/mp4",
    "audio/x-m4a": "audio/mp4",
}
_SIGNATURES = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"BM....\0\0\0\0": "image/bmp",
    rb"II\*\0|MM\0\*": "image/tiff",
    rb"....ftyphei[cx]": "image/heic",
    rb"....ftypavif": "image/avif",
    rb"\s*(<\?xml[^>]*>\s*)?<svg": SVG,
    rb"RIFF....WAVE": "audio/wav",
    rb"ID3[\x02-\x04]|\xff[\xf2\xf3\xfa\xfb]": "audio/mpeg",
    rb"OggS": "audio/ogg",
    rb"fLaC": "audio/flac",
    rb"....ftypM4A": "audio/mp4",
    rb"....ftyp": "video/mp4",
    rb"\x1a\x45\xdf\xa3": "video/webm",
    rb"\s*%PDF": PDF,
}


def kind_of(mime_type: str) -> Kind:
    return _KINDS.get(mime_type.partition("/")[0], "file")


def is_document(mime_type: str | None) -> bool:
    """Whether it is a PDF or an office file."""
    return bool(_DOCUMENT.match(mime_type or ""))


def is_text(mime_type: str | None) -> bool:
    return bool(_TEXT.match(mime_type or ""))


def media_type_of(kind: Kind, stated: str | None, content: bytes, name: str | None) -> str | None:
    """`name` is a file's name or URL. The result is `None` if nothing tells the type."""
    stated = _usual_spelling(stated or "")
    seen = _from_content(content)
    if stated in COMMON_IMAGES and seen and kind_of(seen) == "image":
        return seen  # Programs call every image a JPEG, and Claude refuses one whose bytes say otherwise
    if stated:
        return stated
    found = seen or _from_name(name or "")
    if found is None or kind in ("file", kind_of(found)):
        return found
    if kind == "audio" and found in ("video/mp4", "video/webm"):  # These containers hold either
        return found.replace("video", "audio")
    return seen


def extension_for(mime_type: str | None) -> str:
    from mimetypes import guess_extension

    return guess_extension(mime_type or "") or ""


def _usual_spelling(mime_type: str) -> str | None:
    bare = mime_type.partition(";")[0].strip().lower()
    if bare in _RAW_AUDIO:
        return mime_type
    if "/" not in bare or bare == "application/octet-stream":
        return None
    return _SYNONYMS.get(bare, bare)


def _from_content(content: bytes) -> str | None:
    if not content:
        return None
    for signature, mime_type in _SIGNATURES.items():
        if re.match(signature, content[:256], re.DOTALL):
            return mime_type
    return None


def _from_name(name: str) -> str | None:
    from mimetypes import guess_type

    guess, _ = guess_type(re.split("[?#]", name)[0], strict=False)
    if guess is None or guess.startswith("application/x-"):  # Such as "download.php", which may serve anything
        return None
    return _usual_spelling(guess)
