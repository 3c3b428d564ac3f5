"""The session with one MCP server.

The SDK is async, and a session must be opened and closed by one task. So each server has one task on the shared
background loop that holds its session, and calls from any thread or loop are sent there.
"""

from __future__ import annotations

import asyncio
import atexit
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from toolbind.concurrency.workers import background_loop, on_loop, running_loop
from toolbind.errors import ToolbindError, ToolException
from toolbind.integrations.mcp.config import Connection
from toolbind.integrations.mcp.delivery import CALL_METHOD, Delivery, OutcomeUnknownError, current_delivery
from toolbind.integrations.mcp.listing import Listing
from toolbind.integrations.mcp.transports import START_SECONDS, open_transport
from toolbind.util.values import JsonObject, as_list, to_json

if TYPE_CHECKING:
    import httpx2
    from mcp import Client, MCPError
    from mcp.client import MCPMessage

T = TypeVar("T")

CLOSE_SECONDS = 10

_SSE_ONLY_STATUSES = (400, 404, 405)  # How a server that has only the older transport answers the newer one

_current_listing: ContextVar[Listing] = ContextVar("toolbind_mcp_listing")

_open_tasks: set[asyncio.Task[None]] = set()  # A forked child has none of its parent's
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_tasks.clear)


class _Holder(NamedTuple):
    """The task that holds a session. `ready` gets the SDK's client, or the reason why there is none."""

    task: asyncio.Task[None]
    ready: asyncio.Future[Client | str]


class CallResult(NamedTuple):
    body: JsonObject
    is_malformed: bool = False


class Session:
    """Connects when it is first used, and again after it was lost or closed. Use it only on the background loop."""

    def __init__(self, name: str, connection: Connection) -> None:
        self.name = name
        self.connection = connection
        self._holder: _Holder | None = None
        self._transport = connection.transport  # The one in use: "http" falls back on "sse"
        self._http_status: int | None = None  # Of the last response, if it was an error. The SDK's errors leave it out

    async def list_tools(self) -> Listing:
        client = await self._connect()
        try:
            async with asyncio.timeout(START_SECONDS):
                return await _list_every_page(client)
        except Exception as error:
            reason = self._explain(error, self._last_status())
            await self._disconnect(client)
            raise ToolbindError(f"Cannot list the tools of the MCP server {self.name!r}: {reason}") from None

    async def call_tool(self, name: str, arguments: dict[str, object], *, may_reconnect: bool = True) -> CallResult:
        """Sends the call once. If the session is lost after that, it is the next call that gets a new one."""
        client = await self._connect()
        delivery = Delivery()
        try:
            return await _send_call(client, name, arguments, delivery, self.connection.timeout)
        except Exception as error:
            if self._is_lost_after(error, delivery):
                await self._disconnect(client)
                if may_reconnect and not delivery.sent:  # The server had gone while nothing was asked of it
                    return await self.call_tool(name, arguments, may_reconnect=False)
            raise self._call_failure(error, delivery) from None

    def _call_failure(self, error: Exception, delivery: Delivery) -> ToolException:
        if delivery.http_failure and self._transport == "sse":
            reason = f"{delivery.http_failure}."
        else:
            reason = self._explain(error, delivery.http_failure)
        problem = f"The MCP server {self.name!r} gave no result: {reason}"
        if not delivery.may_have_run(error):
            return ToolException(f"Error: {problem}")
        return OutcomeUnknownError(
            f"Error: outcome unknown. {problem} The call may or may not have taken effect. "
            "It was not sent again. Check before you repeat it."
        )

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
        reason = "it was closed."
        try:
            reason = await self._hold_over(self.connection, ready)
            if not ready.done() and self.connection.transport == "http" and self._http_status in _SSE_ONLY_STATUSES:
                await self._hold_over(replace(self.connection, transport="sse"), ready)
        finally:
            if not ready.done():
                ready.set_result(reason)

    async def _hold_over(self, connection: Connection, ready: asyncio.Future[Client | str]) -> str:
        """Returns only if the session cannot be opened or is lost, with the reason."""
        from mcp import Client

        self._http_status = None
        self._transport = connection.transport
        try:
            async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as stack:
                transport = await open_transport(connection, stack, self._note_status)
                # A result that breaks its own schema is still the result of a call that ran
                async with Client(transport, validate_tool_results=False, cache=None, middleware=[_read_raw]) as client:
                    limit.reschedule(None)
                    ready.set_result(client)
                    await asyncio.Event().wait()
        except Exception as error:
            return self._explain(error, self._last_status())
        return "it was closed."

    async def _disconnect(self, client: Client) -> None:
        """End the client's session, unless another call has already replaced it."""
        holder = self._holder
        if holder is not None and holder.ready.done() and holder.ready.result() is client:
            await close_sessions([self])

    async def _note_status(self, response: httpx2.Response) -> None:
        self._http_status = response.status_code if response.is_error else None

    def _last_status(self) -> str:
        if self._http_status is None:
            return ""
        return f"HTTP {self._http_status}"

    def _is_lost_after(self, error: Exception, delivery: Delivery) -> bool:
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        if self._transport == "http" and delivery.sent:  # There, a session outlives its connections
            return isinstance(error, SessionNotFoundError)
        return isinstance(error, ConnectionClosedError) or bool(delivery.http_failure)

    def _explain(self, error: BaseException, http_failure: str) -> str:
        """Never quotes an HTTP library's message, which may hold the URL or a header."""
        from mcp import MCPError

        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return "it did not answer in time."
        if isinstance(error, OSError) and self._transport == "stdio":
            return f"{error.strerror}: {error.filename or self.connection.command}. Options belong in 'args'."
        links = ""
        if isinstance(error, MCPError) and error.__cause__ is None:
            reason = self.connection.redact(error.message).rstrip(".")[:500]
            links = _sign_in_links(error)
        else:
            reason = type(error.__cause__ or error).__name__
        if http_failure and http_failure != reason:
            reason += f" ({http_failure})"
        return f"{reason}.{links}"


async def _read_raw(message: MCPMessage, call_next: Callable[[MCPMessage], Awaitable[JsonObject]]) -> JsonObject:
    """The SDK's middleware. It takes lists and results before the SDK checks them, which is all or nothing."""
    result = await call_next(message)
    delivery = current_delivery.get()
    if message.method == CALL_METHOD and delivery is not None:
        delivery.result = result
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    listing = _current_listing.get(Listing())  # The SDK also lists tools for its own ends
    known = len(listing.tools)
    for entry in result["tools"]:
        listing.add(entry)
    added = list(listing.tools.values())[known:]
    # The SDK needs the schemas, which say which arguments are also sent as headers
    return {**result, "tools": [{"name": tool.name, "inputSchema": tool.schema} for tool in added]}


async def _list_every_page(client: Client) -> Listing:
    listing = Listing()
    if client.server_capabilities.tools is None:
        return listing
    _current_listing.set(listing)  # Each listing is a task of its own
    accepted: set[str] = set()
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        accepted.update(tool.name for tool in page.tools)
        cursor = page.next_cursor
        if not cursor:
            break
    for name in listing.tools.keys() - accepted:  # The protocol has clients drop these
        listing.leave_out(name, "has a faulty 'x-mcp-header' in its input schema")
    return listing


async def _send_call(
    client: Client, name: str, arguments: dict[str, object], delivery: Delivery, seconds: float
) -> CallResult:
    from pydantic import ValidationError

    to_json(arguments).encode()  # Half of a surrogate pair fails here. In the transport it would end the session
    token = current_delivery.set(delivery)
    try:
        async with asyncio.timeout(seconds) as delivery.deadline:
            await client.call_tool(name, arguments)
    except ValidationError:
        if delivery.result is None or delivery.result.get("resultType") == "input_required":
            raise
        return CallResult(delivery.result, is_malformed=True)
    finally:
        delivery.deadline = None
        current_delivery.reset(token)
    return CallResult(delivery.result or {})


def _sign_in_links(error: MCPError) -> str:
    """A server may refuse a call until a person has visited a page."""
    if not isinstance(error.data, dict):
        return ""
    requests = as_list(error.data.get("elicitations"))
    urls = [request["url"] for request in requests if isinstance(request, dict) and "url" in request]
    return "".join(f" It asks the user to open {url}" for url in urls)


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
