"""Replay data: what a server sends with a reply, and wants back when that reply is part of a later request.

A reasoning model signs or encrypts its thoughts, and its server refuses a turn whose blocks are missing or out of
order. An `AIMessage` has only one text, one thought and a list of calls. So a decoder stores the rest in
`additional_kwargs["replay"]`, above all a layout: one slot for each block of the reply, in the server's order.

    [{"thought": 120, "with": {"signature": "…"}}, {"text": 11}, {"call": 1}, {"raw": {…}}]

A slot holds the length of a text or a thought, or the place of a call, but never their content. So if a program edits
the message, its present text and calls are sent, and not those that first came. Threads store all of this, so the keys
never change.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, TypedDict

from toolbind.messages.calls import AnyCall
from toolbind.messages.types import AIMessage, all_calls, text_of
from toolbind.util.values import JsonObject

# One of the first four keys. "raw" is a block that means nothing to us, and "with" is a block's other fields
Slot = TypedDict("Slot", {"text": int, "thought": int, "call": int, "raw": JsonObject, "with": JsonObject}, total=False)

# "field" is where the server put the thought, and "with" is the other fields of the message as a whole.
# "resume" marks a paused reply, with the token that continues it if there is one. "container" is where Claude ran code
Replay = TypedDict(
    "Replay",
    {"source": str, "layout": list[Slot], "field": str, "with": JsonObject, "resume": str, "container": str},
    total=False,
)


class TextBlock(NamedTuple):
    text: str
    extra: JsonObject
    is_thought: bool = False


class CallBlock(NamedTuple):
    call: AnyCall
    extra: JsonObject


Block: TypeAlias = TextBlock | CallBlock | JsonObject


def blocks_of(message: AIMessage, replay: Replay) -> Iterator[Block]:
    """The message's blocks, in the order in which they came. Without a layout, that is its text and then its calls."""
    slots = _with_text_slot(replay.get("layout", []))
    text = text_of(message.content)
    thought = message.additional_kwargs.get("reasoning_content") or ""
    text_fits = sum(slot.get("text", 0) for slot in slots) == len(text)
    thought_fits = sum(slot.get("thought", 0) for slot in slots) == len(thought)
    calls = iter(all_calls(message))
    for slot in slots:
        extra = slot.get("with", {})
        if "text" in slot:
            length = slot["text"] if text_fits else len(text)  # An edited text all goes into the first slot
            yield TextBlock(text[:length], extra)
            text = text[length:]
        elif "thought" in slot:
            if thought_fits:  # A signature is valid only for its own thought, so an edited one is left out
                yield TextBlock(thought[: slot["thought"]], extra, is_thought=True)
                thought = thought[slot["thought"] :]
        elif "call" in slot:
            call = next(calls, None)
            if call is not None:
                yield CallBlock(call, extra)
        else:
            yield slot["raw"]
    for call in calls:
        yield CallBlock(call, {})


def _with_text_slot(slots: list[Slot]) -> list[Slot]:
    """A reply that had no text may have been given some since. Its place is before the first call."""
    if any("text" in slot for slot in slots):
        return slots
    for place, slot in enumerate(slots):
        if "call" in slot:
            return [*slots[:place], {"text": 0}, *slots[place:]]
    return [*slots, {"text": 0}]
