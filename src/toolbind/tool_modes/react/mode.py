"""The ReAct mode's dialogue: one step for each turn, and one reminder if the model takes none."""

from __future__ import annotations

from toolbind.messages.types import AIMessage, HumanMessage, all_calls
from toolbind.replies.reading import was_cut_short
from toolbind.tool_modes.emulation import has_answer_schema, must_call, options_for_calls, with_chosen_tools, with_stops
from toolbind.tool_modes.history import Conversation, alternating, has_calls, split_at_question
from toolbind.tool_modes.react.prompt import MUST_ACT, TAKE_A_STEP, prompt_for_answer, prompt_for_step, step_grammar
from toolbind.tool_modes.react.reading import read_step
from toolbind.tool_modes.react.stream_filter import AnswerGate
from toolbind.tool_modes.turn import Ask, Dialogue, OpenGate, Turn

_STOP_SEQUENCE = "\nObservation:"


def dialogue(turn: Turn) -> Dialogue:
    turn = with_chosen_tools(turn)
    if not turn.tools and not has_calls(turn.messages):
        return (yield Ask(turn.messages, turn.options, OpenGate()))
    conversation = split_at_question(turn.messages)
    if turn.tools:
        reply = yield from _ask_for_step(turn, conversation)
        if all_calls(reply) or not has_answer_schema(turn):
            return reply
    return (yield Ask(prompt_for_answer(conversation), turn.options, OpenGate()))


def _ask_for_step(turn: Turn, conversation: Conversation) -> Dialogue:
    options = _step_options(turn)
    messages = prompt_for_step(turn, conversation)
    gate = None
    if not has_answer_schema(turn) and not must_call(turn):  # Otherwise a second request may replace this answer
        gate = AnswerGate()
    raw = yield Ask(messages, options, gate)
    written = raw.text  # Reading changes the reply in place
    reply = read_step(raw, turn)

    reminder = _reminder(reply, turn)
    if reminder is None:
        return reply
    raw = yield Ask(alternating([*messages, AIMessage(written), HumanMessage(reminder)]), options)
    return read_step(raw, turn)


def _step_options(turn: Turn) -> dict[str, object]:
    options = with_stops(options_for_calls(turn), [_STOP_SEQUENCE])
    if turn.server.grammar and not turn.react_template:  # The program's own template may ask for another form
        options.setdefault("grammar", step_grammar(turn))
    return options


def _reminder(reply: AIMessage, turn: Turn) -> str | None:
    """What to tell a model whose reply will not do."""
    if all_calls(reply):
        return None
    if must_call(turn):
        return MUST_ACT
    if not reply.content and not was_cut_short(reply):
        return TAKE_A_STEP
    return None
