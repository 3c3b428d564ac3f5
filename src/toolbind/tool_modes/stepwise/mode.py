"""The stepwise mode's dialogue: ask for a step, check it, and ask again with the objection if there is one."""

from __future__ import annotations

from dataclasses import replace

from toolbind.errors import ToolsUnsupportedError
from toolbind.messages.types import AIMessage, all_calls
from toolbind.replies.reading import read_reply, reads_text, was_cut_short, with_calls
from toolbind.replies.stream_filter import CallGate
from toolbind.replies.tool_names import offered_tools
from toolbind.tool_modes.emulation import (
    has_answer_schema,
    must_call,
    options_for_calls,
    with_chosen_tools,
    with_native_finish_reason,
    with_stops,
)
from toolbind.tool_modes.history import has_calls, split_at_question
from toolbind.tool_modes.react.prompt import prompt_for_answer
from toolbind.tool_modes.stepwise.checks import Checks
from toolbind.tool_modes.stepwise.prompt import prompt_for_step
from toolbind.tool_modes.stepwise.syntax import STOPS, AnswerGate, read_step, step_grammar
from toolbind.tool_modes.turn import Ask, Dialogue, Gate, OpenGate, Turn

MAX_REQUESTS = 4  # For one reply


def dialogue(turn: Turn) -> Dialogue:
    turn = with_chosen_tools(turn)
    if turn.server.grammar:  # The thought takes the place of the template's thinking
        turn = replace(turn, options={**turn.options, "thinking": False})
    elif turn.tools:
        raise ToolsUnsupportedError(
            "tool_mode='stepwise' needs a grammar. Use ChatLocal, or name a llama.cpp server as 'llamacpp:NAME'."
        )
    if not turn.tools and not has_calls(turn.messages):
        return (yield Ask(turn.messages, turn.options, OpenGate()))
    if turn.tools:
        reply = yield from _ask_for_step(turn)
        if all_calls(reply) or not has_answer_schema(turn):
            return reply
    return (yield Ask(prompt_for_answer(split_at_question(turn.messages)), turn.options, OpenGate()))


def _ask_for_step(turn: Turn) -> Dialogue:
    messages = prompt_for_step(turn)
    checks = Checks(turn)
    for number in range(1, MAX_REQUESTS + 1):
        is_last = number == MAX_REQUESTS
        gate = AnswerGate(_gate_for_text(turn), checks.may_object_to_answer)
        options = {"grammar": _grammar(turn, checks, is_last), **with_stops(options_for_calls(turn), STOPS)}
        reply = _read((yield Ask(messages, options, None if has_answer_schema(turn) else gate)), turn)
        if checks.review(reply, is_final=is_last or gate.has_shown):
            break
    return with_native_finish_reason(reply)


def _grammar(turn: Turn, checks: Checks, is_last: bool) -> str:
    names = checks.callable_tools
    may_answer = not must_call(turn) and (is_last or not checks.wants_a_call)
    if not may_answer:
        names = names or list(turn.tools.by_name)
    elif is_last:
        names = []
    return step_grammar(
        checks.opening,
        [turn.tools.by_name[name] for name in names],
        may_answer=may_answer,
        stop_at_answer=has_answer_schema(turn),  # Such an answer gets a request of its own
        is_parallel=turn.parallel_tool_calls is not False,
    )


def _gate_for_text(turn: Turn) -> Gate:
    if reads_text(turn):
        return CallGate(offered_tools(turn.tools))
    return OpenGate()


def _read(raw: AIMessage, turn: Turn) -> AIMessage:
    """An answer is read as any other text is, so that a call in another format does not reach the user."""
    written = read_step(raw.text, was_cut_short(raw))
    if written.thought:
        raw.response_metadata["thought"] = written.thought
    if written.answer is None:
        return with_calls(raw, turn, written.calls)
    raw.content = written.answer
    return read_reply(raw, turn)
