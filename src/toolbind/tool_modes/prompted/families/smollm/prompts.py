"""The prompt for the calls, and the prompt for the answer. The model knows no results, so they join the question."""

from __future__ import annotations

from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, text_of
from toolbind.tool_modes.history import Conversation, Step, alternating
from toolbind.tool_modes.prompted.calls import call_instructions
from toolbind.tool_modes.prompted.family import Family
from toolbind.tool_modes.turn import Turn

INSTRUCTIONS = (
    "You turn a user's question into function calls. Make one call for each thing that the question asks "
    "for, with arguments taken from the question. Leave out optional arguments that it does not give.\n"
    "If no function fits the question, or the question lacks a required argument, say so and refuse.\n\n"
    "Write the calls as one JSON list in this format, with no other text. The list is empty if no call is needed.\n"
    '<tool_call>[{"name": "function_name", "arguments": {"parameter": "value"}}, ...]</tool_call>\n\n'
    "You can use these tools:\n<tools>{tools}</tools>"
)
_CALL_AGAIN = "{question}\n\nWhat happened so far:\n{results}"
_ANSWER_FROM_RESULTS = "{question}\n\nThat has been carried out:\n{results}\n\nTell me the result in plain words."
_ANSWER_FROM_FAILURE = "{question}\n\nThere was a problem:\n{results}\n\nTell me what was not done, and why."


def prompt_for_calls(turn: Turn, family: Family, conversation: Conversation) -> list[BaseMessage]:
    """Each earlier answer follows its calls directly. Failed calls are left out, or the model would copy them."""
    messages: list[BaseMessage] = []
    for entry in conversation.before_question:
        succeeded = [step for step in entry.steps if not step.failed]
        if succeeded:
            messages.append(AIMessage(family.write_calls(succeeded)))
        elif not entry.steps:
            messages.append(entry.message)

    question = text_of(conversation.question)
    steps = conversation.current_steps()
    if steps:
        question = _CALL_AGAIN.format(question=question, results=_write_results(steps))
    messages.append(HumanMessage(question))

    system = call_instructions(turn, family)
    if conversation.system:
        system = f"{conversation.system}\n\n{system}"
    return alternating(messages, system)


def prompt_for_answer(conversation: Conversation) -> list[BaseMessage]:
    """The conversation with no calls in it: each question comes with the results that were fetched for it."""
    messages: list[BaseMessage] = []
    question: BaseMessage = HumanMessage("")  # Held until all its steps are known. An empty one is dropped
    steps: list[Step] = []
    for entry in conversation.entries():
        if entry.steps:
            steps += entry.steps
            continue
        messages.append(_with_results(question, steps))
        steps = []
        if role_of(entry.message) == "user":
            question = entry.message
        else:
            question = HumanMessage("")
            messages.append(entry.message)
    messages.append(_with_results(question, steps))
    return alternating(messages, conversation.system)


def _with_results(question: BaseMessage, steps: list[Step]) -> BaseMessage:
    if not steps:
        return question
    # A refusal is no failure if another call to the same tool got through
    used_tools = {step.name for step in steps if not step.was_refused}
    steps = [step for step in steps if not (step.was_refused and step.name in used_tools)]
    # A failure gets words of its own. Among plain results, the model takes a declined call for a success.
    if any(step.failed for step in steps):
        template = _ANSWER_FROM_FAILURE
    else:
        template = _ANSWER_FROM_RESULTS
    return HumanMessage(template.format(question=question.text, results=_write_results(steps)))


def _write_results(steps: list[Step]) -> str:
    lines = []
    for step in steps:
        outcome = "FAILED" if step.failed else "returned"
        lines.append(f"{step.name}({step.arguments}) {outcome}: {step.result.text}")
    return "\n".join(lines)
