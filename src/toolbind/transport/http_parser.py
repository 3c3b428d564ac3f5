"""One HTTP/1.1 response, parsed by llhttp as its bytes arrive. There is no I/O here."""

from __future__ import annotations

import zlib
from collections.abc import Callable

import httptools

MAX_HEAD_BYTES = 1 << 18


class ResponseParser:
    """It ends either `is_whole` or with a `fault`. The `on_` methods are llhttp's callbacks."""

    def __init__(self) -> None:
        self.status = 0  # Until the head is complete
        self.headers: dict[str, str] = {}
        self.pieces: list[bytes] = []  # Of the body. The reader takes them out
        self.is_whole = False
        self.fault: str | None = None
        self.keeps_alive = False
        self._size = 0
        self._decompress: Callable[[bytes], bytes] | None = None
        self._llhttp: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        """Empty data means that the server has closed the connection."""
        self._size += len(data)
        if self._llhttp is None:  # Nothing should follow a response
            self.keeps_alive = False
            return
        if not data:
            self._on_close()
            return
        try:
            self._llhttp.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.keeps_alive = False
            self.end(f"the response is not valid HTTP ({error}); an http_client= of your own may be less strict")
        if not self.status and self._size > MAX_HEAD_BYTES:
            self.end("the response's headers are too long")

    def end(self, fault: str | None = None) -> None:
        """Only the first end counts."""
        if self._llhttp is not None:
            self._llhttp = None  # It refers back to this object
            self.is_whole = fault is None
            self.fault = fault

    def _on_close(self) -> None:
        """A body with neither a length nor chunks lasts until the connection closes."""
        is_framed = "content-length" in self.headers or "transfer-encoding" in self.headers
        if self.status and not is_framed:
            self.end()
        else:
            self.end("the server closed the connection too early")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Later ones are trailers
            self.headers[name.lower().decode("latin-1")] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        assert self._llhttp is not None  # A second response fails here, and `feed` then gives up the connection
        status = self._llhttp.get_status_code()
        if status < 200:  # Such as early hints. The real head follows
            self.headers.clear()
            return
        self.status = status
        if self.headers.get("content-encoding", "").lower() in ("gzip", "deflate"):  # Some gateways do it unasked
            self._decompress = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress

    def on_body(self, data: bytes) -> None:
        if self._llhttp is None:
            return
        if self._decompress:
            data = self._decompress(data)
        self.pieces.append(data)

    def on_message_complete(self) -> None:
        if self.status:
            assert self._llhttp is not None
            self.keeps_alive = self._llhttp.should_keep_alive()
            self.end()
