"""The outcomes of one reply's calls, as what their node returns."""

from __future__ import annotations

from dataclasses import replace

from toolbind.control import Command, Overwrite
from toolbind.engine.task import SeparateUpdates
from toolbind.messages.calls import AnyCall
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.pairing import last_round
from toolbind.messages.tool_results import call_done, results_in
from toolbind.messages.types import ToolMessage
from toolbind.tools.results import Outcome, items_of, results_of


def with_result(outcome: Outcome, call: AnyCall, messages_key: str) -> Outcome:
    """A tool that returned only state updates still owes the model a result."""
    if isinstance(outcome, Command):
        return _command_with_result(outcome, call, messages_key)
    if isinstance(outcome, list) and outcome and isinstance(outcome[0], Command) and not results_of(outcome):
        return [_command_with_result(outcome[0], call, messages_key), *outcome[1:]]
    return outcome


def as_update(outcomes: list[Outcome], state: object, messages_key: str, *, one_by_one: bool) -> object:
    """One update with all the results or, where there are commands or `one_by_one` is set, a list of updates."""
    items = [item for outcome in outcomes for item in items_of(outcome)]
    has_commands = any(isinstance(item, Command) for item in items)
    # A state that is a plain list of messages takes a list as its update. A list of calls is no such state
    is_plain_list = isinstance(state, list) and not (isinstance(state[-1], dict) and "args" in state[-1])

    def update_with(results: list[ToolMessage | Command]) -> object:
        return results if is_plain_list else {messages_key: results}

    if not has_commands and not (one_by_one and len(items) > 1):
        return update_with(items)
    items = _merge_handoffs(items, messages_key)
    updates = [item if isinstance(item, Command) else update_with([item]) for item in items]
    if one_by_one:
        return SeparateUpdates(updates)
    return updates


def _command_with_result(command: Command, call: AnyCall, messages_key: str) -> Command:
    if command.graph or not isinstance(command.update, dict | None):
        return command
    update = command.update or {}
    given = update.get(messages_key, [])
    if isinstance(given, Overwrite):
        return command
    messages = convert_to_messages(given)
    if any(message.type in ("tool", "remove") for message in messages):
        return command
    return replace(command, update={**update, messages_key: [call_done(call), *messages]})


def _merge_handoffs(items: list[ToolMessage | Command], messages_key: str) -> list[ToolMessage | Command]:
    """Only the commands for the parent graph leave. One that carries this round takes the other results along."""
    handoffs = [item for item in items if isinstance(item, Command) and item.graph == Command.PARENT]
    if not handoffs:
        return items
    for index, command in enumerate(handoffs):
        if isinstance(command.update, dict) and _needs_results(command.update.get(messages_key)):
            siblings = [item for item in items if item not in handoffs]
            messages = [*convert_to_messages(command.update[messages_key]), *results_of(siblings)]
            handoffs[index] = replace(command, update={**command.update, messages_key: messages})
            break
    return list(handoffs)


def _needs_results(messages: object) -> bool:
    """Whether the messages of a handoff carry this round to the parent: a result of it, or its open calls."""
    if results_in(messages):
        return True
    return isinstance(messages, list) and bool(last_round(messages).open_calls())
