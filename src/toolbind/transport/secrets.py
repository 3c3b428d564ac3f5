"""The credentials that go to a server, and how they are kept out of what it says back.

Servers quote a refused key, and escape it as JSON, as a URL or as HTML. A gateway then quotes that error, and escapes
it again. So the text is unescaped one layer at a time, and each layer is searched. Any long piece of a secret counts,
since a server may also shorten it or break it over lines.
"""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote

SHORTEST_SECRET = 8  # A shorter one could be an ordinary word of the text
SHORTEST_PIECE = 12
MAX_QUOTED = 100_000  # Characters

_HIDDEN = "[hidden]"
_MAX_LAYERS = 6
_LOOKAHEAD = 2000  # Past a cut, to recognise a secret that begins just before it
_SECRET_NAME = re.compile("auth|key|token|secret|password|cookie", re.IGNORECASE)
_PARTLY_MASKED = re.compile(r"[\w-]{0,40}\*{3,}[\w-]{0,40}|\bsk-[\w-]{8,}")
_ESCAPE = re.compile(
    r"""
    \\u[0-9a-f]{4} | \\x[0-9a-f]{2} | \\[\\/"'nrt]   # JSON, and Python's repr
    | %[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}         # One character of UTF-8 in a URL
    | %[0-9a-f]{2}
    | &\#x[0-9a-f]{1,6}; | &\#[0-9]{1,7}; | &[a-z]{2,20};
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class _Layer(NamedTuple):
    text: str
    origins: Sequence[int]  # Where each character began in the original text, and then where that ended


class Secrets:
    """With `guesses`, whatever looks like a key is hidden too, such as one that a provider has partly masked."""

    __slots__ = ("_guesses", "_values")

    def __init__(self, *, guesses: bool = True) -> None:
        self._guesses = guesses
        self._values: frozenset[str] = frozenset()

    def add_named(self, fields: Mapping[str, object]) -> None:
        """Those headers or query parameters whose names suggest a credential."""
        for name, value in fields.items():
            if name.lower().endswith("authorization"):
                self._add_authorization(str(value))
            elif _SECRET_NAME.search(name):
                self.add(str(value))
                self.add(str(value).rpartition(" ")[2])

    def add_login(self, url: SplitResult) -> None:
        if authorization := login_of(url):
            self._add_authorization(authorization)

    def scrub(self, text: str) -> str:
        """The start of a text, without the secrets. Do not shorten it first: what is left of one might be missed."""
        kept: list[str] = []
        position = 0
        for start, end in sorted(self._find(text[: MAX_QUOTED + _LOOKAHEAD])):
            if start >= MAX_QUOTED:
                break
            if start > position or not kept:
                kept += [text[position:start], _HIDDEN]
            position = max(position, end)
        return "".join(kept) + text[position:MAX_QUOTED]

    def add(self, value: str) -> None:
        if len(value) >= SHORTEST_SECRET:
            self._values |= {value}

    def _add_authorization(self, header: str) -> None:
        scheme, _, credential = header.rpartition(" ")
        self.add(credential)
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = b64decode(credential).decode().partition(":")
                self.add(password or user)  # A token may stand in the user's place

    def _find(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each piece of a secret starts and ends. They overlap."""
        pieces = self._pieces()
        lengths = set(map(len, pieces))
        for layer in _layers(text):
            searched = _with_plus(layer.text)
            for length in lengths:
                for start in range(len(searched) - length + 1):
                    if searched[start : start + length] in pieces:
                        yield layer.origins[start], layer.origins[start + length]
        if not self._guesses:
            return
        # Only in the last layer, where a match cannot begin inside an escape and so spoil the JSON around it
        for found in _PARTLY_MASKED.finditer(layer.text):
            yield layer.origins[found.start()], layer.origins[found.end()]

    def _pieces(self) -> set[str]:
        pieces = set()
        for value in self._values:
            for layer in _layers(value):  # What looks like an escape in a secret is undone with those around it
                form = _with_plus(layer.text)
                length = max(SHORTEST_SECRET, min(len(form), SHORTEST_PIECE))
                pieces |= {form[start : start + length] for start in range(len(form) - length + 1)}
        return pieces


def login_of(url: SplitResult) -> str | None:
    """As the value of an `authorization` header."""
    if not (url.username or url.password):
        return None
    return basic_authorization(unquote(url.username or ""), unquote(url.password or ""))


def basic_authorization(user: str, password: str) -> str:
    pair = f"{user}:{password}".encode()
    return f"Basic {b64encode(pair).decode()}"


def _with_plus(text: str) -> str:
    """A server that reads or writes a form swaps a space and a plus."""
    return text.replace(" ", "+")


def _layers(text: str) -> Iterator[_Layer]:
    """The text, and then what it becomes each time that its escapes are undone."""
    layer = _Layer(text, range(len(text) + 1))
    yield layer
    for _ in range(_MAX_LAYERS):
        inner = _unescaped(layer)
        if inner.text == layer.text:
            return
        layer = inner
        yield layer


def _unescaped(layer: _Layer) -> _Layer:
    parts = []
    origins: list[int] = []
    position = 0
    for escape in _ESCAPE.finditer(layer.text):
        character = _meaning_of(escape[0])
        if len(character) == 1:
            parts += [layer.text[position : escape.start()], character]
            origins += layer.origins[position : escape.start() + 1]
            position = escape.end()
    parts.append(layer.text[position:])
    origins += layer.origins[position:]
    return _Layer("".join(parts), origins)


def _meaning_of(escape: str) -> str:
    if escape.startswith("%"):
        return unquote(escape)
    if escape.startswith("&"):
        from html import unescape

        return unescape(escape)
    if len(escape) > 2:
        return chr(int(escape[2:], 16))
    return _CONTROLS.get(escape[1], escape[1])
