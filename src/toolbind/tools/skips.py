"""Tells observers of a call that gets its result without reaching its tool."""

from __future__ import annotations

from toolbind.messages.calls import AnyCall
from toolbind.messages.types import ToolMessage
from toolbind.runtime.observe import SkippedCall, observed


def skipped(call: AnyCall, result: ToolMessage) -> ToolMessage:
    if observed():
        SkippedCall(name=call["name"] or "", input=call["args"], call_id=call["id"], result=result).start().finish()
    return result
