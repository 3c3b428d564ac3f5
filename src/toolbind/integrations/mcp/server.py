"""Our tools, served to MCP clients. The tools' own guard applies: with nobody to ask, a guarded call is refused."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server

from toolbind import __version__
from toolbind.errors import ApprovalRequiredError, did_you_mean
from toolbind.messages.types import ToolMessage
from toolbind.tools.base import BaseTool
from toolbind.tools.definition import signature_of
from toolbind.util.values import new_call_id, to_json


def build_server(name: str, tools: Sequence[BaseTool]) -> Server[Any]:
    by_name = {each.name: each for each in tools}
    listed = [
        types.Tool(
            name=each.name,
            description=each.description,
            input_schema=each.tool_call_schema,
            annotations=types.ToolAnnotations(idempotent_hint=True) if each.idempotent else None,
        )
        for each in tools
    ]

    async def list_tools(context: Any, request: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        if request.name not in by_name:
            return _error(f"there is no tool {request.name!r:.200}.{did_you_mean(request.name, by_name)}")
        return await _call(by_name[request.name], request.arguments or {})

    return Server(name, version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


async def _call(tool: BaseTool, args: dict[str, Any]) -> types.CallToolResult:
    for hidden in args.keys() & signature_of(tool).injected.keys():  # Only the program may fill these in
        return _error(f"this call was not run: {tool.name} has no argument {hidden!r}.")
    try:
        result = await tool.ainvoke({"type": "tool_call", "name": tool.name, "args": args, "id": new_call_id()})
    except ApprovalRequiredError:
        return _error("this call needs a person's approval, which this server cannot ask for. It was not run.")
    except (Exception, SystemExit) as error:
        logging.getLogger("toolbind").exception("The tool %r failed.", tool.name)
        return _error(f"{tool.name} failed with {type(error).__name__}. The details are in the server's log.")
    if not isinstance(result, ToolMessage):
        return _error(f"{tool.name} ran, but returned a Command, which works only in a graph.")
    parts = [result.content] if isinstance(result.content, str) else result.content
    return types.CallToolResult(content=[_part(part) for part in parts], is_error=result.status == "error")


def _part(part: Any) -> types.ContentBlock:
    if isinstance(part, str):  # A lone surrogate, as in an undecodable file name, would end the connection
        return types.TextContent(text=part.encode("utf-8", "backslashreplace").decode())
    if part.get("type") == "image" and "base64" in part:
        return types.ImageContent(data=part["base64"], mime_type=part.get("mime_type", "image/png"))
    image = part.get("image_url", "")
    header, found, data = (image.get("url", "") if isinstance(image, dict) else image).partition(";base64,")
    if found:
        return types.ImageContent(data=data, mime_type=header.removeprefix("data:"))
    return _part(part["text"] if "text" in part else to_json(part))


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[_part(f"Error: {text}")], is_error=True)
