"""How far a call got, which decides whether its failure is an ordinary error or an unknown outcome.

The SDK's errors cannot tell. "Connection closed" may come before the request was written or after, and a failure to
connect may be that of a second connection, opened to fetch the result of a call that ran. So each call has a
`Delivery` in a context variable, which the SDK carries into the tasks that send it, and our transports fill it in.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from toolbind.errors import ToolException
from toolbind.integrations.mcp.clock import Clock
from toolbind.util.values import JsonObject

CALL_METHOD = "tools/call"

# With these a server or a gateway turns a request away unread. After a 408 or a 5xx the tool may have run
_REFUSING_STATUSES = {400, 401, 402, 403, 404, 405, 406, 407, 410, 413, 414, 415, 421, 429, 431}
_PASSING_STATUSES = {401, 403, 429}  # These are about the sender or the moment, so the same request may do later
# The TypeScript SDK also says "invalid parameters" of a result that breaks its output schema, when the tool has run
_ABOUT_THE_RESULT = re.compile("structured content|output (?:schema|validation)|tools/call result", re.IGNORECASE)


class OutcomeUnknownError(ToolException):
    outcome_unknown = True


class InputRequired(Exception):
    """Takes a call out of the SDK's hands, which would answer the questions in `Delivery.result` at once."""


@dataclass
class Delivery:
    """One call. It has several requests if the server asks for the call to be continued."""

    clock: Clock
    can_pause: bool  # For the server's questions
    sent: int = 0  # Requests that the transport took
    refused: int = 0  # Those of them that found no server, or that HTTP turned away
    may_do_later: bool = False  # The last refusal was not about the request itself
    http_failure: str = ""  # A status, or the type of a network error
    result: JsonObject | None = None  # As it came, before the SDK checked it

    @property
    def never_arrived(self) -> bool:
        return self.refused >= self.sent

    def note_status(self, status: int) -> None:
        self.http_failure = f"HTTP {status}"
        self.may_do_later = status in _PASSING_STATUSES
        if status in _REFUSING_STATUSES:
            self.refused += 1

    def note_network_error(self, error: Exception) -> None:
        from httpx2 import ConnectError, ConnectTimeout, PoolTimeout

        self.http_failure = type(error).__name__
        if isinstance(error, ConnectError | ConnectTimeout | PoolTimeout):
            self.may_do_later = True
            self.refused += 1

    def note_failed_sign_in(self) -> None:
        """That comes before a request, or after the server has turned it away."""
        self.may_do_later = True
        self.refused += 1

    def may_have_run(self, error: Exception) -> bool:
        accepted = self.sent - self.refused
        if _is_refusal(error):
            accepted -= 1  # It speaks only for the last request
        return accepted > 0


current_delivery: ContextVar[Delivery | None] = ContextVar("toolbind_mcp_delivery", default=None)
# For the older protocol, where an answer is a POST of its own. It is given the status, or the type of the error
on_refused_answer: ContextVar[Callable[[str], None] | None] = ContextVar("toolbind_mcp_answer", default=None)


def _is_refusal(error: Exception) -> bool:
    """An answer by which the protocol says that the tool was not started."""
    from mcp import MCPError, types

    refusals = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.URL_ELICITATION_REQUIRED)
    return isinstance(error, MCPError) and error.code in refusals and not _ABOUT_THE_RESULT.search(error.message)
