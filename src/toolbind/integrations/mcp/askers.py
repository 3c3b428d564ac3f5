"""The calls that a server of the older protocol could be asking for, as read off one connection's messages.

A call counts from its request until the server's reply. That it timed out or was cancelled changes nothing, since a
server is free to ignore a cancellation, and may ask its question later.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from toolbind.integrations.mcp.delivery import Delivery, current_delivery
from toolbind.integrations.mcp.open_calls import OpenCall, current_call
from toolbind.integrations.mcp.questions import ASKING_METHODS, QUESTION_METHOD

if TYPE_CHECKING:
    from mcp.types import JSONRPCMessage, RequestId


class _Request(NamedTuple):
    call: OpenCall[object]
    delivery: Delivery | None


class Askers:
    """`invents_errors` is for streamable HTTP, where the SDK makes up an error reply when a connection fails."""

    def __init__(self, *, invents_errors: bool) -> None:
        self._invents_errors = invents_errors
        self._unreplied: dict[str, _Request] = {}  # By id, as text: some servers send a number back as a string
        self._by_question: dict[RequestId, list[OpenCall[object]]] = {}

    def note_sent(self, message: JSONRPCMessage) -> None:
        from mcp.types import CLIENT_CAPABILITIES_META_KEY, JSONRPCRequest

        call = current_call.get()
        if call is None or not isinstance(message, JSONRPCRequest) or message.method not in ASKING_METHODS:
            return
        meta = (message.params or {}).get("_meta") or {}
        if CLIENT_CAPABILITIES_META_KEY not in meta:  # With it, this is the newer protocol, where only a reply asks
            self._unreplied[str(message.id)] = _Request(call, current_delivery.get())

    def note_received(self, message: JSONRPCMessage) -> None:
        from mcp.types import JSONRPCError, JSONRPCRequest, JSONRPCResponse

        if isinstance(message, JSONRPCError) and self._invents_errors:
            return
        if isinstance(message, JSONRPCRequest) and message.method == QUESTION_METHOD:
            # Now, since the reply to the call that asked may be read before the SDK hands the question over
            self._by_question[message.id] = self._at_work()
        elif isinstance(message, JSONRPCResponse | JSONRPCError):
            self._unreplied.pop(str(message.id), None)

    def take(self, question_id: RequestId) -> list[OpenCall[object]] | None:
        """The calls that were at work when the question came. `None` in the newer protocol."""
        return self._by_question.pop(question_id, None)

    def _at_work(self) -> list[OpenCall[object]]:
        calls = [call for call, delivery in self._unreplied.values() if not (delivery and delivery.never_arrived)]
        return list(dict.fromkeys(calls))
