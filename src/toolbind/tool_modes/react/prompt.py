"""Every word that the ReAct mode says to a model, and the grammar that holds the model to the protocol."""

from __future__ import annotations

import re
from collections.abc import Iterable

from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, text_of
from toolbind.tool_modes.emulation import must_call
from toolbind.tool_modes.grammar import Grammar, literal, not_starting_with
from toolbind.tool_modes.history import Conversation, Entry, alternating, attachments
from toolbind.tool_modes.react.sections import has_label
from toolbind.tool_modes.turn import Turn
from toolbind.util.values import to_json

TEMPLATE = """\
You have these tools:
{tools}

Work in steps, with one label on each line. To use a tool, write:

Thought: one sentence on what you need
Action: one of {tool_names}
Action Input: {"parameter": "value"}
Observation: the result, which is filled in for you

An Action is just the name of one tool. When you can answer, or if no tool fits, write:

Thought: one sentence on what you know
Final Answer: your answer

Question: {input}
{agent_scratchpad}"""

MUST_ACT = "You must use a tool now: write an Action and its Action Input."
TAKE_A_STEP = 'Go on with either "Action:" and "Action Input:", or "Final Answer:".'
_DEFAULT_THOUGHT = "I will use a tool."

_REQUIRED_PLACEHOLDERS = ("{tools}", "{input}", "{agent_scratchpad}")
_PLACEHOLDER = re.compile(r"\{(?:tools|tool_names|input|agent_scratchpad)\}|\{\{|\}\}")
_CLASSIC_ENDING = re.compile(r"Thought: ?\{agent_scratchpad\}")


def prompt_for_step(turn: Turn, conversation: Conversation) -> list[BaseMessage]:
    """Earlier questions stay turns of the chat. The last one, and the steps taken for it, go into the template."""
    messages = _as_messages(conversation.before_question)
    messages.append(HumanMessage(_fill_template(turn, conversation)))
    messages.append(HumanMessage(attachments(conversation.question)))
    if must_call(turn):
        messages.append(HumanMessage(MUST_ACT))
    return alternating(messages, conversation.system)


def prompt_for_answer(conversation: Conversation) -> list[BaseMessage]:
    """The history with its calls as text, and with no tools or instructions."""
    return alternating(_as_messages(conversation.entries()), conversation.system)


def step_grammar(turn: Turn) -> str:
    """Holds a reply that begins in the protocol to it. Left alone, a small model writes a sentence as its Action."""
    grammar = Grammar()
    action_of_each_tool = []
    for name, function in turn.tools.by_name.items():
        head = literal(f"Action: {name}\nAction Input: ")
        action_of_each_tool.append(f"{head} {grammar.arguments(function)}")
    action = grammar.rule(action_of_each_tool)
    thought = r'"Thought:" [^\n]* "\n" "\n"?'
    if must_call(turn):
        return grammar.text(f"({thought})? {action}")
    free_text = not_starting_with(["Thought:", "Action"])
    return grammar.text(f'({thought})? ({action} | "Final Answer:" .*) | {free_text}')


def _fill_template(turn: Turn, conversation: Conversation) -> str:
    template = turn.react_template or TEMPLATE
    for placeholder in _REQUIRED_PLACEHOLDERS:
        if placeholder not in template:
            raise ValueError(f"react_template must contain {placeholder}.")
    replacements = {
        "{tools}": _describe_tools(turn),
        "{tool_names}": ", ".join(turn.tools.by_name),
        "{input}": text_of(conversation.question),
        "{agent_scratchpad}": _scratchpad(conversation, template),
    }
    if "{{" in template:  # It escapes braces as a format string does. Otherwise "}}" is just the end of some JSON
        replacements["{{"] = "{"
        replacements["}}"] = "}"
    # In one pass, so that a placeholder inside a question or a result stays as it is
    return _PLACEHOLDER.sub(lambda found: replacements.get(found[0], found[0]), template)


def _describe_tools(turn: Turn) -> str:
    lines = []
    for name, function in turn.tools.by_name.items():
        description = function.get("description") or ""
        parameters = to_json(function.get("parameters") or {})
        lines.append(f"{name}: {description} Arguments: {parameters}")
    return "\n".join(lines)


def _scratchpad(conversation: Conversation, template: str) -> str:
    """The steps that have been taken for the question."""
    steps = "".join(f"{message.text}\n" for message in _as_messages(conversation.after_question))
    if steps and _CLASSIC_ENDING.search(template):
        # Such a template writes the first "Thought:" itself, and expects the prompt to end with one
        return steps.removeprefix("Thought:") + "Thought:"
    return steps


def _as_messages(entries: Iterable[Entry]) -> list[BaseMessage]:
    """Each call becomes an Action, and each result an Observation."""
    messages = []
    for entry in entries:
        if not entry.steps:
            messages.append(entry.message)
            continue
        thought = entry.message.response_metadata.get("thought") or entry.message.text or _DEFAULT_THOUGHT
        for step in entry.steps:
            result: str = step.result.text
            if has_label(result):  # Quoted, a result's lines cannot pass for steps of the protocol
                result = to_json(result)
            messages.append(AIMessage(f"Thought: {thought}\nAction: {step.name}\nAction Input: {step.arguments}"))
            messages.append(HumanMessage(f"Observation: {result}"))
    return messages
