"""`exa_search`: web search through Exa's API."""

from __future__ import annotations

import os
from typing import Any, Literal

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.errors import ToolException
from toolbind.tools.base import BaseTool
from toolbind.util.printable import printable

MAX_EXCERPT_CHARS = 2000
NOTHING_FOUND = "The search found nothing."
_REMEDIES = {401: " Check EXA_API_KEY.", 402: " The account has no credits left.", 429: " Try again later."}

Source = dict[str, str]


class ExaSearch(BaseTool):
    """The model reads the results as text. The result's `artifact` has each one's title, url, published and text.

    For other settings, use `exa_search.model_copy(update={"num_results": 10})`. `options` join the request's body.
    """

    name: str = "exa_search"
    description: str = "Search the web. Returns the best pages, each with its title, its link and an excerpt."
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"
    idempotent: bool = True
    api_key: str | None = None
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
        return run(self._search(SYNC, query))

    async def _arun(self, query: str) -> tuple[str, list[Source]]:
        return await self._search(ASYNC, query)

    async def _search(self, driver: Driver, query: str) -> tuple[str, list[Source]]:
        from toolbind.transport.endpoint import Endpoint
        from toolbind.transport.errors import TransportError

        if not (key := (self.api_key or os.environ.get("EXA_API_KEY", "")).strip()):
            raise ToolException("The search failed: EXA_API_KEY is not set.")
        if not query.strip():
            raise ToolException("The search failed: the query is empty.")
        url = self.base_url or os.environ.get("EXA_BASE_URL") or "https://api.exa.ai"
        payload = {"numResults": self.num_results, "contents": {"highlights": True}, **self.options, "query": query}
        try:
            endpoint = Endpoint(url, {"x-api-key": key}, timeout=self.request_timeout)
            response = await endpoint.request(driver, "POST", "/search", payload, retries=self.max_retries)
        except (TransportError, ValueError) as error:
            raise ToolException(f"The search failed. {error}") from None
        body = found if isinstance(found := response.json(), dict) else {}
        if response.status != 200 or not isinstance(body.get("results"), list):
            reason = _line(endpoint.scrub(str(body.get("error") or body.get("tag") or "no search results")))
            remedy = _REMEDIES.get(response.status, "")
            raise ToolException(f"The search failed: Exa answered {response.status} ({reason}).{remedy}")
        sources = [_source(each) for each in body["results"] if isinstance(each, dict) and each.get("url")]
        return "\n\n".join("\n".join(filter(None, each.values())) for each in sources) or NOTHING_FOUND, sources


def _source(result: dict[str, Any]) -> Source:
    """Exa promises only the url."""
    highlights = result["highlights"] if isinstance(result.get("highlights"), list) else []
    text = " … ".join(map(str, highlights)) or str(result.get("summary") or result.get("text") or "")
    return {
        "title": _line(str(result.get("title") or "")),
        "url": printable("%20".join(str(result["url"]).split())),
        "published": str(result.get("publishedDate") or "")[:10],
        "text": text[:MAX_EXCERPT_CHARS] + "…" * (len(text) > MAX_EXCERPT_CHARS),
    }


def _line(text: str) -> str:
    return printable(" ".join(text.split())[:300])


exa_search = ExaSearch()
