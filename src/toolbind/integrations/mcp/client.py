"""`MultiServerMCPClient`: the tools of MCP servers as tools of ours, and their resources and prompts."""

from __future__ import annotations

import asyncio
import os
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Self

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.errors import ToolDefinitionError, did_you_mean, require
from toolbind.integrations.mcp import resources
from toolbind.integrations.mcp.background import await_in_background, run_in_background
from toolbind.integrations.mcp.calls import Call
from toolbind.integrations.mcp.config import read_connection
from toolbind.integrations.mcp.elicitation import call_tool
from toolbind.integrations.mcp.files import read_file
from toolbind.integrations.mcp.listing import ListedTool, Listing
from toolbind.integrations.mcp.resources import Blob
from toolbind.integrations.mcp.results import ContentAndArtifact, read_result
from toolbind.integrations.mcp.rules import matches
from toolbind.integrations.mcp.session import Session, close_sessions
from toolbind.messages.types import AIMessage, HumanMessage
from toolbind.tools.base import BaseTool
from toolbind.tools.function import StructuredTool
from toolbind.util.values import JsonObject


class MultiServerMCPClient:
    """Connects to each server when it is first needed, and stays connected until `close` or exit.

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

    async def list_resources(self, server_name: str | None = None) -> list[JsonObject]:
        """Each resource and each template as its server describes it, with the server's name under "server"."""
        return await await_in_background(resources.list_resources(_choose_sessions(self.__sessions, server_name)))

    def list_resources_sync(self, server_name: str | None = None) -> list[JsonObject]:
        return run_in_background(resources.list_resources(_choose_sessions(self.__sessions, server_name)))

    async def get_resources(
        self, server_name: str | None = None, *, uris: str | Sequence[str] | None = None
    ) -> list[Blob]:
        """The contents of these resources, or else of all that are listed."""
        return await await_in_background(resources.read_resources(_choose_sessions(self.__sessions, server_name), uris))

    def get_resources_sync(
        self, server_name: str | None = None, *, uris: str | Sequence[str] | None = None
    ) -> list[Blob]:
        return run_in_background(resources.read_resources(_choose_sessions(self.__sessions, server_name), uris))

    async def list_prompts(self, server_name: str | None = None) -> list[JsonObject]:
        """Each prompt as its server describes it, with the server's name under "server"."""
        return await await_in_background(resources.list_prompts(_choose_sessions(self.__sessions, server_name)))

    def list_prompts_sync(self, server_name: str | None = None) -> list[JsonObject]:
        return run_in_background(resources.list_prompts(_choose_sessions(self.__sessions, server_name)))

    async def get_prompt(
        self, server_name: str, prompt_name: str, *, arguments: Mapping[str, object] | None = None
    ) -> list[HumanMessage | AIMessage]:
        """The prompt's messages. An argument that is not a string is sent as JSON."""
        session = _session_named(self.__sessions, server_name)
        return await await_in_background(resources.read_prompt(session, prompt_name, arguments or {}))

    def get_prompt_sync(
        self, server_name: str, prompt_name: str, *, arguments: Mapping[str, object] | None = None
    ) -> list[HumanMessage | AIMessage]:
        session = _session_named(self.__sessions, server_name)
        return run_in_background(resources.read_prompt(session, prompt_name, arguments or {}))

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
    return [_session_named(sessions, server_name)]


def _session_named(sessions: dict[str, Session], server_name: str) -> Session:
    if server_name not in sessions:
        raise ToolDefinitionError(f"There is no MCP server {server_name!r}.{did_you_mean(server_name, sessions)}")
    return sessions[server_name]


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
    for setting, named in [("approval", connection.approval), ("idempotent", connection.idempotent)]:
        if not isinstance(named, Collection):
            continue
        for name in named:
            if name not in names:
                hint = did_you_mean(name, names)
                raise ToolDefinitionError(
                    f"{setting!r} names {name!r}, which the MCP server {session.name!r} lacks.{hint}"
                )
    for pattern in [*(connection.include_tools or ()), *connection.exclude_tools]:
        if not any(matches(name, pattern) for name in names):
            hint = did_you_mean(pattern, names)
            _warn(f"A tool filter names {pattern!r}, which the MCP server {session.name!r} lacks.{hint}")


def _to_tool(session: Session, listed: ListedTool, name: str, approval: bool) -> BaseTool:
    async def call(**arguments: object) -> ContentAndArtifact:
        return await call_with(ASYNC, arguments)

    def call_blocking(**arguments: object) -> ContentAndArtifact:
        return run(call_with(SYNC, arguments))

    async def call_with(driver: Driver, arguments: dict[str, object]) -> ContentAndArtifact:
        result = await call_tool(driver, Call(session, listed.name, name, arguments), idempotent=tool.idempotent)
        return read_result(result.body, session.connection, result.remarks)

    tool: BaseTool = StructuredTool(
        name=name,
        description=listed.description,
        args_schema=listed.schema,
        func=call_blocking,
        coroutine=call,
        response_format="content_and_artifact",
        approval=approval,
        idempotent=session.connection.is_idempotent(listed.name),
        metadata=listed.annotations,
    )
    tool.__group__ = session.name
    tool.__result_schema__ = listed.result_schema
    return tool


def _warn_of_tool(session: Session, name: str | None, notice: str) -> None:
    subject = "A tool" if name is None else f"The tool {name!r:.200}"
    _warn(f"{subject} of the MCP server {session.name!r} {notice}.")


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=3)
