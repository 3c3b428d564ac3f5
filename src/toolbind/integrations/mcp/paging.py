"""All the pages of one of a server's lists."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from mcp.types import PaginatedResult

Page = TypeVar("Page", bound="PaginatedResult", covariant=True)


class _Fetch(Protocol[Page]):
    def __call__(self, *, cursor: str | None) -> Awaitable[Page]: ...


async def every_page(fetch: _Fetch[Page]) -> list[Page]:
    """The protocol makes an empty cursor a cursor. Some servers end a list with one, and refuse it or start again."""
    from mcp import MCPError, types

    pages = [await fetch(cursor=None)]
    followed: set[str] = set()
    while (cursor := pages[-1].next_cursor) is not None and cursor not in followed:
        followed.add(cursor)
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:
                break
            raise
        if page == pages[0]:
            break
        pages.append(page)
    return pages
