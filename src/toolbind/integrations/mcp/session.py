"""The session with one MCP server.

The SDK is async, and a session must be opened and closed by one task. So each server has one task on the shared
background loop that holds its session, and calls from any thread or loop are sent there.
"""

from __future__ import annotations

import asyncio
import atexit
import os
from collections.abc import Coroutine, Iterable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from toolbind.concurrency.workers import background_loop, on_loop, running_loop
from toolbind.errors import ToolbindError, ToolDefinitionError, ToolException, did_you_mean
from toolbind.integrations.mcp.config import Connection
from toolbind.integrations.mcp.transports import START_SECONDS, open_transport

if TYPE_CHECKING:
    import httpx2
    from mcp import Client, types

T = TypeVar("T")

CLOSE_SECONDS = 10

_open_tasks: set[asyncio.Task[None]] = set()  # A forked child has none of its parent's
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_tasks.clear)


class _Holder(NamedTuple):
    """The task that holds a session. `ready` gets the SDK's client, or the reason why there is none."""

    task: asyncio.Task[None]
    ready: asyncio.Future[Client | str]


class Session:
    """Connects when it is first used, and again after it was lost or closed. Use it only on the background loop."""

    def __init__(self, name: str, connection: Connection) -> None:
        self.name = name
        self.connection = connection
        self._holder: _Holder | None = None
        self._http_status = ""  # Of the last response, if it was an error. The SDK's errors leave it out.

    async def list_tools(self) -> list[types.Tool]:
        client = await self._connect()
        try:
            async with asyncio.timeout(START_SECONDS):
                tools = await _list_every_page(client)
        except Exception as error:
            await self._disconnect(client)
            raise ToolbindError(
                f"Cannot list the tools of the MCP server {self.name!r}: {self._explain(error)}"
            ) from None
        self._check_approval_names([tool.name for tool in tools])
        return tools

    async def call_tool(self, name: str, arguments: dict[str, object]) -> types.CallToolResult:
        """Sends the call once. If the session is lost, it is the next call that gets a new one."""
        client = await self._connect()
        try:
            async with asyncio.timeout(self.connection.timeout):
                return await client.call_tool(name, arguments)
        except Exception as error:
            if self._is_lost_after(error):
                await self._disconnect(client)
            problem = f"The MCP server {self.name!r} gave no result: {self._explain(error)}"
            if _proves_call_did_not_run(error):
                raise ToolException(f"Error: {problem}") from None
            raise ToolException(
                f"Error: outcome unknown. {problem} The call may or may not have taken effect. "
                "It was not sent again. Check before you repeat it."
            ) from None

    def detach(self) -> asyncio.Task[None] | None:
        """Forget the task that holds the session, and give it to the caller to end."""
        holder = self._holder
        self._holder = None
        if holder is None:
            return None
        return holder.task

    async def _connect(self) -> Client:
        if self._holder is None or self._holder.task.done() or self._holder.task not in _open_tasks:
            self._holder = self._start_holder()
        # Shielded, since other calls may be waiting for the same connection
        outcome = await asyncio.shield(self._holder.ready)
        if isinstance(outcome, str):
            raise ToolException(f"Cannot connect to the MCP server {self.name!r}: {outcome}")
        return outcome

    def _start_holder(self) -> _Holder:
        ready: asyncio.Future[Client | str] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._hold(ready))
        _open_tasks.add(task)
        task.add_done_callback(_open_tasks.discard)
        return _Holder(task, ready)

    async def _hold(self, ready: asyncio.Future[Client | str]) -> None:
        """Open the session, settle `ready`, and wait to be cancelled."""
        from mcp import Client

        reason = "it was closed."
        self._http_status = ""
        try:
            async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as stack:
                transport = await open_transport(self.connection, stack, self._note_status)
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

    async def _disconnect(self, client: Client) -> None:
        """End the client's session, unless another call has already replaced it."""
        holder = self._holder
        if holder is not None and holder.ready.done() and holder.ready.result() is client:
            await close_sessions([self])

    async def _note_status(self, response: httpx2.Response) -> None:
        self._http_status = f" (HTTP {response.status_code})" if response.is_error else ""

    def _is_lost_after(self, error: Exception) -> bool:
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        if isinstance(error, ConnectionClosedError):
            return self.connection.transport != "http"  # There, a session outlives its connections
        return isinstance(error, SessionNotFoundError)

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
            message = self.connection.redact(error.message).rstrip(".")
            return f"{message:.500}{self._http_status}."
        return f"{type(error.__cause__ or error).__name__}{self._http_status}."

    def _check_approval_names(self, tool_names: list[str]) -> None:
        """A misspelt name would leave its tool unguarded."""
        if isinstance(self.connection.approval, bool):
            return
        for name in self.connection.approval:
            if name not in tool_names:
                hint = did_you_mean(name, tool_names)
                raise ToolDefinitionError(f"'approval' names {name!r}, which the MCP server {self.name!r} lacks.{hint}")


async def _list_every_page(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        cursor = page.next_cursor
        if not cursor:
            return tools


def _proves_call_did_not_run(error: Exception) -> bool:
    """The server refused the call, or was never reached."""
    from httpx2 import ConnectError
    from mcp import MCPError
    from mcp.shared.exceptions import SessionNotFoundError
    from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

    if isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
        return True
    return isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, ConnectError)


async def close_sessions(sessions: Iterable[Session]) -> None:
    tasks = [session.detach() for session in sessions]
    await _end_tasks([task for task in tasks if task is not None])


async def _end_tasks(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        if not task.cancelling():  # Cancelling it again would cut its clean-up short
            task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=CLOSE_SECONDS)


async def await_in_background(work: Coroutine[object, object, T]) -> T:
    """Do the work on the background loop, from any loop."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, background_loop()))


def run_in_background(work: Coroutine[object, object, T]) -> T:
    """Do the work on the background loop, and block this thread until it is done."""
    if running_loop() is background_loop():
        work.close()
        raise RuntimeError("A blocking MCP call inside an async node or tool would never end. Await the async form.")
    return on_loop(background_loop(), work)


@atexit.register
def _close_at_exit() -> None:
    if _open_tasks:
        run_in_background(_end_tasks(list(_open_tasks)))
