"""The result of an MCP call, as the content and the artifact of a tool message."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from toolbind.errors import ToolException
from toolbind.messages.types import Content
from toolbind.util.values import to_json

if TYPE_CHECKING:
    from mcp import types

ContentAndArtifact: TypeAlias = tuple[Content, dict[str, object] | None]


def read_result(result: types.CallToolResult) -> ContentAndArtifact:
    """The content is plain text, unless the result has an image. Raises `ToolException` for a call that failed."""
    parts = [_read_block(block) for block in result.content]
    texts = [part["text"] for part in parts if "text" in part]
    text = "\n".join(texts)
    if result.is_error:
        raise ToolException(text or "The tool failed.")
    artifact = None
    if result.structured_content is not None:
        artifact = {"structured_content": result.structured_content}
    if len(texts) < len(parts):
        return parts, artifact
    if artifact and not parts:
        return to_json(result.structured_content), artifact
    return text, artifact


def _read_block(block: types.ContentBlock) -> dict[str, str]:
    """A text or an image, which may be embedded as a resource. Anything else is only named."""
    payload = getattr(block, "resource", block)
    data = getattr(payload, "data", None) or getattr(payload, "blob", None)
    mime_type = getattr(payload, "mime_type", None) or ""
    if data and mime_type.startswith("image/"):
        return {"type": "image", "base64": data, "mime_type": mime_type}
    text = getattr(payload, "text", None)
    if text is None:
        uri = str(getattr(payload, "uri", ""))
        description = " ".join(filter(None, [block.type, mime_type, uri]))
        text = f"[Not shown: {description}]"
    return {"type": "text", "text": text}
