"""Decides whether a reply will do. If not, it sets how the next one begins, and which tools that one may call."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from toolbind.messages.calls import ToolCall
from toolbind.messages.types import AIMessage, all_calls, text_of
from toolbind.replies.checking import invalid_call
from toolbind.tool_modes.emulation import must_call
from toolbind.tool_modes.history import split_at_question
from toolbind.tool_modes.stepwise.actions import action_of, actions_in
from toolbind.tool_modes.stepwise.claims import Claims
from toolbind.tool_modes.stepwise.origins import Origins
from toolbind.tool_modes.stepwise.prompt import thought_of
from toolbind.tool_modes.stepwise.repeats import is_needless_repeat
from toolbind.tool_modes.turn import Turn

MAX_FAILURES = 3  # Of one tool, for one message. A model would go on trying values that it makes up


class _Objection(NamedTuple):
    opening: str  # Of the next thought
    refusal: str | None = None  # Why the call cannot run. With `None` it is only doubted, and the model may insist
    wants_a_call: bool = False  # An answer in its place would only be a worse guess


class Checks:
    """For the requests of one turn."""

    def __init__(self, turn: Turn) -> None:
        conversation = split_at_question(turn.messages)
        self._steps = conversation.current_steps()
        self.opening = "I" if self._steps else "I need"
        failures = Counter(step.name for step in self._steps if step.failed)
        self.callable_tools = [name for name in turn.tools.by_name if failures[name] < MAX_FAILURES]
        self.wants_a_call = False

        self._tools = turn.tools.by_name
        self._has_no_choice = must_call(turn) and len(turn.tools) == 1
        self._question = text_of(conversation.question)
        self._thoughts = [thought_of(entry.message) for entry in conversation.after_question]
        self._origins = Origins(turn.messages)
        steps = self._steps
        if "?" in self._question:  # The user may be asking about an earlier action
            steps = [step for entry in conversation.entries() for step in entry.steps]
        self._claims = Claims(turn.tools, steps, self._question)
        self._may_doubt = len(turn.tools) > 1  # With one tool, there is nothing else to try
        self._may_dispute = True

    def review(self, reply: AIMessage, is_final: bool) -> bool:
        """Whether the reply stands. One that `is_final` does, so what is wrong with it is put right in place."""
        self.wants_a_call = False
        if not all_calls(reply):
            return self._review_answer(reply, is_final)
        if self._has_no_choice or not reply.tool_calls:
            return True
        return self._review_calls(reply, is_final)

    def may_object_to_answer(self, thought: str) -> bool:
        return self._may_dispute and self._claims.are_likely([*self._thoughts, thought])

    def _review_calls(self, reply: AIMessage, is_final: bool) -> bool:
        thought = thought_of(reply)
        objections = [self._object_to(call, thought) for call in reply.tool_calls]
        first = objections[0]
        if first is None or None in objections:
            _keep_sound_calls(reply, objections)
            return True

        call = reply.tool_calls[0]
        if is_final:
            reply.tool_calls = [call]
            if first.refusal:
                reply.tool_calls = []
                reply.invalid_tool_calls = [invalid_call(call["name"], call["args"], first.refusal, call["id"])]
            return True

        self.opening = first.opening
        self.wants_a_call = first.wants_a_call
        if first.refusal:
            self.callable_tools = [name for name in self.callable_tools if name != call["name"]]
        else:
            self._may_doubt = False
        return False

    def _object_to(self, call: ToolCall, thought: str) -> _Objection | None:
        name = call["name"]
        if is_needless_repeat(call, self._steps):
            return _Objection(f"I have the result of {name} already, so I", "it has been made already")

        suspect = self._origins.suspect_in(call["args"], self._tools[name])
        if suspect and suspect.verdict == "invented":
            opening = f"I need the real {suspect.wanted} for {name} first, from"
            return _Objection(opening, f"its {suspect.wanted} does not come from the conversation")
        if suspect and suspect.verdict == "placeholder":
            opening = f"I need the {suspect.wanted}, which the user has not given, so I"
            return _Objection(opening, f"its {suspect.wanted} is a placeholder")

        if self._is_unasked(name):
            opening = "I must do only what the user asked, so I"
            # With the tool that it wanted taken away, a model calls whichever is left
            is_last_resort = len(self.callable_tools) < len(self._tools) and action_of(name) not in actions_in(thought)
            if is_last_resort:
                return _Objection(opening, "nobody asked for it")
            if self._may_doubt and self._steps:
                return _Objection(opening)

        if suspect is None or not self._may_doubt:
            return None
        return _Objection(f"I need the real {suspect.wanted} for {name} first, from", wants_a_call=True)

    def _is_unasked(self, tool: str) -> bool:
        """The first thought says in English what the user wants."""
        action = action_of(tool)
        return action is not None and action not in actions_in(" ".join([self._question, *self._thoughts[:1]]))

    def _review_answer(self, reply: AIMessage, is_final: bool) -> bool:
        claim = self._claims.find([*self._thoughts, thought_of(reply)], reply.text)
        if claim is None:
            return True
        if is_final or not self._may_dispute:
            if claim.tool:
                reply.content = f"{reply.text}\n\n[No call to {claim.tool} succeeded in this turn.]"
            return True

        self._may_dispute = False
        if claim.tool is None:
            self.opening = "I have called no function that does it, so I"
        elif any(step.name == claim.tool for step in self._steps):
            self.opening = f"I called {claim.tool} and it failed, so I"
        else:
            self.opening = f"I have not called {claim.tool} yet, so I"
        return False


def _keep_sound_calls(reply: AIMessage, objections: list[_Objection | None]) -> None:
    """The model can make the others later, when it may know more."""
    sound: list[ToolCall] = []
    for call, objection in zip(reply.tool_calls, objections, strict=True):
        is_copy = any((call["name"], call["args"]) == (each["name"], each["args"]) for each in sound)
        if objection is None and not is_copy:
            sound.append(call)
        else:
            reply.response_metadata.setdefault("repairs", []).append(f"left out a doubtful call to {call['name']}")
    reply.tool_calls = sound
