"""The result of an MCP call, as the content and the artifact of a tool message.

It is read as plain JSON, whatever its shape: a call that ran has a result, even one that breaks the protocol.
"""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import TypeAlias

from toolbind.errors import ToolException
from toolbind.integrations.mcp.config import Connection
from toolbind.integrations.mcp.delivery import OutcomeUnknownError
from toolbind.messages.types import Content
from toolbind.util.values import JsonObject, as_list, to_json

ContentAndArtifact: TypeAlias = tuple[Content, dict[str, object] | None]

OUTCOME_KEY = "toolbind/outcome"  # In a result's `_meta`: how our own server passes on the mark of an unknown outcome

_PROTOCOL_KEYS = {"content", "structuredContent", "isError", "resultType", "_meta"}
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # With another, providers refuse the request
_MEDIA_BLOCKS = ("image", "audio", "resource", "resource_link")


def read_result(result: JsonObject, connection: Connection, remarks: Sequence[str] = ()) -> ContentAndArtifact:
    """The content is plain text, unless the result has an image. Raises `ToolException` for a call that failed."""
    result = connection.without_tokens(result)
    parts = _read_parts(result) + [_text_part(f"[{remark}]") for remark in remarks]
    texts = [part["text"] for part in parts if "text" in part]
    text = "\n".join(texts)
    if result.get("isError") not in (None, False, "false"):
        raise _failure(result, connection.without_secrets(text) or "The tool failed.")
    artifact = None
    if result.get("structuredContent") is not None:
        artifact = {"structured_content": result["structuredContent"]}
    if len(texts) < len(parts):
        return parts, artifact
    return text, artifact


def _failure(result: JsonObject, text: str) -> ToolException:
    meta = result.get("_meta")
    if isinstance(meta, dict) and meta.get(OUTCOME_KEY) == "unknown":
        return OutcomeUnknownError(text)
    return ToolException(text)


def _read_parts(result: JsonObject) -> list[dict[str, str]]:
    if result.get("content") not in (None, []):
        return [read_block(block) for block in as_list(result["content"])]
    if result.get("structuredContent") is not None:
        return [_text_part(to_json(result["structuredContent"]))]
    own_fields = {key: value for key, value in result.items() if key not in _PROTOCOL_KEYS}
    if own_fields:  # The server returned its data with no wrapping
        return [_text_part(own_fields)]
    return []


def read_block(block: object) -> dict[str, str]:
    if not isinstance(block, dict):
        return _text_part(block)
    if block.get("type") in _MEDIA_BLOCKS:
        return _read_media(block)
    if block.get("text") is not None:
        return _text_part(block["text"])
    return _text_part(block)


def _read_media(block: JsonObject) -> dict[str, str]:
    """An image or a text, which may be embedded as a resource. Anything else is only named."""
    payload = block.get("resource")
    if not isinstance(payload, dict):
        payload = block
    data = payload.get("data") or payload.get("blob")
    mime_type = str(payload.get("mimeType") or "").lower().replace("image/jpg", "image/jpeg")
    if mime_type in _IMAGE_TYPES and isinstance(data, str):
        data = "".join(data.split())  # Some encoders wrap their lines
        if _is_base64(data):
            return {"type": "image", "base64": data, "mime_type": mime_type}
    if payload.get("text") is not None:
        return _text_part(payload["text"])
    description = " ".join(filter(None, [block["type"], mime_type, str(payload.get("uri") or "")]))
    return _text_part(f"[Not shown: {description}]")


def _is_base64(data: str) -> bool:
    try:
        return bool(base64.b64decode(data, validate=True))
    except ValueError:
        return False


def _text_part(value: object) -> dict[str, str]:
    if isinstance(value, str):
        return {"type": "text", "text": value}
    return {"type": "text", "text": to_json(value)}
