"""Tool calling for models and servers that have none: the tools go in the prompt, and the calls come back as text.

Most families get one conversation, in which they call, read results and answer as they see fit. A family that was
trained on a single round gets a fresh prompt for each job instead: whether to call, the calls, and the answer.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any

from toolbind.errors import ToolArgumentsError, ToolDefinitionError
from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, all_calls, text_of
from toolbind.replies.reading import call_gate, read_reply, with_calls
from toolbind.tool_modes.grammar import Grammar, literal, not_starting_with
from toolbind.tool_modes.prompted import families as words
from toolbind.tool_modes.prompted.doubt import UNLIKELY, chance_of, meant_calls
from toolbind.tool_modes.prompted.families import Family, family_of
from toolbind.tool_modes.prompted.history import History, Step, alternating, attachments, entries, has_calls, split
from toolbind.tool_modes.turn import Ask, Dialogue, Gate, OpenGate, Turn
from toolbind.tools.coerce import fit_arguments
from toolbind.tools.convert import ToolSchemas
from toolbind.tools.schema import map_subschemas


def dialogue(turn: Turn) -> Dialogue:
    turn, family = narrowed(turn), family_of(turn.server.model)
    if not turn.tools and not has_calls(turn.messages):
        return (yield Ask(turn.messages, turn.options, OpenGate()))
    if family.one_round:
        return (yield from _one_round(turn, family))
    if turn.tools:
        messages = _conversation(turn.messages, family, _instructions(turn, family))
        may_answer = "response_schema" not in turn.options
        reply = yield from _calls(turn, family, messages, is_due=must_call(turn), shown=may_answer)
        if may_answer or all_calls(reply):
            return reply
    return (yield Ask(_conversation(turn.messages, family, ""), turn.options, OpenGate()))


def narrowed(turn: Turn) -> Turn:
    """The turn with only the tools that `tool_choice` allows."""
    if len(turn.tools) != len(turn.tools.by_name):
        raise ToolDefinitionError("A provider's own tools, such as its web search, need tool_mode='native'.")
    if turn.tool_choice in (None, "auto", "required"):
        return turn
    chosen = (tool for tool in turn.tools if tool["function"]["name"] == turn.tool_choice != "none")
    return replace(turn, tools=ToolSchemas(chosen))


def must_call(turn: Turn) -> bool:
    return bool(turn.tools) and turn.tool_choice not in (None, "auto")


def _instructions(turn: Turn, family: Family) -> str:
    rules = [words.MUST_CALL] * must_call(turn) + [words.ONE_CALL] * (turn.parallel_tool_calls is False)
    return "\n".join([family.describe(turn.tools.by_name.values()), *rules])


def _conversation(messages: list[BaseMessage], family: Family, instructions: str) -> list[BaseMessage]:
    system = "\n\n".join(filter(None, [*(each.text for each in messages if role_of(each) == "system"), instructions]))
    turns: list[BaseMessage] = [] if family.has_system_role else [HumanMessage(system)]
    for entry in entries(messages):
        if entry.steps:
            calls = family.write_calls((step.name, step.arguments) for step in entry.steps)
            results = "\n".join(family.write_result(step.name, step.result.text) for step in entry.steps)
            shown = [part for step in entry.steps for part in attachments(step.result.content)]
            turns += [AIMessage(f"{entry.message.text}\n{calls}".lstrip()), HumanMessage(results), HumanMessage(shown)]
        elif role_of(entry.message) != "system":
            turns.append(entry.message)
    return alternating(system if family.has_system_role else "", turns)


def _one_round(turn: Turn, family: Family) -> Dialogue:
    """Asked again after its results, such a model only repeats itself. It gets a second try after a refusal alone."""
    history = split(turn.messages)
    used = {step.name for step in history.steps if not step.was_refused}
    if must_call(turn):
        unused = ToolSchemas(tool for tool in turn.tools if tool["function"]["name"] not in used)
        turn = replace(turn, tools=unused or turn.tools)
        return (yield from _calls(turn, family, _for_the_calls(turn, family, history), is_due=True, shown=False))
    may_call = turn.tools and not used and sum(bool(entry.steps) for entry in history.since) < 2
    if may_call and (reply := (yield from _doubted_calls(turn, family, history))):
        return reply
    return (yield Ask(alternating(history.system, _for_the_answer(history)), turn.options, OpenGate()))


def _doubted_calls(turn: Turn, family: Family, history: History) -> Generator[Ask, AIMessage, AIMessage | None]:
    messages = _for_the_calls(turn, family, history)
    chance, is_wanted = None, "top_logprobs" in turn.options
    if turn.server.logprobs:  # One token tells, and the server keeps the prompt for the next request
        turn = replace(turn, options={"top_logprobs": 5, **turn.options})
        first = yield Ask(messages, {**_call_options(turn), "max_tokens": 1})
        if (chance := chance_of(family.opener[0], first)) is not None and chance < UNLIKELY:
            return None
    reply = yield from _calls(turn, family, messages, is_due=chance is not None, shown=False)
    reply.tool_calls = meant_calls(reply, turn, history)
    if not is_wanted:
        reply.response_metadata.pop("logprobs", None)
    return reply if all_calls(reply) else None


def _for_the_calls(turn: Turn, family: Family, history: History) -> list[BaseMessage]:
    """Each earlier answer follows its calls directly. Failed calls are left out, or the model would copy them."""
    turns: list[BaseMessage] = []
    for entry in history.earlier:
        if calls := [(step.name, step.arguments) for step in entry.steps if not step.failed]:
            turns.append(AIMessage(family.write_calls(calls)))
        elif not entry.steps:
            turns.append(entry.message)
    question = text_of(history.question)
    if history.steps:
        question = words.SO_FAR.format(question=question, results=_results(history.steps))
    system = "\n\n".join(filter(None, [history.system, _instructions(turn, family)]))
    return alternating(system, [*turns, HumanMessage(question)])


def _for_the_answer(history: History) -> Iterator[BaseMessage]:
    """The conversation with no calls in it: each question comes with the results that were fetched for it."""
    question: BaseMessage = HumanMessage("")
    steps: list[Step] = []
    for entry in (*history.earlier, *entries([HumanMessage(history.question)]), *history.since, None):
        if entry and entry.steps:
            steps += entry.steps
            continue
        if steps:
            question = HumanMessage(_with_results(question.text, steps))
        yield question
        question, steps = HumanMessage(""), []
        if entry and role_of(entry.message) == "user":
            question = entry.message
        elif entry:
            yield entry.message


def _with_results(question: str, steps: list[Step]) -> str:
    """A failure gets words of its own. Among plain results, the model takes a declined call for a success."""
    retried = {step.name for step in steps if not step.was_refused}
    steps = [step for step in steps if not (step.was_refused and step.name in retried)]
    template = words.FROM_FAILURE if any(step.failed for step in steps) else words.FROM_RESULTS
    return template.format(question=question, results=_results(steps))


def _results(steps: Iterable[Step]) -> str:
    return "\n".join(
        f"{step.name}({step.arguments}) {'FAILED' if step.failed else 'returned'}: {step.result.text}" for step in steps
    )


def _calls(turn: Turn, family: Family, messages: list[BaseMessage], *, is_due: bool, shown: bool) -> Dialogue:
    """A reply that may hold calls, and must if they are due, constrained as far as the server can."""
    options, server = _call_options(turn), turn.server
    if server.grammar:
        options.setdefault("grammar", _grammar(turn, family, is_due))
    elif server.json_schema and must_call(turn):
        options["response_schema"] = _schema(turn, family, turn.tools.by_name)
    gate: Gate | None = call_gate(replace(turn, recover=True)) if shown and not is_due else None
    reply = _read((yield Ask(messages, options, gate)), turn)
    if must_call(turn) and not all_calls(reply):
        reminded = alternating("", [*messages, AIMessage(reply.text), HumanMessage(words.MUST_CALL)])
        return _read((yield Ask(reminded, options)), turn)
    if server.json_schema and not options.keys() & {"grammar", "response_schema"} and not _fits(reply, turn):
        # A schema cannot leave the model free to answer, so it applies only now that the tools are chosen.
        schema = _schema(turn, family, dict.fromkeys(call["name"] for call in reply.tool_calls))
        again = _read((yield Ask(messages, {**options, "response_schema": schema})), turn)
        if again.tool_calls and not again.invalid_tool_calls:
            return again.model_copy(update={"content": reply.content})
    return reply


def _call_options(turn: Turn) -> dict[str, Any]:
    return {name: value for name, value in turn.options.items() if name != "response_schema"}


def _read(reply: AIMessage, turn: Turn) -> AIMessage:
    """Here a call in the text is the protocol and no repair, so it is read even with recovery off."""
    reply = read_reply(reply, replace(turn, recover=True))
    notes = reply.response_metadata.pop("repairs", ())
    if repairs := [note for note in notes if not note.startswith("read a call written as text")]:
        if not turn.recover:
            error = ValueError("it is not written exactly in the format that was asked for")
            return with_calls(reply, turn, [(call["name"] or "", error) for call in all_calls(reply)], reply.text)
        reply.response_metadata["repairs"] = repairs
    if turn.parallel_tool_calls is False and len(calls := all_calls(reply)) > 1:
        reply.tool_calls = [call for call in reply.tool_calls if call is calls[0]]
        reply.invalid_tool_calls = [call for call in reply.invalid_tool_calls if call is calls[0]]
    return finished(reply)


def finished(reply: AIMessage) -> AIMessage:
    """With the finish reason that native tool calling would give."""
    if reply.tool_calls and reply.response_metadata.get("finish_reason") == "stop":
        reply.response_metadata["finish_reason"] = "tool_calls"
    return reply


def _fits(reply: AIMessage, turn: Turn) -> bool:
    """Whether the calls have their schemas' shape. Unreadable ones are not judged here: the model is told of them."""
    for call in () if reply.invalid_tool_calls else reply.tool_calls:
        schema = turn.tools.by_name[call["name"]].get("parameters") or {}
        try:
            fit_arguments(call["args"], schema)
        except ToolArgumentsError:
            return False
        if not call["args"].keys() >= set(schema.get("required", ())):
            return False
    return True


def _grammar(turn: Turn, family: Family, is_due: bool) -> str:
    grammar = Grammar()
    call = grammar.rule(
        [
            f'{literal(family.head(name))} {grammar.value(function.get("parameters") or {}, closed=True)} "}}"'
            for name, function in turn.tools.by_name.items()
        ]
    )
    more = "" if turn.parallel_tool_calls is False else f"({literal(family.separator)} {call})*"
    calls = f"{literal(family.opener)} {call} {more} {literal(family.closer)}"
    if is_due:
        return grammar.text(calls)
    # Until it has opened a call, the model is free. Where no tag opens one, a tool's name does.
    openings = [family.opener.strip()] if family.opener else [family.head(name[:100]) for name in turn.tools.by_name]
    none = f" | {literal(family.opener + family.closer)}" if family.closer.startswith("]") else ""
    return grammar.text(f"{calls}{none} | {not_starting_with(openings)}")


def _schema(turn: Turn, family: Family, names: Iterable[str]) -> dict[str, Any]:
    definitions, calls = {}, []
    for index, name in enumerate(names):
        place = f"#/$defs/tool{index}"
        definitions[f"tool{index}"] = _moved(turn.tools.by_name[name].get("parameters") or {"type": "object"}, place)
        calls.append(_object({"name": {"type": "string", "enum": [name]}, family.arguments: {"$ref": place}}))
    limit = {"maxItems": 1} if turn.parallel_tool_calls is False else {}
    listed = {"type": "array", "items": {"anyOf": calls}, "minItems": 1, **limit}
    return {**_object({"tool_calls": listed}), "$defs": definitions}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _moved(schema: dict[str, Any], place: str) -> dict[str, Any]:
    """The schema with its references changed for its new place in a larger one."""
    schema = map_subschemas(schema, lambda inner: _moved(inner, place))
    reference = schema.get("$ref")
    return {**schema, "$ref": place + reference[1:]} if isinstance(reference, str) and reference[:1] == "#" else schema
