"""For a chat template that describes tools, but leaves an assistant's calls out of the history.

Its model would never see its own calls, and would repeat them. So they are written into the history as text, in the
model's own format. llama.cpp learns a format from how the template writes calls, so it can neither read nor constrain
these. It is told to look for none, and both are done as in the prompted mode.
"""

from __future__ import annotations

from dataclasses import replace

from toolbind.tool_modes.emulation import with_chosen_tools
from toolbind.tool_modes.history import has_calls, system_texts
from toolbind.tool_modes.prompted.families import family_of_template
from toolbind.tool_modes.prompted.mode import ask_for_calls_or_answer, history_as_text
from toolbind.tool_modes.turn import Ask, Dialogue, OpenGate, Turn


def dialogue(turn: Turn) -> Dialogue:
    turn = with_chosen_tools(turn)
    if not turn.tools and not has_calls(turn.messages):
        return (yield Ask(turn.messages, turn.options, OpenGate()))
    family = family_of_template(turn.server.template, turn.server.model)
    if turn.tools:
        instructions = family.lost_with_system_prompt if system_texts(turn.messages) else ""
        with_tools = replace(turn, options={**turn.options, "tools": turn.tools, "tool_choice": "none"})
        messages = history_as_text(turn.messages, family, instructions)
        reply = yield from ask_for_calls_or_answer(with_tools, family, messages)
        if reply is not None:
            return reply
    return (yield Ask(history_as_text(turn.messages, family), turn.options, OpenGate()))
