"""A tool call on the background loop, from one request to its result or its next question."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from toolbind.errors import ToolException
from toolbind.integrations.mcp.delivery import Delivery, InputRequired, OutcomeUnknownError, current_delivery
from toolbind.integrations.mcp.open_calls import Caller, OpenCall, paused_calls
from toolbind.integrations.mcp.questions import Pause, Responses, new_question, read_request
from toolbind.integrations.mcp.session import Session
from toolbind.util.values import JsonObject, to_json

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import ElicitRequest, InputResponses


class Call(NamedTuple):
    session: Session
    name: str  # The server's
    tool_name: str  # The model's, which may have a prefix
    arguments: dict[str, object]
    caller: Caller | None = None  # If its run can pause for questions


class CallResult(NamedTuple):
    body: JsonObject
    remarks: Sequence[str] = ()  # For the model: what became of questions that the user did not answer


class CallLostError(OutcomeUnknownError):
    """A call that had paused for a question cannot go on."""

    @classmethod
    def because(cls, call: Call, reason: str) -> Self:
        return cls(
            f"Error: outcome unknown. The MCP server {call.session.name!r} had asked the user a question, and the call "
            f"could not go on from there. {reason} It may have partly run. It was not sent again. "
            "Check before you repeat it."
        )


class _NotDeliveredError(ToolException):
    """The request did not reach the server, which may well take it later."""


class _Continuation(NamedTuple):
    responses: Responses
    request_state: str | None


async def start_call(call: Call) -> CallResult | Pause:
    if call.caller is not None:
        await call.session.open_calls.cancel_superseded(call.caller)
    return await _send(call, None)


async def continue_call(call: Call, pause: Pause, responses: Responses) -> CallResult | Pause:
    if pause["open_call"] is None:
        return await _send_answers(call, pause, responses)
    open_call = cast("OpenCall[CallResult | Pause] | None", paused_calls.get(pause["open_call"]))
    if open_call is None:
        raise CallLostError.because(call, "The connection that it waited on has ended.")
    open_call.resume(pause["question"]["id"], responses)
    try:
        return await _next_step(call, open_call)
    except ToolException:
        if open_call.why_answer_was_lost:
            raise CallLostError.because(call, open_call.why_answer_was_lost) from None
        raise


async def _send_answers(call: Call, pause: Pause, responses: Responses) -> CallResult | Pause:
    try:
        return await _send(call, _Continuation(responses, pause["request_state"]))
    except _NotDeliveredError as error:  # The server's state is as it was, so the question waits again
        question = new_question(call.tool_name, pause["question"]["requests"])  # An id is answered only once
        reason = str(error).removeprefix("Error: ")
        return {**pause, "question": question, "error": f"The last answer did not reach the server. {reason}"}
    except OutcomeUnknownError:
        raise
    except ToolException as error:  # This request had no effect, but the one that brought the question may have had
        raise CallLostError.because(call, str(error).removeprefix("Error: ")) from None


async def _send(call: Call, continuation: _Continuation | None) -> CallResult | Pause:
    client = await _connect(call.session)
    open_call = OpenCall(partial(_request, call, continuation, client), call.tool_name, call.caller)
    call.session.open_calls.add(open_call)
    return await _next_step(call, open_call)


async def _connect(session: Session) -> Client:
    try:
        return await session.connect()
    except ToolException as error:
        raise _NotDeliveredError(str(error)) from None


async def _next_step(call: Call, open_call: OpenCall[CallResult | Pause]) -> CallResult | Pause:
    pause = await open_call.next_pause()
    if pause is not None:
        return pause
    remarks = call.session.remarks_on(open_call)
    try:
        step = open_call.task.result()
    except ToolException as error:
        raise type(error)(" ".join([str(error), *remarks])) from None
    if isinstance(step, CallResult):
        return step._replace(remarks=remarks)
    return step


async def _request(
    call: Call,
    continuation: _Continuation | None,
    client: Client,
    open_call: OpenCall[object],
    *,
    may_reconnect: bool = True,
) -> CallResult | Pause:
    """Sends the request once. If the session is lost after that, it is the next call that gets a new one."""
    session = call.session
    delivery = Delivery(open_call.clock, can_pause=call.caller is not None and session.connection.elicitation)
    try:
        return await _exchange(call, continuation, client, delivery)
    except Exception as error:
        if session.is_lost_after(error, delivery):
            await session.disconnect(client)
            if may_reconnect and not delivery.sent:  # The server had gone while nothing was asked of it
                return await _request(call, continuation, await _connect(session), open_call, may_reconnect=False)
        problem = f"The MCP server {session.name!r} gave no result: {session.explain_call(error, delivery)}"
        if delivery.may_have_run(error) or open_call.was_asked:
            raise OutcomeUnknownError(
                f"Error: outcome unknown. {problem} The call may or may not have taken effect. "
                "It was not sent again. Check before you repeat it."
            ) from None
        if delivery.never_arrived and delivery.may_do_later:
            raise _NotDeliveredError(f"Error: {problem}") from None
        raise ToolException(f"Error: {problem}") from None


async def _exchange(
    call: Call, continuation: _Continuation | None, client: Client, delivery: Delivery
) -> CallResult | Pause:
    from mcp.types import ElicitResult
    from pydantic import ValidationError

    responses: InputResponses | None = None
    request_state = None
    if continuation is not None:
        responses = {key: ElicitResult.model_validate(each) for key, each in continuation.responses.items()}
        request_state = continuation.request_state
    # Half of a surrogate pair fails here. In the transport it would end the session
    to_json([call.arguments, continuation]).encode()
    token = current_delivery.set(delivery)
    try:
        async with delivery.clock.limit(call.session.connection.timeout):
            await client.call_tool(call.name, call.arguments, input_responses=responses, request_state=request_state)
    except InputRequired:
        return _read_pause(call, delivery.result or {})
    except ValidationError:
        if delivery.result is None or delivery.result.get("resultType") == "input_required":
            raise
        # Logged, since a filter could turn a warning into an exception, and lose the result of a call that ran
        notice = "The tool %r of the MCP server %r gave a result that breaks the protocol. It is passed on as text."
        logging.getLogger("toolbind").warning(notice, call.name, call.session.name)
    finally:
        current_delivery.reset(token)
    return CallResult(delivery.result or {})


def _read_pause(call: Call, body: JsonObject) -> Pause:
    from mcp.types import InputRequiredResult

    result = InputRequiredResult.model_validate(body)
    asked = cast("dict[str, ElicitRequest]", result.input_requests)
    requests = [read_request(key, request.params) for key, request in asked.items()]
    question = new_question(call.tool_name, requests)
    return {"question": question, "is_own": True, "request_state": result.request_state, "open_call": None}
