"""Finds the reasoning that a server has left in a reply's text."""

from __future__ import annotations

import re

from toolbind.replies.vocabulary import REASONING_ENDS, REASONING_TAGS

_ALSO_FOR_ANSWERS = ("<analysis>", "</analysis>", "<reasoning>", "</reasoning>")  # A prompt may ask for these


def without_reasoning(text: str) -> str:
    """What follows the reasoning that the text begins with. Nothing does, if the reasoning never ends."""
    if "<" not in text and "[" not in text and "◁" not in text:
        return text
    head = text.lstrip()
    for opener, closer in REASONING_TAGS.items():
        if head.startswith(opener) and opener not in _ALSO_FOR_ANSWERS:
            return head.partition(closer)[2]
    for closer in REASONING_ENDS:  # The chat template may have opened it
        if closer in text and closer not in _ALSO_FOR_ANSWERS:
            reasoning, _, rest = text.partition(closer)
            is_only_mentioned = re.search(r"[\w:,] \Z|`\Z", reasoning[-2:]) is not None
            if not is_only_mentioned and f"<{closer[2:]}" not in reasoning:
                return rest
    return text
