"""Keeps the evaluated start of a prompt on disk, so that a new process need not read it again.

The start is all that comes before the conversation: the system prompt and the tools. No message of a user is saved.
llama.cpp compares a request's tokens with those of a restored file, so a stale file can cost time and nothing else.
A damaged file would end the process, so its name ends in its checksum.
"""

from __future__ import annotations

import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Protocol

from toolbind.models.local.cache import cache_root
from toolbind.transport.framing import Json
from toolbind.util.values import JsonObject, digest, to_json

SLOTS = 2  # The prompts that the engine holds at once
MIN_TOKENS = 64  # A shorter start is read in a moment
MAX_BYTES = 1_000_000_000  # Of all files together. The least recently used go first

_SHAPES_THE_START = ("tools", "tool_choice", "parallel_tool_calls", "chat_template_kwargs", "response_format")


class Slots(Protocol):
    """What is needed of the engine."""

    def post(self, path: str, body: JsonObject) -> JsonObject | None: ...

    def evaluate(self, tokens: list[int], slot: int, should_stop: Callable[[], bool]) -> bool: ...


def prompts_folder() -> Path | None:
    """`None` if it cannot be made. Only its owner can read it, since a system prompt may be private."""
    folder = cache_root() / "prompts"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        logging.getLogger("toolbind").info("Evaluated prompts are not kept: %s", error)
        return None
    return folder.absolute()


class SavedPrompts:
    """For one loaded model. `identity` has all that makes a file of another model or engine unfit."""

    def __init__(self, engine: Slots, folder: Path, identity: str) -> None:
        self._engine = engine
        self._folder = folder
        self._prefix = digest(identity)[:12]
        self._slots: dict[str, int] = {}  # By the start that each was given, the least recently used first

    def prepare(self, request: JsonObject, should_stop: Callable[[], bool]) -> None:
        """Have the start of this request in a slot. llama.cpp then picks that slot, as the most similar."""
        start = {key: request[key] for key in _SHAPES_THE_START if key in request}
        start["messages"] = list(takewhile(lambda message: message["role"] == "system", request["messages"]))
        key = to_json(start)
        if key in self._slots:
            self._slots[key] = self._slots.pop(key)
            return
        tokens = self._tokens_of(start)
        if len(tokens) < MIN_TOKENS:
            return
        slot = self._take_slot()
        with suppress(OSError):  # Other processes share the folder, and may remove any file at any time
            if not self._fill(slot, tokens, should_stop):
                return
        self._slots[key] = slot

    def _tokens_of(self, start: JsonObject) -> list[int]:
        """The tokens that two prompts have in common if only the user's message differs."""
        prompts: list[Json] = []
        for text in ("a", "?"):
            messages = [*start["messages"], {"role": "user", "content": text}]
            rendered = self._engine.post("/apply-template", {**start, "messages": messages})
            if rendered is None:  # The request itself will say why
                return []
            answer = self._engine.post("/tokenize", {"content": rendered["prompt"], "add_special": True})
            prompts.append(answer["tokens"] if answer else [])
        same = takewhile(lambda pair: pair[0] == pair[1], zip(*prompts, strict=False))
        return [token for token, _ in same]

    def _take_slot(self) -> int:
        free = [slot for slot in range(SLOTS) if slot not in self._slots.values()]
        if free:
            return free[0]
        return self._slots.pop(next(iter(self._slots)))

    def _fill(self, slot: int, tokens: list[int], should_stop: Callable[[], bool]) -> bool:
        """False if the request was given up meanwhile."""
        name = f"{self._prefix}-{digest(to_json(tokens))[:16]}"
        own = _newest_first(self._folder, f"{name}-*.kv")
        if own and self._restore(slot, own[0]):
            own[0].touch()
            return True
        others = _newest_first(self._folder, f"{self._prefix}-*.kv")
        if others:  # Another program's start may well begin with the same instructions
            self._restore(slot, others[0])
        if not self._engine.evaluate(tokens, slot, should_stop):
            return False
        self._save(slot, name)
        return True

    def _restore(self, slot: int, file: Path) -> bool:
        if not file.stem.endswith(_checksum(file)):
            file.unlink()
            return False
        return self._engine.post(f"/slots/{slot}?action=restore", {"filename": file.name}) is not None

    def _save(self, slot: int, name: str) -> None:
        partial = self._folder / f"{name}.kv-{os.getpid()}"
        try:
            saved = self._engine.post(f"/slots/{slot}?action=save", {"filename": partial.name})
            if saved and saved["n_written"] == partial.stat().st_size:  # On a full disk it is less
                partial.chmod(0o600)
                partial.replace(self._folder / f"{name}-{_checksum(partial)}.kv")
        finally:
            partial.unlink(missing_ok=True)
        _prune(self._folder)


def _checksum(file: Path) -> str:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _prune(folder: Path) -> None:
    """What a killed process left of a file ages too, and goes in its turn."""
    total = 0
    for file in _newest_first(folder, "*.kv*"):
        total += file.stat().st_size
        if total > MAX_BYTES:
            file.unlink(missing_ok=True)


def _newest_first(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda file: file.stat().st_mtime_ns, reverse=True)
