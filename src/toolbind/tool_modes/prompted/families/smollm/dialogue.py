"""One round of calls for a question, and then an answer from a prompt with no tools in it."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace

from toolbind.messages.types import AIMessage, all_calls
from toolbind.tool_modes.emulation import must_call, options_for_calls
from toolbind.tool_modes.history import Conversation, split_at_question
from toolbind.tool_modes.prompted.calls import ask_for_calls
from toolbind.tool_modes.prompted.families.smollm.confidence import UNLIKELY, chance_of_opening
from toolbind.tool_modes.prompted.families.smollm.prompts import prompt_for_answer, prompt_for_calls
from toolbind.tool_modes.prompted.families.smollm.screening import meant_calls
from toolbind.tool_modes.prompted.family import Family
from toolbind.tool_modes.turn import Ask, Dialogue, OpenGate, Turn
from toolbind.tools.convert import ToolSchemas

_MAX_TRIES = 2


def one_round_dialogue(turn: Turn, family: Family) -> Dialogue:
    """Asked again after its results, the model only repeats itself. So it gets a second try only after a refusal."""
    conversation = split_at_question(turn.messages)
    used_tools = {step.name for step in conversation.current_steps() if not step.was_refused}
    if must_call(turn):
        unused_tools = ToolSchemas(tool for tool in turn.tools if tool["function"]["name"] not in used_tools)
        if unused_tools:
            turn = replace(turn, tools=unused_tools)
        messages = prompt_for_calls(turn, family, conversation)
        return (yield from ask_for_calls(turn, family, messages, force_call=True))

    tries = sum(1 for entry in conversation.after_question if entry.steps)
    if turn.tools and not used_tools and tries < _MAX_TRIES:
        reply = yield from _ask_for_meant_calls(turn, family, conversation)
        if reply is not None:
            return reply
    return (yield Ask(prompt_for_answer(conversation), turn.options, OpenGate()))


def _ask_for_meant_calls(
    turn: Turn, family: Family, conversation: Conversation
) -> Generator[Ask, AIMessage, AIMessage | None]:
    """A reply with calls, or `None` if the model seems to need none."""
    messages = prompt_for_calls(turn, family, conversation)
    program_wants_logprobs = "top_logprobs" in turn.options
    chance = None
    if turn.server.logprobs:
        # One token tells whether a call is likely, and the server keeps the prompt for the next request
        turn = replace(turn, options={"top_logprobs": 5, **turn.options})
        first_token = yield Ask(messages, {**options_for_calls(turn), "max_tokens": 1})
        chance = chance_of_opening(family.opener[0], first_token)
    if chance is not None and chance < UNLIKELY:
        return None

    reply = yield from ask_for_calls(turn, family, messages, force_call=chance is not None)
    reply.tool_calls = meant_calls(reply, turn, conversation)
    if not all_calls(reply):
        return None
    if not program_wants_logprobs:
        reply.response_metadata.pop("logprobs", None)
    return reply
