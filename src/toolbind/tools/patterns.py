"""A schema's `pattern`. The standard says JavaScript's syntax, and servers that are written in Python send Python's."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from functools import lru_cache


def matches(pattern: str, text: str) -> bool:
    """Raises `ValueError` if the pattern is valid in neither syntax."""
    return _searcher(pattern)(text) is not None


@lru_cache(maxsize=512)
def _searcher(pattern: str) -> Callable[[str], object]:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return re.compile(pattern).search
    except (re.error, OverflowError):
        pass
    from regress import Regex, RegressError

    # The flag is what gives these escapes their meaning. It also makes a needless escape, such as "\-", an error
    flags = "u" if re.search(r"\\[pPu]\{", pattern) else ""
    try:
        return Regex(pattern, flags).find
    except RegressError as error:
        raise ValueError(str(error)) from None
