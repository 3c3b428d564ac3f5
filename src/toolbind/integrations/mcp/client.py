"""Tools from MCP servers.

The SDK is async, and a session must be opened and closed by one task. So each server has one task on the shared
background loop that holds its session, and calls from any thread or loop are sent there.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any, Self, TextIO, TypeVar

from toolbind.concurrency.workers import background_loop, on_loop
from toolbind.errors import ToolbindError, ToolDefinitionError, ToolException, did_you_mean, require
from toolbind.integrations.mcp.config import Connection, read_connection, read_file
from toolbind.tools.base import BaseTool
from toolbind.tools.function import StructuredTool
from toolbind.util.printable import printable
from toolbind.util.values import to_json

T = TypeVar("T")
START_SECONDS = 60
MAX_EVENT_BYTES = 32 * 2**20

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_sessions: set[asyncio.Task[None]] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_sessions.clear)


class MultiServerMCPClient:
    """Connects to each server when its tools are first asked for, and stays connected until `close` or exit.

    `approval=True` makes every call wait for approval. A server's own "approval" setting can name single tools.
    """

    def __init__(
        self, connections: Mapping[str, Any] | None = None, *, tool_name_prefix: bool = False, approval: bool = False
    ) -> None:
        require("mcp", "mcp")
        if not isinstance(approval, bool):
            raise ToolDefinitionError("approval= is True or False. List single tools in a server's 'approval' setting.")
        read = {name: read_connection(name, given) for name, given in (connections or {}).items()}
        self._servers = {name: _Server(name, each) for name, each in read.items() if not each.disabled}
        self._prefix, self._approval = tool_name_prefix, approval

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """A client for the servers in a JSON file of the form `{"mcpServers": {name: connection}}`."""
        return cls(read_file(path), **options)

    async def get_tools(self, *, server_name: str | None = None) -> list[BaseTool]:
        """The tools of all servers, or of one. Where two servers use one name, both become "server_name"."""
        return await _from_any_loop(self._tools(server_name))

    def get_tools_sync(self, *, server_name: str | None = None) -> list[BaseTool]:
        return _blocking(self._tools(server_name))

    async def _tools(self, only: str | None) -> list[BaseTool]:
        if only is not None and only not in self._servers:
            raise ToolDefinitionError(f"There is no MCP server {only!r}.{did_you_mean(only, self._servers)}")
        servers = [server for server in self._servers.values() if only in (None, server.name)]
        lists = await asyncio.gather(*(server.list_tools() for server in servers))
        found = [(server, listed) for server, each in zip(servers, lists, strict=True) for listed in each]
        uses = Counter(listed.name for _, listed in found)
        return [_as_tool(server, each, self._prefix or uses[each.name] > 1, self._approval) for server, each in found]

    def close(self) -> None:
        """End the sessions and stop the processes. A later call to a tool connects again."""
        _blocking(self._close())

    async def aclose(self) -> None:
        await _from_any_loop(self._close())

    async def _close(self) -> None:
        await _end([task for server in self._servers.values() if (task := server.detach())])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


class _Server:
    """One server's session. Every method runs on the background loop."""

    def __init__(self, name: str, connection: Connection) -> None:
        self.name, self.connection = name, connection
        self._task: asyncio.Task[None] | None = None
        self._status = ""

    def detach(self) -> asyncio.Task[None] | None:
        task, self._task = self._task, None
        return task

    async def _client(self) -> Any:
        if self._task is None or self._task.done() or self._task not in _sessions:
            self._ready: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
            self._task = asyncio.create_task(self._hold(self._ready))
            _sessions.add(self._task)
            self._task.add_done_callback(_sessions.discard)
        if isinstance(client := await asyncio.shield(self._ready), str):
            raise ToolException(f"Cannot connect to the MCP server {self.name!r}: {client}")
        return client

    async def _hold(self, ready: asyncio.Future[Any]) -> None:
        """Settles `ready` with the SDK's client or the reason why there is none, and waits to be cancelled."""
        from mcp import Client

        reason, self._status = "it was closed.", ""
        try:
            async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as stack:
                transport = await self._transport(stack)
                # A result that breaks its own schema is still the result of a call that ran
                async with Client(transport, validate_tool_results=False, cache=None) as client:
                    limit.reschedule(None)
                    ready.set_result(client)
                    await asyncio.Event().wait()
        except Exception as error:
            reason = self._explain(error)
        finally:
            if not ready.done():
                ready.set_result(reason)

    async def _transport(self, stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:  # The SDK's errors leave it out
            self._status = f" (HTTP {response.status_code})" if response.is_error else ""

        to = self.connection
        if to.transport == "stdio":
            process = StdioServerParameters(command=to.command, args=to.args, env=to.env, cwd=to.cwd)
            return stdio_client(process, stack.enter_context(_relayed_stderr()))
        if to.transport == "sse":
            return sse_client(to.url, to.headers, auth=to.auth, max_sse_event_size=MAX_EVENT_BYTES)
        limits, hooks = httpx2.Timeout(START_SECONDS, read=None), {"response": [note_status]}
        http = httpx2.AsyncClient(headers=to.headers, auth=to.auth, timeout=limits, event_hooks=hooks)
        await stack.enter_async_context(http)
        return streamable_http_client(
            to.url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
        )

    def _explain(self, error: BaseException) -> str:
        """Never quotes an HTTP library's message, which may hold the URL or a header."""
        from mcp import MCPError

        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return "it did not answer in time."
        if isinstance(error, OSError) and self.connection.transport == "stdio":
            return f"{error.strerror}: {error.filename or self.connection.command}. Options belong in 'args'."
        if isinstance(error, MCPError) and error.__cause__ is None:
            return f"{self.connection.scrub(error.message).rstrip('.'):.500}{self._status}."
        return f"{type(error.__cause__ or error).__name__}{self._status}."

    async def list_tools(self) -> list[Any]:
        client, tools, cursor = await self._client(), [], None
        try:
            async with asyncio.timeout(START_SECONDS):
                while client.server_capabilities.tools is not None:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            await self._drop(client)
            raise ToolbindError(
                f"Cannot list the tools of the MCP server {self.name!r}: {self._explain(error)}"
            ) from None
        names, guarded = [each.name for each in tools], self.connection.approval
        for name in set(() if isinstance(guarded, bool) else guarded).difference(names):
            hint = did_you_mean(name, names)
            raise ToolDefinitionError(f"'approval' names {name!r}, which the MCP server {self.name!r} lacks.{hint}")
        return tools

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """Sends the call once. If the session is lost, it is the next call that gets a new one."""
        from httpx2 import ConnectError
        from mcp import MCPError
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
        from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

        client = await self._client()
        try:
            async with asyncio.timeout(self.connection.timeout):
                return await client.call_tool(name, arguments)
        except Exception as error:
            lost = isinstance(error, ConnectionClosedError) and self.connection.transport != "http"
            if lost or isinstance(error, SessionNotFoundError):
                await self._drop(client)
            refused = isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND)
            problem = f"The MCP server {self.name!r} gave no result: {self._explain(error)}"
            if refused or isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, ConnectError):
                raise ToolException(f"Error: {problem}") from None
            raise ToolException(
                f"Error: outcome unknown. {problem} The call may or may not have taken effect. "
                "It was not sent again. Check before you repeat it."
            ) from None

    async def _drop(self, client: Any) -> None:
        if self._ready.done() and self._ready.result() is client and (task := self.detach()):
            await _end([task])


@contextmanager
def _relayed_stderr() -> Iterator[TextIO]:
    """A pipe to our stderr. A server may log what the model sent it, which must not drive the terminal."""
    reader, writer = os.pipe()

    def relay() -> None:
        with open(reader, encoding="utf-8", errors="replace") as log:
            while line := log.readline(65536):
                with suppress(Exception):  # It must be read to the end, or the server would block
                    print(printable(_COLOUR.sub("", line)), end="", file=sys.stderr, flush=True)

    (thread := threading.Thread(target=relay, name="toolbind-mcp-log", daemon=True)).start()
    try:
        with open(writer, "w") as pipe:
            yield pipe
    finally:
        thread.join(0.2)  # For a failed server's last words


def _as_tool(server: _Server, listed: Any, prefixed: bool, approval: bool) -> BaseTool:
    async def call(**arguments: Any) -> tuple[Any, Any]:
        return _read_result(await _from_any_loop(server.call(listed.name, arguments)))

    def call_blocking(**arguments: Any) -> tuple[Any, Any]:
        return _read_result(_blocking(server.call(listed.name, arguments)))

    guarded = server.connection.approval
    return StructuredTool(
        name=f"{server.name}_{listed.name}" if prefixed else listed.name,
        description=listed.description or "",
        args_schema=listed.input_schema,
        func=call_blocking,
        coroutine=call,
        response_format="content_and_artifact",
        approval=approval or (guarded if isinstance(guarded, bool) else listed.name in guarded),
        metadata=listed.annotations and listed.annotations.model_dump(by_alias=True, exclude_none=True),
    )


def _read_result(result: Any) -> tuple[Any, Any]:
    parts, structured = [_read_part(part) for part in result.content], result.structured_content
    text = "\n".join(part["text"] for part in parts if "text" in part)
    if result.is_error:
        raise ToolException(text or "The tool failed.")
    artifact = None if structured is None else {"structured_content": structured}
    if any("text" not in part for part in parts):
        return parts, artifact
    return (to_json(structured) if artifact and not parts else text), artifact


def _read_part(part: Any) -> dict[str, Any]:
    inner = getattr(part, "resource", part)
    data, kind = getattr(inner, "data", None) or getattr(inner, "blob", None), getattr(inner, "mime_type", None) or ""
    if data and kind.startswith("image/"):
        return {"type": "image", "base64": data, "mime_type": kind}
    about = " ".join(filter(None, [part.type, kind, str(getattr(inner, "uri", ""))]))
    return {"type": "text", "text": getattr(inner, "text", f"[Not shown: {about}]")}


async def _from_any_loop(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, background_loop()))


def _blocking(work: Coroutine[Any, Any, T]) -> T:
    if asyncio._get_running_loop() is background_loop():
        work.close()
        raise RuntimeError("A blocking MCP call inside an async node or tool would never end. Await the async form.")
    return on_loop(background_loop(), work)


async def _end(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=10)


@atexit.register
def _end_all() -> None:
    if _sessions:
        _blocking(_end(list(_sessions)))
