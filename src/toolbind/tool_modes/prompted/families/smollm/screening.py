"""Whether the model means a call, or makes one only because it was trained to.

SmolLM2 1.7B opens a call for nearly any message, a greeting too. But when no tool fits, that shows. Either it wants a
tool that does not exist, and the grammar forces another's name on it. Or it has to make the arguments up: they are not
in the conversation, and it is unsure of them. A value that it knows, such as a company's ticker, is not in the
conversation either, but it is sure of that.
"""

from __future__ import annotations

from toolbind.messages.calls import ToolCall
from toolbind.messages.types import AIMessage, text_of
from toolbind.tool_modes.grounding import SourceText, is_grounded
from toolbind.tool_modes.history import Conversation
from toolbind.tool_modes.prompted.families.smollm.confidence import calls_with_likely_names, is_sure
from toolbind.tool_modes.turn import Turn
from toolbind.util.values import to_json


def meant_calls(reply: AIMessage, turn: Turn, conversation: Conversation) -> list[ToolCall]:
    """The reply's calls, or none if they look made up. Calls that belong to an earlier question are left out."""
    question = SourceText(text_of(conversation.question))
    calls = calls_with_likely_names(reply)
    new_calls = _not_made_before(calls, conversation)
    if new_calls:
        calls = [call for call in calls if call in new_calls or question.mentions(call["args"])]

    if reply.invalid_tool_calls:
        return calls
    # A call with no arguments is short, and so always likely. That proves nothing.
    if any(call["args"] for call in new_calls) and is_sure(reply):
        return calls
    history = SourceText("\n".join(message.text for message in turn.messages))
    if any(is_grounded(call["args"], turn.tools.by_name[call["name"]], history, question) for call in calls):
        return calls
    return []


def _not_made_before(calls: list[ToolCall], conversation: Conversation) -> list[ToolCall]:
    earlier = {(step.name, step.arguments) for entry in conversation.before_question for step in entry.steps}
    return [call for call in calls if (call["name"], to_json(call["args"])) not in earlier]
