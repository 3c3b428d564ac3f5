"""The session with one MCP server.

The SDK is async, and a session must be opened and closed by one task. So each server has one task on the shared
background loop that holds its session, and calls from any thread or loop are sent there.
"""

from __future__ import annotations

import asyncio
import atexit
import os
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from contextvars import Context, ContextVar
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from toolbind.errors import ToolbindError, ToolException
from toolbind.integrations.mcp.askers import Askers
from toolbind.integrations.mcp.background import run_in_background
from toolbind.integrations.mcp.clock import Clock
from toolbind.integrations.mcp.config import Connection
from toolbind.integrations.mcp.delivery import CALL_METHOD, Delivery, InputRequired, current_delivery
from toolbind.integrations.mcp.listing import Listing
from toolbind.integrations.mcp.open_calls import OpenCall
from toolbind.integrations.mcp.paging import every_page
from toolbind.integrations.mcp.placement import OpenCalls
from toolbind.integrations.mcp.questions import ASKING_METHODS, NEEDS_A_CHECKPOINTER, QUESTION_METHOD
from toolbind.integrations.mcp.transports import START_SECONDS, open_transport
from toolbind.util.values import JsonObject, as_list

if TYPE_CHECKING:
    import httpx2
    from mcp import Client, MCPError
    from mcp.client import MCPMessage
    from mcp.client.oauth import OAuthError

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


class Session:
    """Connects when it is first used, and again after it was lost or closed. Use it only on the background loop."""

    def __init__(self, name: str, connection: Connection) -> None:
        self.name = name
        self.connection = connection
        if connection.oauth is not None:
            from toolbind.integrations.mcp.oauth import oauth_for

            self.connection = replace(connection, auth=oauth_for(name, connection.url, connection.oauth))
        self.open_calls = OpenCalls()
        self._holder: _Holder | None = None
        self._transport = connection.transport  # The one in use: "http" falls back on "sse"
        self._http_status: int | None = None  # Of the last response, if it was an error. The SDK's errors leave it out

    async def list_tools(self) -> Listing:
        return await self.request("list the tools", _list_tools)

    async def request(self, purpose: str, work: Callable[[Client], Awaitable[T]], seconds: float = START_SECONDS) -> T:
        """Anything but a tool call. `purpose` reads on from "Cannot". A question that it brings is cancelled."""
        client = await self.connect()
        call = OpenCall(partial(_within, seconds, partial(work, client)), purpose, caller=None)
        self.open_calls.add(call)
        try:
            return await call.task
        except Exception as error:
            reason = " ".join([self._explain(error, self._last_status()), *self.remarks_on(call)])
            if _has_closed(error) and not self.open_calls:  # Or it would end them too
                await self.disconnect(client)
            raise ToolbindError(f"Cannot {purpose} of the MCP server {self.name!r}: {reason}") from None

    def remarks_on(self, call: OpenCall[object]) -> list[str]:
        """They quote the server's questions."""
        return [self.connection.without_secrets(remark) for remark in call.remarks]

    def explain_call(self, error: Exception, delivery: Delivery) -> str:
        if delivery.http_failure and self._transport == "sse":
            return f"{delivery.http_failure}."
        return self._explain(error, delivery.http_failure)

    def detach(self) -> asyncio.Task[None] | None:
        """Forget the task that holds the session, and give it to the caller to end."""
        holder = self._holder
        self._holder = None
        if holder is None:
            return None
        return holder.task

    async def connect(self) -> Client:
        if self._holder is None or self._holder.task.done() or self._holder.task not in _open_tasks:
            self._holder = self._start_holder()
        # Shielded, since other calls may be waiting for the same connection
        outcome = await asyncio.shield(self._holder.ready)
        if isinstance(outcome, str):
            raise ToolException(f"Cannot connect to the MCP server {self.name!r}: {outcome}")
        return outcome

    def _start_holder(self) -> _Holder:
        ready: asyncio.Future[Client | str] = asyncio.get_running_loop().create_future()
        # In the context of the call that happened to connect, every question would seem to be that call's
        task = asyncio.create_task(self._hold(ready), context=Context())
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
        clock = Clock()
        askers = Askers(invents_errors=connection.transport == "http")
        on_question = partial(self.open_calls.on_question, askers)
        try:
            async with clock.limit(START_SECONDS), AsyncExitStack() as stack:
                client = Client(
                    await open_transport(connection, stack, self._note_response, askers),
                    validate_tool_results=False,  # A result that breaks its schema is still that of a call that ran
                    cache=None,
                    middleware=[_offer_only_if_answerable, _read_raw],
                    elicitation_callback=on_question if connection.elicitation else None,
                )
                async with client:
                    clock.lift()
                    ready.set_result(client)
                    try:
                        await asyncio.Event().wait()
                    finally:
                        await self.open_calls.cancel_questions()
        except Exception as error:
            return self._explain(error, self._last_status())
        return "it was closed."

    async def disconnect(self, client: Client) -> None:
        """End the client's session, unless another call has already replaced it."""
        holder = self._holder
        if holder is not None and holder.ready.done() and holder.ready.result() is client:
            await close_sessions([self])

    async def _note_response(self, response: httpx2.Response) -> None:
        self._http_status = response.status_code if response.is_error else None
        authorization = response.request.headers.get("authorization")
        if authorization and authorization not in self.connection.authorizations:
            self.connection.authorizations.append(authorization)

    def _last_status(self) -> str:
        if self._http_status is None:
            return ""
        return f"HTTP {self._http_status}"

    def is_lost_after(self, error: Exception, delivery: Delivery) -> bool:
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        if self._transport == "http" and delivery.sent:  # There, a session outlives its connections
            return isinstance(error, SessionNotFoundError)
        return isinstance(error, ConnectionClosedError) or bool(delivery.http_failure)

    def _explain(self, error: BaseException, http_failure: str) -> str:
        """Never quotes an HTTP library's message, which may hold the URL or a header."""
        from mcp import MCPError
        from mcp.client.oauth import OAuthError

        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return "it did not answer in time."
        if isinstance(error, OSError) and self._transport == "stdio":
            return f"{error.strerror}: {error.filename or self.connection.command}. Options belong in 'args'."
        if isinstance(error, OAuthError):
            return self._explain_sign_in(error)
        advice = ""
        if isinstance(error, MCPError) and error.__cause__ is None:
            reason = self.connection.without_secrets(error.message, suspects=True).rstrip(".")[:500]
            advice = self.connection.without_tokens(_sign_in_links(error))
            if self.connection.elicitation and _needs_to_ask(error):
                advice += f" {NEEDS_A_CHECKPOINTER}"
        else:
            reason = type(error.__cause__ or error).__name__
        if http_failure and http_failure != reason:
            reason += f" ({http_failure})"
        if http_failure == "HTTP 401" and self.connection.auth is None:
            advice += " It needs a valid token in 'headers', or \"oauth\": true to sign in."
        return f"{reason}.{advice}"

    def _explain_sign_in(self, error: OAuthError) -> str:
        """Never quotes the authorization server's description, which may hold a refresh token or a code."""
        from mcp.client.oauth import PreRegistrationRequiredError

        from toolbind.integrations.mcp.oauth import token_folder

        if isinstance(error, PreRegistrationRequiredError):
            return (
                f"its authorization server {error.issuer!r:.200} does not register clients by itself. "
                "Register one there, and give its 'clientId' in 'oauth'."
            )
        reason = self.connection.without_secrets(str(error), suspects=True).rstrip(".")[:500]
        oauth = self.connection.oauth
        if error.reason == "store_failed" and oauth is not None and oauth.store is None:
            folder = token_folder(self.name, self.connection.url)
            reason += f". Its tokens are kept in {folder}. If they are damaged, delete that folder and sign in again"
        return f"authorization failed: {reason}."


async def _within(seconds: float, work: Callable[[], Awaitable[T]], call: OpenCall[object]) -> T:
    async with call.clock.limit(seconds):
        return await work()


def _has_closed(error: Exception) -> bool:
    from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

    return isinstance(error, ConnectionClosedError | SessionNotFoundError | TimeoutError)


async def _offer_only_if_answerable(
    message: MCPMessage, call_next: Callable[[MCPMessage], Awaitable[JsonObject]]
) -> JsonObject:
    """The SDK's middleware. In the newer protocol, each request says for itself whether the server may ask."""
    from mcp.types import CLIENT_CAPABILITIES_META_KEY

    capabilities = message.meta.get(CLIENT_CAPABILITIES_META_KEY)
    delivery = current_delivery.get()
    can_pause = delivery is not None and delivery.can_pause
    if capabilities and message.method in ASKING_METHODS and not can_pause:
        others = {name: value for name, value in capabilities.items() if name != "elicitation"}
        message = message.with_meta({CLIENT_CAPABILITIES_META_KEY: others})
    return await call_next(message)


async def _read_raw(message: MCPMessage, call_next: Callable[[MCPMessage], Awaitable[JsonObject]]) -> JsonObject:
    """The SDK's middleware. It takes lists and results before the SDK checks them, which is all or nothing."""
    result = await call_next(message)
    delivery = current_delivery.get()
    if message.method == CALL_METHOD and delivery is not None:
        delivery.result = result
        if delivery.can_pause and _only_asks_the_user(result):
            raise InputRequired
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    listing = _current_listing.get(Listing())  # The SDK also lists tools for its own ends
    known = len(listing.tools)
    listing.add_page(result["tools"])
    added = list(listing.tools.values())[known:]
    # The SDK needs the schemas, which say which arguments are also sent as headers
    return {**result, "tools": [{"name": tool.name, "inputSchema": tool.schema} for tool in added]}


def _only_asks_the_user(result: JsonObject) -> bool:
    """The SDK deals with the rest: it sends a bare state back, and refuses a request for sampling or roots."""
    requests = result.get("inputRequests")
    if result.get("resultType") != "input_required" or not requests or not isinstance(requests, dict):
        return False
    return all(isinstance(each, dict) and each.get("method") == QUESTION_METHOD for each in requests.values())


async def _list_tools(client: Client) -> Listing:
    listing = Listing()
    if client.server_capabilities.tools is None:
        return listing
    _current_listing.set(listing)  # Each listing is a task of its own
    accepted = {tool.name for page in await every_page(client.list_tools) for tool in page.tools}
    for name in listing.tools.keys() - accepted:  # The protocol has clients drop these
        listing.leave_out(name, "has a faulty 'x-mcp-header' in its input schema")
    return listing


def _needs_to_ask(error: MCPError) -> bool:
    from mcp.types import MISSING_REQUIRED_CLIENT_CAPABILITY

    return error.code == MISSING_REQUIRED_CLIENT_CAPABILITY and "elicitation" in f"{error.message} {error.data}"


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


@atexit.register
def _close_at_exit() -> None:
    if _open_tasks:
        run_in_background(_end_tasks(list(_open_tasks)))
