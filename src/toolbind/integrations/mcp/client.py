"""`MultiServerMCPClient`: the tools of MCP servers, as tools of ours."""

from __future__ import annotations

import asyncio
import logging
import os
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Self

from toolbind.errors import ToolDefinitionError, did_you_mean, require
from toolbind.integrations.mcp.config import read_connection
from toolbind.integrations.mcp.files import read_file
from toolbind.integrations.mcp.listing import ListedTool, Listing
from toolbind.integrations.mcp.results import ContentAndArtifact, read_result
from toolbind.integrations.mcp.rules import matches
from toolbind.integrations.mcp.session import (
    CallResult,
    Session,
    await_in_background,
    close_sessions,
    run_in_background,
)
from toolbind.tools.base import BaseTool
from toolbind.tools.function import StructuredTool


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
            if connection.disabled:
                continue
            if connection.editor_asks and not (approval or connection.approval is not None):
                _warn(
                    f"The MCP server {name!r} has {connection.editor_asks!r}, which says when an editor asks before "
                    "a call. Here no call waits for that. Set 'approval' to true, to false or to the tools that wait."
                )
            self.__sessions[name] = Session(name, connection)

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, inputs: Mapping[str, str] | None = None, **options: bool
    ) -> Self:
        """A client for the servers in an editor's JSON file. `inputs` has the value for each `${input:id}`."""
        return cls(read_file(path, inputs or {}), **options)

    async def get_tools(self, *, server_name: str | None = None) -> list[BaseTool]:
        """The tools of all servers, or of one. Where two servers use one name, both become "server_name"."""
        sessions = _choose_sessions(self.__sessions, server_name)
        return self.__to_tools(await await_in_background(_list_tools(sessions)))

    def get_tools_sync(self, *, server_name: str | None = None) -> list[BaseTool]:
        sessions = _choose_sessions(self.__sessions, server_name)
        return self.__to_tools(run_in_background(_list_tools(sessions)))

    def __to_tools(self, listings: dict[Session, Listing]) -> list[BaseTool]:
        offered = [(session, listed) for session, listing in listings.items() for listed in _offered(session, listing)]
        uses = Counter(listed.name for _, listed in offered)
        tools: dict[str, BaseTool] = {}
        for session, listed in offered:
            name = listed.name
            if self.__always_prefix or uses[name] > 1:
                name = f"{session.name}_{name}"
            if name in tools:
                _warn_of_tool(session, listed.name, f"is left out, since another tool has the name {name!r}")
                continue
            approval = self.__asks_approval or session.connection.needs_approval(listed.name)
            tools[name] = _to_tool(session, listed, name, approval)
        return list(tools.values())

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


async def _list_tools(sessions: list[Session]) -> dict[Session, Listing]:
    listings = await asyncio.gather(*(session.list_tools() for session in sessions))
    return dict(zip(sessions, listings, strict=True))


def _offered(session: Session, listing: Listing) -> list[ListedTool]:
    """The tools that the server's settings let through."""
    connection = session.connection
    _check_named_tools(session, [*listing.tools, *listing.left_out])
    for name, notice in listing.notices:
        if name is None or connection.offers(name):
            _warn_of_tool(session, name, notice)
    return [listed for listed in listing.tools.values() if connection.offers(listed.name)]


def _check_named_tools(session: Session, names: list[str]) -> None:
    """A misspelt name would leave its tool unguarded. A filter only warns, since editors keep stale names in it."""
    connection = session.connection
    if isinstance(connection.approval, Collection):
        for name in connection.approval:
            if name not in names:
                hint = did_you_mean(name, names)
                raise ToolDefinitionError(
                    f"'approval' names {name!r}, which the MCP server {session.name!r} lacks.{hint}"
                )
    for pattern in [*(connection.include_tools or ()), *connection.exclude_tools]:
        if not any(matches(name, pattern) for name in names):
            hint = did_you_mean(pattern, names)
            _warn(f"A tool filter names {pattern!r}, which the MCP server {session.name!r} lacks.{hint}")


def _to_tool(session: Session, listed: ListedTool, name: str, approval: bool) -> BaseTool:
    async def call(**arguments: object) -> ContentAndArtifact:
        return read(await await_in_background(session.call_tool(listed.name, arguments)))

    def call_blocking(**arguments: object) -> ContentAndArtifact:
        return read(run_in_background(session.call_tool(listed.name, arguments)))

    def read(result: CallResult) -> ContentAndArtifact:
        if result.is_malformed:
            # Logged, since a filter could turn a warning into an exception, and lose the result of a call that ran
            notice = "The tool %r of the MCP server %r gave a result that breaks the protocol. It is passed on as text."
            logging.getLogger("toolbind").warning(notice, listed.name, session.name)
        return read_result(result.body, session.connection)

    return StructuredTool(
        name=name,
        description=listed.description,
        args_schema=listed.schema,
        func=call_blocking,
        coroutine=call,
        response_format="content_and_artifact",
        approval=approval,
        metadata=listed.annotations,
    )


def _warn_of_tool(session: Session, name: str | None, notice: str) -> None:
    subject = "A tool" if name is None else f"The tool {name!r:.200}"
    _warn(f"{subject} of the MCP server {session.name!r} {notice}.")


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=3)
