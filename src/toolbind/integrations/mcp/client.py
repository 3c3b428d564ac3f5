"""`MultiServerMCPClient`: the tools of MCP servers, as tools of ours."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from toolbind.errors import ToolDefinitionError, did_you_mean, require
from toolbind.integrations.mcp.config import read_connection, read_file
from toolbind.integrations.mcp.results import ContentAndArtifact, read_result
from toolbind.integrations.mcp.session import Session, await_in_background, close_sessions, run_in_background
from toolbind.tools.base import BaseTool
from toolbind.tools.function import StructuredTool

if TYPE_CHECKING:
    from mcp import types


class MultiServerMCPClient:
    """Connects to each server when its tools are first asked for, and stays connected until `close` or exit.

    `approval=True` makes every call wait for approval. A server's own "approval" setting can name single tools.
    """

    def __init__(
        self, connections: Mapping[str, object] | None = None, *, tool_name_prefix: bool = False, approval: bool = False
    ) -> None:
        require("mcp", "mcp")
        if not isinstance(approval, bool):
            raise ToolDefinitionError("approval= is True or False. List single tools in a server's 'approval' setting.")
        self.__always_prefix = tool_name_prefix
        self.__asks_approval = approval
        self.__sessions: dict[str, Session] = {}
        for name, given in (connections or {}).items():
            connection = read_connection(name, given)
            if not connection.disabled:
                self.__sessions[name] = Session(name, connection)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: bool) -> Self:
        """A client for the servers in a JSON file of the form `{"mcpServers": {name: connection}}`."""
        return cls(read_file(path), **options)

    async def get_tools(self, *, server_name: str | None = None) -> list[BaseTool]:
        """The tools of all servers, or of one. Where two servers use one name, both become "server_name"."""
        return await await_in_background(self.__load_tools(server_name))

    def get_tools_sync(self, *, server_name: str | None = None) -> list[BaseTool]:
        return run_in_background(self.__load_tools(server_name))

    async def __load_tools(self, server_name: str | None) -> list[BaseTool]:
        sessions = _choose_sessions(self.__sessions, server_name)
        listings = await asyncio.gather(*(session.list_tools() for session in sessions))
        uses = Counter(listed.name for listing in listings for listed in listing)
        tools = []
        for session, listing in zip(sessions, listings, strict=True):
            for listed in listing:
                name = listed.name
                if self.__always_prefix or uses[name] > 1:
                    name = f"{session.name}_{name}"
                approval = self.__asks_approval or session.connection.needs_approval(listed.name)
                tools.append(_to_tool(session, listed, name, approval))
        return tools

    def close(self) -> None:
        """End the sessions and stop the processes. A later call to a tool connects again."""
        run_in_background(close_sessions(self.__sessions.values()))

    async def aclose(self) -> None:
        await await_in_background(close_sessions(self.__sessions.values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


def _choose_sessions(sessions: dict[str, Session], server_name: str | None) -> list[Session]:
    if server_name is None:
        return list(sessions.values())
    if server_name not in sessions:
        raise ToolDefinitionError(f"There is no MCP server {server_name!r}.{did_you_mean(server_name, sessions)}")
    return [sessions[server_name]]


def _to_tool(session: Session, listed: types.Tool, name: str, approval: bool) -> BaseTool:
    async def call(**arguments: object) -> ContentAndArtifact:
        return read_result(await await_in_background(session.call_tool(listed.name, arguments)))

    def call_blocking(**arguments: object) -> ContentAndArtifact:
        return read_result(run_in_background(session.call_tool(listed.name, arguments)))

    metadata = None
    if listed.annotations is not None:
        metadata = listed.annotations.model_dump(by_alias=True, exclude_none=True)
    return StructuredTool(
        name=name,
        description=listed.description or "",
        args_schema=listed.input_schema,
        func=call_blocking,
        coroutine=call,
        response_format="content_and_artifact",
        approval=approval,
        metadata=metadata,
    )
