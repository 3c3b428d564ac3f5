"""From a run's body to its request, and from that to what the graph is given."""

from __future__ import annotations

from collections.abc import Mapping

from toolbind.control import Command, Send
from toolbind.engine.program import Program
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.messages.pairing import last_round
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage
from toolbind.server.errors import ApiError
from toolbind.server.protocol.bodies import CheckpointName, RunCreate
from toolbind.server.service.requests import RunRequest
from toolbind.server.wire import read_messages
from toolbind.util.values import JsonObject, as_list

_SERVERS_OWN = ("langgraph_auth_", "__")  # Keys of `configurable` that no client may set
_INVENTED = "do-not-render-"  # agent-chat-ui begins the ids of the results that it makes up with this
_CHAT_UI_KEY = "context"  # It adds this key to the input, whether or not the graph has it


def request_in(body: RunCreate, default_modes: list[str]) -> tuple[RunRequest, CheckpointName]:
    command = body.command.model_dump(exclude_unset=True) if body.command else None
    if command and body.input:
        raise ApiError(422, "bad_body", "Send input or command, and not both.")
    if command == {} and not body.input:
        raise ApiError(422, "bad_body", "The command is empty. Give it resume, update or goto; null is no answer.")
    config = body.config.model_dump(exclude_unset=True)
    configurable = config.get("configurable", {})
    for key in configurable:
        if key.startswith(_SERVERS_OWN):
            raise ApiError(422, "bad_body", f"config.configurable: only the server sets {key!r:.80}.")
    in_config = {key: str(configurable.pop(key, None) or "") for key in ("checkpoint_id", "checkpoint_ns")}
    checkpoint = body.place
    if not checkpoint.checkpoint_id:
        checkpoint = checkpoint.model_copy(update={key: value for key, value in in_config.items() if value})
    request = RunRequest(
        input=None if command else body.input,  # A command comes with an empty object
        command=command or None,
        config=config,
        context=body.context,
        stream_mode=[*(body.stream_mode or default_modes)],
        subgraphs=body.stream_subgraphs,
        interrupt_before=body.interrupt_before,
        interrupt_after=body.interrupt_after,
    )
    return request, checkpoint


def check_request(request: RunRequest, program: Program) -> None:
    """Refuse now what the graph would refuse later, when the request may have cancelled another run."""
    try:
        graph_input(request, program)
        program.breakpoints.overridden(program.nodes, request.interrupt_before, request.interrupt_after)
    except (ValueError, TypeError) as error:
        raise ApiError.from_error(error, 422, "bad_input") from None


def graph_input(request: RunRequest, program: Program) -> object:
    if request.command:
        return _command(request.command, program)
    given = request.input
    if not isinstance(given, dict) or program.input.is_root or program.is_function:
        return read_update(given, program)
    keys = program.input.keys
    given = {key: value for key, value in given.items() if key != _CHAT_UI_KEY or key in keys}
    if given and given.keys().isdisjoint(keys):
        raise ApiError(422, "bad_input", f"The input has none of the graph's keys: {', '.join(keys)}.")
    return read_update(given, program)


def read_update(update: object, program: Program) -> object:
    """Values for the state, with their messages checked."""
    if program.is_function:
        return update
    update = program.as_update(update)
    if not isinstance(update, dict):
        return update
    for key in update:
        if key.startswith("_") and key in program.channels.keys:
            raise ApiError(422, "bad_input", f"The state key {key!r} is private to the graph.")
    reducers = program.channels.reducers
    return {key: read_messages(each) if reducers.get(key) is add_messages else each for key, each in update.items()}


def _command(fields: JsonObject, program: Program) -> Command:
    goto = [
        each if isinstance(each, str) else Send(each["node"], each.get("input"))
        for each in as_list(fields.get("goto", []))
    ]
    update = fields.get("update")
    if update is not None:
        update = read_update(dict(update), program)
    return Command(resume=fields.get("resume"), update=update, goto=goto or ())


async def without_invented_results(input: object, graph: CompiledStateGraph, thread_id: str) -> object:
    """A call that a task was to run gets its result from the journal, which knows whether it ran.

    A graph that has ended on open calls leaves them to its client, whose results then count.
    """
    if not isinstance(input, dict) or not any(isinstance(each, ToolMessage) for each in _listed(input)):
        return input
    state = await graph.aget_state({"configurable": {"thread_id": thread_id}}, subgraphs=True)
    open_ids: set[str | None] = set()
    states = [state] if state.next else []
    for each in states:
        states += [task.state for task in each.tasks if hasattr(task.state, "tasks")]
        open_ids |= _open_call_ids(each.values)

    # A call may have got its true result while this input was queued. An open call's id may be an earlier one's too
    own_calls = {call["id"] for item in _listed(input) if isinstance(item, AIMessage) for call in item.tool_calls}
    own_calls |= _open_call_ids(state.values)
    results = [item for item in _listed(state.values) if isinstance(item, ToolMessage)]
    result_ids = {each.tool_call_id: each.id for each in results if each.tool_call_id not in own_calls}

    def is_invented(item: object) -> bool:
        if not isinstance(item, ToolMessage):
            return False
        is_second_result = result_ids.get(item.tool_call_id, item.id) != item.id
        return item.tool_call_id in open_ids or is_second_result or str(item.id).startswith(_INVENTED)

    return {
        key: [item for item in value if not is_invented(item)] if isinstance(value, list) else value
        for key, value in input.items()
    }


def _open_call_ids(values: object) -> set[str | None]:
    messages = [item for item in _listed(values) if isinstance(item, BaseMessage)]
    return {call["id"] for call in last_round(messages).open_calls()}


def _listed(values: object) -> list[object]:
    """The items of all the lists in a state."""
    if not isinstance(values, Mapping):
        return []
    return [item for value in values.values() if isinstance(value, list) for item in value]
