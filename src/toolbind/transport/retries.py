"""Which responses are worth another attempt, and how long to wait before it."""

from __future__ import annotations

import time
from contextlib import suppress

from toolbind.control import RetryPolicy
from toolbind.transport.base import Response

LONGEST_WAIT = 120.0

# The policy's own jitter lengthens a pause, and these two limits are documented as the longest
_BACKOFF = RetryPolicy(initial_interval=0.5, max_interval=8.0, jitter=False)
_UNREADABLE = (KeyError, ValueError, OverflowError)


def is_worth_retrying(response: Response) -> bool:
    if response.status < 400:
        return False
    verdict = response.headers.get("x-should-retry")
    if verdict in ("true", "false"):
        return verdict == "true"
    return response.status in (408, 409, 429) or response.status >= 500


def retry_after(response: Response) -> float | None:
    """The seconds that the server asks us to wait."""
    from email.utils import parsedate_to_datetime

    headers = response.headers
    with suppress(*_UNREADABLE):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(*_UNREADABLE):
        return max(0.0, float(headers["retry-after"]))
    with suppress(*_UNREADABLE):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def retry_delay(failures: int, asked: float | None) -> float | None:
    """The pause after this many failures in a row. `None` if the server has `asked` for too long a one."""
    if asked is None:
        import random

        return _BACKOFF.delay(failures) * random.uniform(0.75, 1.0)
    if asked > LONGEST_WAIT:
        return None
    return asked
