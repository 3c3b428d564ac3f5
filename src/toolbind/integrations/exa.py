"""`exa_search`: web search through Exa's API."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.errors import ToolException
from toolbind.models.providers.keys import HiddenText
from toolbind.tools.base import BaseTool
from toolbind.util.printable import printable

DEFAULT_URL = "https://api.exa.ai"
MAX_EXCERPT_CHARS = 2000
NOTHING_FOUND = "The search found nothing."
_REMEDIES = {401: " Check EXA_API_KEY.", 402: " The account has no credits left.", 429: " Try again later."}


class Source(TypedDict):
    """One page. Exa promises only the url, so the rest may be empty."""

    title: str
    url: str
    published: str
    text: str


class ExaSearch(BaseTool):
    """The model reads the results as text. The result's `artifact` has each one's title, url, published and text.

    For other settings, use `exa_search.model_copy(update={"num_results": 10})`. `options` join the request's body.
    """

    name: str = "exa_search"
    description: str = "Search the web. Returns the best pages, each with its title, its link and an excerpt."
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"
    idempotent: bool = True
    api_key: HiddenText = HiddenText()
    base_url: str | None = None
    num_results: int = 5
    options: dict[str, Any] = {}
    request_timeout: float = 30.0
    max_retries: int = 2

    def _run(self, query: str) -> tuple[str, list[Source]]:
        """Search the web.

        Args:
            query: What to look for, as a question or a short description.
        """
        return run(_search(self, SYNC, query))

    async def _arun(self, query: str) -> tuple[str, list[Source]]:
        return await _search(self, ASYNC, query)


async def _search(tool: ExaSearch, driver: Driver, query: str) -> tuple[str, list[Source]]:
    results = await _request_results(tool, driver, query)
    sources = [_to_source(result) for result in results if isinstance(result, dict) and result.get("url")]
    text = "\n\n".join(map(_to_text, sources))
    return text or NOTHING_FOUND, sources


async def _request_results(tool: ExaSearch, driver: Driver, query: str) -> list[object]:
    from toolbind.transport.endpoint import Endpoint
    from toolbind.transport.errors import TransportError

    key = (tool.api_key or os.environ.get("EXA_API_KEY", "")).strip()
    if not key:
        raise ToolException("The search failed: EXA_API_KEY is not set.")
    if not query.strip():
        raise ToolException("The search failed: the query is empty.")
    url = tool.base_url or os.environ.get("EXA_BASE_URL") or DEFAULT_URL
    payload = {"numResults": tool.num_results, "contents": {"highlights": True}, **tool.options, "query": query}
    try:
        endpoint = Endpoint(url, {"x-api-key": key}, timeout=tool.request_timeout)
        response = await endpoint.request(driver, "POST", "/search", payload, retries=tool.max_retries)
    except (TransportError, ValueError) as error:
        raise ToolException(f"The search failed. {error}") from None
    body = response.json_object()
    results = body.get("results")
    if response.status == 200 and isinstance(results, list):
        return results
    reason = str(body.get("error") or body.get("tag") or "no search results")
    reason = _one_line(endpoint.scrub(reason))
    remedy = _REMEDIES.get(response.status, "")
    raise ToolException(f"The search failed: Exa answered {response.status} ({reason}).{remedy}")


def _to_source(result: Mapping[str, object]) -> Source:
    return Source(
        title=_one_line(str(result.get("title") or "")),
        url=printable("%20".join(str(result["url"]).split())),
        published=str(result.get("publishedDate") or "")[:10],
        text=_excerpt(result),
    )


def _excerpt(result: Mapping[str, object]) -> str:
    text = ""
    highlights = result.get("highlights")
    if isinstance(highlights, list):
        text = " … ".join(map(str, highlights))
    if not text:
        text = str(result.get("summary") or result.get("text") or "")
    if len(text) > MAX_EXCERPT_CHARS:
        return text[:MAX_EXCERPT_CHARS] + "…"
    return text


def _to_text(source: Source) -> str:
    lines = (source["title"], source["url"], source["published"], source["text"])
    return "\n".join(line for line in lines if line)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split())[:300])


exa_search = ExaSearch()
