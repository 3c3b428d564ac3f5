"""The models that were measured to do better in this mode than with their own chat templates."""

from __future__ import annotations

import re

_SMOLLM3 = re.compile("smollm3", re.IGNORECASE)
_SMALL_GRANITE = re.compile(r"granite[-_ ]?3\.\d[-_ :]2b", re.IGNORECASE)


def is_suited(model: str) -> bool:
    return bool(_SMOLLM3.search(model) or _SMALL_GRANITE.search(model))


def system_flag(model: str) -> str:
    """What ends the system prompt, for the template to read.

    Without its flag, SmolLM3's template leaves the system turn open. It also puts the date first, so that no evaluated
    prompt would last beyond midnight.
    """
    if _SMOLLM3.search(model):
        return "/system_override"
    return ""
