"""Keeps text that spells one of a model's control tokens from being read as that token."""

from __future__ import annotations

import re
from typing import Any

from toolbind.models.local.header import Metadata

# Token types in GGUF
_UNKNOWN = 2
_CONTROL = 3
_USER_DEFINED = 4

# These open a call and no turn. The prompted mode writes them, in its instructions and in the model's earlier replies
_CALL_MARKERS = ("<|tool_call|>", "[TOOL_CALLS]")


class ControlTokens:
    def __init__(self, metadata: Metadata) -> None:
        texts = metadata.get("tokenizer.ggml.tokens", ())
        token_types = metadata.get("tokenizer.ggml.token_type", ())
        spellings = []
        for text, token_type in zip(texts, token_types, strict=False):
            if len(text) > 1 and _is_control_token(text, token_type):
                spellings.append(text)
        self._all = _first_character_of(spellings)
        self._all_but_calls = _first_character_of([text for text in spellings if text not in _CALL_MARKERS])

    def escape(self, value: Any, *, may_call: bool = False) -> Any:
        """A JSON value with a zero-width space inside whatever spells a control token."""
        if isinstance(value, str):
            pattern = self._all_but_calls if may_call else self._all
            return pattern.sub("\\g<1>\u200b", value)
        if isinstance(value, dict):
            return {self.escape(key): self.escape(item, may_call=may_call) for key, item in value.items()}
        if isinstance(value, list):
            return [self.escape(item) for item in value]
        return value


def _first_character_of(spellings: list[str]) -> re.Pattern[str]:
    any_spelling = "|".join(map(re.escape, spellings)) or "(?!)"  # With no control tokens, nothing matches
    return re.compile(f"(?={any_spelling})(.)", re.DOTALL)


def _is_control_token(text: str, token_type: int) -> bool:
    if token_type == _USER_DEFINED:  # Some models mark their turns with such tokens
        return re.search(r"[|｜]|_turn>", text) is not None
    return token_type in (_UNKNOWN, _CONTROL)
