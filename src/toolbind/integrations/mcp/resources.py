"""A server's resources and prompts. The coroutines are for the background loop."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from toolbind.errors import ToolbindError
from toolbind.integrations.mcp.paging import every_page
from toolbind.integrations.mcp.results import read_block
from toolbind.integrations.mcp.session import Session
from toolbind.messages.types import AIMessage, Content, HumanMessage
from toolbind.util.values import JsonObject, to_json

if TYPE_CHECKING:
    from mcp import Client
    from pydantic import BaseModel


@dataclass(frozen=True)
class Blob:
    """The content of a resource, with the names of LangChain's `Blob`. `metadata` has its "uri" and "server"."""

    data: str | bytes = field(repr=False)
    mimetype: str | None
    metadata: dict[str, str]

    def as_string(self) -> str:
        """Binary content is read as UTF-8."""
        if isinstance(self.data, bytes):
            return self.data.decode()
        return self.data

    def as_bytes(self) -> bytes:
        if isinstance(self.data, str):
            return self.data.encode()
        return self.data


async def list_resources(sessions: list[Session]) -> list[JsonObject]:
    listings = [session.request("list the resources", _list_resources_and_templates) for session in sessions]
    return _with_server(sessions, await asyncio.gather(*listings))


async def list_prompts(sessions: list[Session]) -> list[JsonObject]:
    listings = [session.request("list the prompts", _list_prompts) for session in sessions]
    return _with_server(sessions, await asyncio.gather(*listings))


async def read_resources(sessions: list[Session], uris: str | Sequence[str] | None) -> list[Blob]:
    """Without `uris`, all that each server lists."""
    if uris is not None and len(sessions) != 1:
        raise ToolbindError("To read resources by their URIs, name the server: get_resources(server_name, uris=…).")
    if isinstance(uris, str):
        uris = [uris]
    blobs: list[Blob] = []
    for session in sessions:
        wanted = uris
        if wanted is None:
            wanted = [entry["uri"] for entry in await session.request("list the resources", _list_resources)]
        for uri in wanted:
            read = partial(_read_resource, session.name, uri)
            blobs += await session.request(f"read the resource {uri!r}", read, session.connection.timeout)
    return blobs


async def read_prompt(session: Session, name: str, arguments: Mapping[str, object]) -> list[HumanMessage | AIMessage]:
    texts = {key: value if isinstance(value, str) else to_json(value) for key, value in arguments.items()}
    read = partial(_read_prompt, name, texts)
    return await session.request(f"get the prompt {name!r}", read, session.connection.timeout)


async def _list_resources(client: Client) -> list[JsonObject]:
    if client.server_capabilities.resources is None:
        return []
    return [_as_json(each) for page in await every_page(client.list_resources) for each in page.resources]


async def _list_resources_and_templates(client: Client) -> list[JsonObject]:
    from mcp import MCPError, types

    if client.server_capabilities.resources is None:
        return []
    resources = await _list_resources(client)
    try:
        pages = await every_page(client.list_resource_templates)
    except MCPError as error:
        if error.code == types.METHOD_NOT_FOUND:  # No capability says whether a server has templates
            return resources
        raise
    return resources + [_as_json(each) for page in pages for each in page.resource_templates]


async def _list_prompts(client: Client) -> list[JsonObject]:
    if client.server_capabilities.prompts is None:
        return []
    return [_as_json(each) for page in await every_page(client.list_prompts) for each in page.prompts]


async def _read_resource(server: str, uri: str, client: Client) -> list[Blob]:
    from mcp.types import TextResourceContents

    result = await client.read_resource(uri)
    blobs = []
    for content in result.contents:
        data = content.text if isinstance(content, TextResourceContents) else base64.b64decode(content.blob)
        blobs.append(Blob(data, content.mime_type, {"uri": content.uri, "server": server}))
    return blobs


async def _read_prompt(name: str, arguments: dict[str, str], client: Client) -> list[HumanMessage | AIMessage]:
    result = await client.get_prompt(name, arguments)
    messages: list[HumanMessage | AIMessage] = []
    for message in result.messages:
        part = read_block(_as_json(message.content))
        content: Content = part.get("text", [part])
        messages.append(HumanMessage(content) if message.role == "user" else AIMessage(content))
    return messages


def _with_server(sessions: list[Session], listings: Sequence[list[JsonObject]]) -> list[JsonObject]:
    pairs = zip(sessions, listings, strict=True)
    return [{"server": session.name, **entry} for session, listing in pairs for entry in listing]


def _as_json(model: BaseModel) -> JsonObject:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
