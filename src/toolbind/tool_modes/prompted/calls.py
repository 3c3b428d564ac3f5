"""Asks a model for calls in its family's format, and reads them from the reply's text."""

from __future__ import annotations

from dataclasses import replace

from toolbind.errors import ToolArgumentsError
from toolbind.messages.calls import ToolCall
from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, all_calls
from toolbind.replies.reading import TEXT_CALL_NOTE, read_reply, with_calls
from toolbind.tool_modes.emulation import must_call, options_for_calls, with_native_finish_reason
from toolbind.tool_modes.history import alternating
from toolbind.tool_modes.prompted.constraints import calls_grammar, calls_schema
from toolbind.tool_modes.prompted.family import Family
from toolbind.tool_modes.turn import Ask, Dialogue, Gate, Turn
from toolbind.tools.coerce import fit_arguments

_MUST_CALL = "You must make a call now."
_ONE_CALL = "Make at most one call."


def call_instructions(turn: Turn, family: Family) -> str:
    """The family's instructions with the turn's tools, and the rules that the turn adds."""
    lines = [family.write_instructions(turn.tools.by_name.values())]
    if must_call(turn):
        lines.append(_MUST_CALL)
    if turn.parallel_tool_calls is False:
        lines.append(_ONE_CALL)
    return "\n".join(lines)


def ask_for_calls(
    turn: Turn, family: Family, messages: list[BaseMessage], *, force_call: bool, gate: Gate | None = None
) -> Dialogue:
    """A reply that may hold calls, constrained as far as the server can. It asks a second time at most.

    With `force_call`, a grammar allows nothing but calls.
    """
    options = options_for_calls(turn)
    if turn.server.grammar:
        options.setdefault("grammar", calls_grammar(turn, family, force_call))
    elif turn.server.json_schema and must_call(turn):
        options["response_schema"] = calls_schema(turn, family, turn.tools.by_name)
    raw = yield Ask(messages, options, gate)
    reply = _read_calls(raw, turn)

    if must_call(turn) and not all_calls(reply):
        with_reminder = alternating([*messages, AIMessage(reply.text), HumanMessage(_MUST_CALL)])
        raw = yield Ask(with_reminder, options)
        return _read_calls(raw, turn)

    was_constrained = "grammar" in options or "response_schema" in options
    if turn.server.json_schema and not was_constrained and _misses_a_schema(reply, turn):
        # A schema cannot leave the model free to answer, so it applies only now that the tools are chosen
        chosen_names = dict.fromkeys(call["name"] for call in reply.tool_calls)
        raw = yield Ask(messages, {**options, "response_schema": calls_schema(turn, family, chosen_names)})
        constrained = _read_calls(raw, turn)
        if constrained.tool_calls and not constrained.invalid_tool_calls:
            return constrained.model_copy(update={"content": reply.content})  # The first text may be shown already
    return reply


def _read_calls(raw: AIMessage, turn: Turn) -> AIMessage:
    """Here a call in the text is the protocol and no repair, so it is read even with recovery off."""
    reply = read_reply(raw, replace(turn, recover=True))
    notes = reply.response_metadata.pop("repairs", ())
    repairs = [note for note in notes if not note.startswith(TEXT_CALL_NOTE)]
    if repairs and not turn.recover:
        error = ValueError("it is not written exactly in the format that was asked for")
        refused = [(call["name"] or "", error) for call in all_calls(reply)]
        return with_calls(reply, turn, refused, reply.text)
    if repairs:
        reply.response_metadata["repairs"] = repairs
    if turn.parallel_tool_calls is False:
        _keep_first_call(reply)
    return with_native_finish_reason(reply)


def _keep_first_call(reply: AIMessage) -> None:
    calls = all_calls(reply)
    if len(calls) > 1:
        reply.tool_calls = [call for call in reply.tool_calls if call is calls[0]]
        reply.invalid_tool_calls = [call for call in reply.invalid_tool_calls if call is calls[0]]


def _misses_a_schema(reply: AIMessage, turn: Turn) -> bool:
    """A reply with a call that cannot be read is not judged here: the model is told of that call."""
    if reply.invalid_tool_calls:
        return False
    return not all(_fits_schema(call, turn) for call in reply.tool_calls)


def _fits_schema(call: ToolCall, turn: Turn) -> bool:
    schema = turn.tools.by_name[call["name"]].get("parameters") or {}
    try:
        fit_arguments(call["args"], schema)
    except ToolArgumentsError:
        return False
    return call["args"].keys() >= set(schema.get("required", ()))
