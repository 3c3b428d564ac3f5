"""Our tools, served to MCP clients. The tools' own guard applies: with nobody to ask, a guarded call is refused."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server

from toolbind import __version__
from toolbind.errors import ApprovalRequiredError, did_you_mean
from toolbind.integrations.mcp.results import OUTCOME_KEY
from toolbind.messages.types import ToolMessage, parts_of
from toolbind.tools.base import BaseTool
from toolbind.tools.definition import signature_of
from toolbind.util.values import new_call_id, to_json


def build_server(name: str, tools: Sequence[BaseTool]) -> Server[Any]:
    by_name = {tool.name: tool for tool in tools}
    listing = [_describe(tool) for tool in tools]

    async def list_tools(context: object, request: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listing)

    async def call_tool(context: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        if request.name not in by_name:
            return _error(f"there is no tool {request.name!r:.200}.{did_you_mean(request.name, by_name)}")
        return await _call(by_name[request.name], request.arguments or {})

    return Server(name, version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


def _describe(tool: BaseTool) -> types.Tool:
    annotations = None
    if tool.idempotent:
        annotations = types.ToolAnnotations(idempotent_hint=True)
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=tool.tool_call_schema, annotations=annotations
    )


async def _call(tool: BaseTool, args: dict[str, object]) -> types.CallToolResult:
    injected = args.keys() & signature_of(tool).injected.keys()  # Only the program may fill these in
    if injected:
        return _error(f"this call was not run: {tool.name} has no argument {min(injected)!r}.")
    try:
        result = await tool.ainvoke({"type": "tool_call", "name": tool.name, "args": args, "id": new_call_id()})
    except ApprovalRequiredError:
        return _error("this call needs a person's approval, which this server cannot ask for. It was not run.")
    except (Exception, SystemExit) as error:
        logging.getLogger("toolbind").exception("The tool %r failed.", tool.name)
        return _error(f"{tool.name} failed with {type(error).__name__}. The details are in the server's log.")
    if not isinstance(result, ToolMessage):
        return _error(f"{tool.name} ran, but returned a Command, which works only in a graph.")
    blocks = [_to_block(part) for part in parts_of(result.content)]
    meta = None
    if "outcome" in result.response_metadata:
        meta = {OUTCOME_KEY: result.response_metadata["outcome"]}
    return types.CallToolResult(content=blocks, is_error=result.status == "error", _meta=meta)


def _to_block(part: str | dict[str, Any]) -> types.ContentBlock:
    """A part of a message as MCP content. A part that is neither a text nor an inline image is sent as JSON."""
    if isinstance(part, str):
        return _text_block(part)
    if part.get("type") == "image" and "base64" in part:
        return types.ImageContent(data=part["base64"], mime_type=part.get("mime_type", "image/png"))
    url = part.get("image_url", "")
    if isinstance(url, dict):
        url = url.get("url", "")
    header, separator, data = url.partition(";base64,")
    if separator:
        return types.ImageContent(data=data, mime_type=header.removeprefix("data:"))
    if "text" in part:
        return _to_block(part["text"])
    return _text_block(to_json(part))


def _text_block(text: str) -> types.TextContent:
    # A lone surrogate, as in an undecodable file name, would end the connection
    return types.TextContent(text=text.encode("utf-8", "backslashreplace").decode())


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[_text_block(f"Error: {text}")], is_error=True)
