"""`use_previous_response_id`: the server has stored the conversation, so a request holds only what is new."""

from __future__ import annotations

import re
from dataclasses import replace

from toolbind.errors import ModelError
from toolbind.messages.types import AIMessage
from toolbind.models.backend import Options
from toolbind.models.protocols.request import Request

OPTION = "use_previous_response_id"
_WHOLE_HISTORY = "with the whole history"  # As the option's value. It is true, so the request stays on Responses
_OUT_OF_STEP = r"previous.response|no tool (call|output) found"


def require_storing(options: Options, use_responses_api: bool | None) -> None:
    """Turns `store` on, in place, unless the user has ruled that out."""
    if use_responses_api is False:
        raise ValueError(f"{OPTION}=True needs the Responses API, which use_responses_api=False rules out.")
    if options.setdefault("store", True) is False:
        raise ValueError(f"{OPTION}=True needs the server to store the conversation, which store=False rules out.")


def since_previous_response(request: Request) -> Request:
    """The request without the option, and if that is on, without the messages that the server has."""
    options = dict(request.options)
    if options.pop(OPTION) is not True or "previous_response_id" in options:
        return replace(request, options=options)
    messages = request.messages
    for index in reversed(range(len(messages) - 1)):
        response_id = _response_id(request, index)
        if response_id:
            options["previous_response_id"] = response_id
            messages = messages[index + 1 :]
            break
    return replace(request, messages=messages, options=options)


def with_whole_history(request: Request, error: ModelError) -> Request | None:
    """The request to make if the server has lost the conversation, or has another one than the program."""
    is_out_of_step = error.status in (400, 404) and re.search(_OUT_OF_STEP, str(error), re.IGNORECASE)
    if is_out_of_step and request.options.get(OPTION) is True:
        return replace(request, options={**request.options, OPTION: _WHOLE_HISTORY})
    return None


def _response_id(request: Request, index: int) -> str | None:
    message = request.messages[index]
    metadata = message.response_metadata
    if not isinstance(message, AIMessage) or metadata.get("model_provider") != request.profile.provider:
        return None
    response_id = str(metadata.get("id"))
    return response_id if response_id.startswith("resp_") else None
