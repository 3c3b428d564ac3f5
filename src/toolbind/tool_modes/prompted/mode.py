"""The prompted mode's dialogue: one conversation, in which the model calls, reads results and answers as it sees fit.

A family that cannot hold such a conversation brings a dialogue of its own.
"""

from __future__ import annotations

from collections.abc import Generator

from toolbind.messages.tool_results import ResultPart
from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, all_calls
from toolbind.replies.stream_filter import CallGate
from toolbind.replies.tool_names import offered_tools
from toolbind.tool_modes.emulation import has_answer_schema, must_call, with_chosen_tools
from toolbind.tool_modes.history import Entry, alternating, attachments, has_calls, system_texts, to_entries
from toolbind.tool_modes.prompted.calls import ask_for_calls, call_instructions
from toolbind.tool_modes.prompted.families import family_of
from toolbind.tool_modes.prompted.family import Family
from toolbind.tool_modes.turn import Ask, Dialogue, OpenGate, Turn


def dialogue(turn: Turn) -> Dialogue:
    turn = with_chosen_tools(turn)
    if not turn.tools and not has_calls(turn.messages):
        return (yield Ask(turn.messages, turn.options, OpenGate()))
    family = family_of(turn.server.model)
    if family.own_dialogue is not None:
        return (yield from family.own_dialogue(turn, family))

    if turn.tools:
        messages = history_as_text(turn.messages, family, call_instructions(turn, family))
        reply = yield from ask_for_calls_or_answer(turn, family, messages)
        if reply is not None:
            return reply
    return (yield Ask(history_as_text(turn.messages, family), turn.options, OpenGate()))


def ask_for_calls_or_answer(
    turn: Turn, family: Family, messages: list[BaseMessage]
) -> Generator[Ask, AIMessage, AIMessage | None]:
    """`None` if there is no call, and the answer needs a request of its own."""
    may_answer = not has_answer_schema(turn)
    gate = None
    if may_answer and not must_call(turn):  # Otherwise a second request may replace this reply's text
        gate = CallGate(offered_tools(turn.tools))
    reply = yield from ask_for_calls(turn, family, messages, force_call=must_call(turn), gate=gate)
    if may_answer or all_calls(reply):
        return reply
    return None


def history_as_text(history: list[BaseMessage], family: Family, instructions: str = "") -> list[BaseMessage]:
    """The history with the instructions at its head, and with its calls and results as text."""
    system = "\n\n".join(filter(None, [*system_texts(history), instructions]))
    messages = []
    for entry in to_entries(history):
        if entry.steps:
            messages += _calls_and_results(entry, family)
        else:
            messages.append(entry.message)
    if family.has_system_role:
        return alternating(messages, system)
    return alternating([HumanMessage(system), *messages])


def _calls_and_results(entry: Entry, family: Family) -> list[BaseMessage]:
    reply = f"{entry.message.text}\n{family.write_calls(entry.steps)}".lstrip()
    results = "\n".join(family.write_result(step) for step in entry.steps)
    attached = [ResultPart(part) for step in entry.steps for part in attachments(step.result.content)]
    return [AIMessage(reply), HumanMessage(results), HumanMessage(attached)]
