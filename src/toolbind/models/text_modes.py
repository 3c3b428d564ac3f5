"""Chooses among the tool modes in which calls are text. Each is imported when it is first chosen."""

from __future__ import annotations

from toolbind.models.backend import ToolModeName
from toolbind.models.thinking import asks_for_thinking, has_thinking_options
from toolbind.tool_modes.stepwise.models import is_suited
from toolbind.tool_modes.turn import ToolMode, Turn
from toolbind.util.ignored import warn_ignored


def text_mode(name: ToolModeName, turn: Turn) -> ToolMode:
    """`auto` and `native` come here only for a chat template that drops earlier calls."""
    if name == "auto" and is_suited(turn.server.model) and not _thinks(turn):
        name = "stepwise"
    if name == "stepwise":
        from toolbind.tool_modes.stepwise import mode as stepwise

        if _thinks(turn):
            warn_ignored("thinking", "in tool_mode='stepwise' the model thinks for one sentence before each step")
        return stepwise.dialogue
    if name == "react":
        from toolbind.tool_modes import react

        return react.dialogue
    if name == "prompted":
        from toolbind.tool_modes.prompted import mode as prompted

        return prompted.dialogue
    from toolbind.tool_modes.prompted import own_template

    return own_template.dialogue


def _thinks(turn: Turn) -> bool:
    if has_thinking_options(turn.options):
        return asks_for_thinking(turn.options)
    return turn.server.thinks
