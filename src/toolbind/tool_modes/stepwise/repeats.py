"""Whether a call only repeats one that was made for the same message of the user's."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from toolbind.messages.calls import ToolCall
from toolbind.tool_modes.history import Step
from toolbind.tool_modes.stepwise.actions import only_reads

_MAY_PASS = re.compile(r"(?i)try again|retry|timed? ?out|temporar|pending|in progress")


def is_needless_repeat(call: ToolCall, steps: Sequence[Step]) -> bool:
    """A call that took effect, or may have, is never repeated. Any other is, if it may end differently now."""
    for index in reversed(range(len(steps))):
        step = steps[index]
        if step.name == call["name"] and json.loads(step.arguments) == call["args"]:
            return not _may_differ(step, steps[index + 1 :])
    return False


def _may_differ(step: Step, later: Sequence[Step]) -> bool:
    metadata = step.result.response_metadata
    if metadata.get("outcome") == "unknown" or "declined" in metadata:
        return False
    if not step.failed and not only_reads(step.name):
        return False
    has_anything_changed = any(not each.failed and not only_reads(each.name) for each in later)
    return has_anything_changed or _MAY_PASS.search(step.result.text) is not None
