"""Decides whether a reply will do. If not, it sets how the next one begins, and which tools that one may call."""

from __future__ import annotations

from typing import NamedTuple

from toolbind.messages.calls import ToolCall
from toolbind.messages.types import AIMessage, all_calls, text_of
from toolbind.replies.checking import invalid_call
from toolbind.tool_modes.emulation import must_call
from toolbind.tool_modes.history import split_at_question
from toolbind.tool_modes.stepwise.claims import Actions
from toolbind.tool_modes.stepwise.origins import Origins, is_id
from toolbind.tool_modes.stepwise.prompt import thought_of
from toolbind.tool_modes.turn import Turn
from toolbind.util.values import to_json


class _Objection(NamedTuple):
    opening: str  # Of the next thought
    refusal: str | None  # Why the call cannot run. With `None` it is only doubted, and the model may insist


class Checks:
    """For the requests of one turn."""

    def __init__(self, turn: Turn) -> None:
        conversation = split_at_question(turn.messages)
        steps = conversation.current_steps()
        self.opening = "I" if steps else "I need"
        self.callable_tools = list(turn.tools.by_name)
        self.wants_a_call = False  # After a doubt, when an answer would only be a worse guess

        self._tools = turn.tools.by_name
        self._has_no_choice = must_call(turn) and len(turn.tools) == 1
        self._made = {(step.name, step.arguments) for step in steps}
        self._failed_tools = {step.name for step in steps if step.failed}
        self._question = text_of(conversation.question)
        self._thoughts = [thought_of(entry.message) for entry in conversation.after_question]
        self._origins = Origins(turn.messages)
        self._actions = Actions(turn.tools, [step for entry in conversation.entries() for step in entry.steps])
        self._may_doubt = len(turn.tools) > 1  # With one tool, there is nowhere else to get a value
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
        return self._may_dispute and self._actions.are_in_question([self._question, *self._thoughts, thought])

    def _review_calls(self, reply: AIMessage, is_final: bool) -> bool:
        """The sound calls of a reply run. The model can make the others later, when it may know more."""
        sound: dict[str, ToolCall] = {}  # By name and arguments, which drops a copy
        for call in reply.tool_calls:
            if self._object_to(call) is None:
                sound.setdefault(call["name"] + to_json(call["args"]), call)
        if sound:
            reply.tool_calls = list(sound.values())
            return True

        call = reply.tool_calls[0]
        objection = self._object_to(call)
        assert objection is not None
        if is_final:
            reply.tool_calls = [call]
            if objection.refusal:
                reply.tool_calls = []
                reply.invalid_tool_calls = [invalid_call(call["name"], call["args"], objection.refusal, call["id"])]
            return True

        self.opening = objection.opening
        if objection.refusal:
            self.callable_tools = [name for name in self.callable_tools if name != call["name"]]
        else:
            self._may_doubt = False
            self.wants_a_call = True
        return False

    def _object_to(self, call: ToolCall) -> _Objection | None:
        name = call["name"]
        if (name, to_json(call["args"])) in self._made:
            return _Objection(f"I have the result of {name} already, so I", "it has been made already")
        suspect = self._origins.suspect_in(call["args"], self._tools[name])
        if suspect is None:
            return None
        opening = f"I need the real {suspect.parameter} for {name} first,"
        if suspect.is_invented:
            return _Objection(opening, f"its {suspect.parameter} does not come from the conversation")
        if not self._may_doubt:
            return None
        if isinstance(suspect.value, str) and not is_id(suspect.parameter):
            opening = f"The user did not say {to_json(suspect.value)}, so I"
        return _Objection(opening, None)

    def _review_answer(self, reply: AIMessage, is_final: bool) -> bool:
        thought = thought_of(reply)
        tool = self._actions.claimed([*self._thoughts, thought], reply.text)
        if tool is None:
            return True
        if is_final or not self.may_object_to_answer(thought):
            note = f"No call to {tool} has succeeded." if tool else "No tool has done anything."
            reply.content = f"{reply.text}\n\n[{note}]"
            return True

        self._may_dispute = False
        if not tool:
            self.opening = "I have called no function that does it, so I"
        elif tool in self._failed_tools:
            self.opening = f"I called {tool} and it failed, so I"
        else:
            self.opening = f"I have not called {tool} yet, so I"
        return False
