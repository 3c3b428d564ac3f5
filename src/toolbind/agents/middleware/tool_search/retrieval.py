"""Ranking tools for a query. SQLite's full-text search does the BM25 scoring and the English stemming."""

from __future__ import annotations

import re
import sqlite3
import threading
import unicodedata
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from toolbind.messages.cache import Latest
from toolbind.tools.base import BaseTool
from toolbind.tools.definition import signature_of
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.schema import subschemas_of

MAX_QUERY_CHARS = 2000  # The rest of a query is ignored

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. These have no spaces between words or, in Korean, before endings
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]+")
_ONE_CHARACTER_WORDS = "\u3400"  # From here on, Han and Hangul, a single character can be a word
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SEPARATORS = re.compile(r"[\x00-/:-@\[-`{-\xbf\s\u2000-\u206f\u3000-\u303f\ud800-\udfff]+")


@dataclass(frozen=True)
class SearchHit:
    """A tool that a query found. A higher score is a better match."""

    tool: BaseTool
    score: float | None = None


class ToolRetriever(Protocol):
    """An async run awaits its `aretrieve`, if it has one."""

    def retrieve(self, query: str, tools: Sequence[BaseTool], runtime: ToolRuntime) -> Sequence[SearchHit]: ...


class BM25ToolRetriever:
    """The `k` tools whose names, descriptions and parameters best match the query. An exact name comes first."""

    def __init__(self, *, k: int = 5) -> None:
        if type(k) is not int or k < 1:
            raise ValueError(f"k must be a whole number of at least 1, not {k!r}.")
        self.k = k
        self.__index: Latest[_Index] = Latest()

    def retrieve(self, query: str, tools: Sequence[BaseTool], runtime: ToolRuntime | None = None) -> list[SearchHit]:
        tools = list(tools)
        query = query[:MAX_QUERY_CHARS]
        objects: list[object] = list(tools)
        texts: list[object] = [tool.name + tool.description for tool in tools]
        index = self.__index.get(objects, texts) or self.__index.set(objects, texts, _Index(tools))
        scores = index.scores(query, self.k)
        places = dict.fromkeys([*index.named_in(query), *scores])
        return [SearchHit(tools[place], scores.get(place)) for place in places][: self.k]

    async def aretrieve(
        self, query: str, tools: Sequence[BaseTool], runtime: ToolRuntime | None = None
    ) -> list[SearchHit]:
        import asyncio

        return await asyncio.to_thread(self.retrieve, query, tools, runtime)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_BM25ToolRetriever__index": Latest()}


class _Index:
    """Knows each tool by its place in the list."""

    def __init__(self, tools: Sequence[BaseTool]) -> None:
        self._places = {tool.name.casefold(): place for place, tool in enumerate(tools)}
        self._lock = threading.Lock()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        tokenizer = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
        self._database.execute(f'CREATE VIRTUAL TABLE tools USING fts5(name, text, content="", tokenize="{tokenizer}")')
        rows = [
            (place, " ".join(_terms(tool.name)), " ".join(_terms(_text_of(tool)))) for place, tool in enumerate(tools)
        ]
        with self._database:
            self._database.executemany("INSERT INTO tools(rowid, name, text) VALUES (?, ?, ?)", rows)

    def named_in(self, query: str) -> list[int]:
        """The tools whose exact name is the query, or is one of its words and no plain word itself."""
        words = [word.strip(".") for word in re.findall(r"[\w.-]+", query)]
        names = [query.strip(), *(word for word in words if len(_terms(word)) > 1)]
        return [self._places[name.casefold()] for name in names if name.casefold() in self._places]

    def scores(self, query: str, count: int) -> dict[int, float]:
        """The best first."""
        any_term = " OR ".join(f'"{term}"' for term in dict.fromkeys(_terms(query)))  # No term holds a quote
        if not any_term:
            return {}
        best = "SELECT rowid, -bm25(tools, 2, 1) AS score FROM tools(?) ORDER BY score DESC, rowid LIMIT ?"
        with self._lock:
            return dict(self._database.execute(best, (any_term, count)))


def _text_of(tool: BaseTool) -> str:
    texts = [tool.description, tool.__group__]
    for schema in subschemas_of(signature_of(tool).schema):
        texts += schema.get("properties", {})
        texts.append(schema.get("description", ""))
        texts += schema.get("enum", ())
    return " ".join(text for text in texts if isinstance(text, str))


def _terms(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text)
    text = _CASE_CHANGE.sub(" ", text)
    text = _UNSPACED.sub(_in_pairs, text)
    return [term for term in _SEPARATORS.split(text.casefold()) if term]


def _in_pairs(run: re.Match[str]) -> str:
    """Overlapping pairs of characters stand in for the words, which only a dictionary could tell apart."""
    characters = run[0]
    pairs = [characters[start : start + 2] for start in range(len(characters) - 1)]
    singles = [each for each in characters if each >= _ONE_CHARACTER_WORDS]
    return f" {' '.join([*pairs, *singles])} "
