"""What a model was asked, before any protocol or tool mode shaped it, so that the same can be asked of another."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from toolbind.journal.codec import Codec
from toolbind.journal.timeline.pieces import load_text, store_text
from toolbind.messages.convert import to_message
from toolbind.messages.types import BaseMessage
from toolbind.models.base import BaseChatModel
from toolbind.runtime.invocations import ModelRun
from toolbind.tools.convert import ToolSchemas, to_schemas
from toolbind.util.values import JsonObject, canonical_json, digest, to_json

_MAY_HOLD_A_KEY = re.compile("key|token$|secret|password|auth|credential|headers|mcp_|proxy", re.IGNORECASE)
_PRIVATE_IN_URL = re.compile(r"(?<=//)[^/]*@|\?.*")
_MAX_ITEMS = 20
_NOT_SENT = ("id", "usage_metadata", "artifact")  # Of a message


class Turn(NamedTuple):
    messages: list[BaseMessage]
    tools: list[JsonObject]  # Functions, in the Chat Completions shape
    hosted_tools: list[str]  # The names of the provider's own
    options: JsonObject


def store_turn(run: ModelRun, codec: Codec) -> list[int] | None:
    """`None` if JSON cannot hold it."""
    options = {name: value for name, value in run.options.items() if not _MAY_HOLD_A_KEY.search(name)}
    try:
        tools = options.pop("tools", None) or ()
        if not isinstance(tools, ToolSchemas):
            tools = to_schemas(tools)
        turn = {
            "tools": [tool for tool in tools if "function" in tool],
            "hosted_tools": list(tools.hosted),
            **options,
            "messages": [_stored_message(message, codec) for message in run.input],
        }
        return store_text(to_json(turn), codec)
    except (TypeError, ValueError, RecursionError):
        return None


def _stored_message(message: BaseMessage, codec: Codec) -> JsonObject:
    """One that the state holds is in the table already. Any other may be made anew for each request."""
    position = codec.known_position(message)
    if position is not None:
        return {"$": position}
    fields = {name: value for name, value in vars(message).items() if value and name not in _NOT_SENT}
    return {"type": message.type, "content": "", **fields}


def load_turn(root: list[int], codec: Codec) -> Turn:
    """It also reads a request in the Chat Completions shape."""
    options = json.loads(load_text(root, codec))
    messages = [
        codec.decode(message, lenient=True) if "$" in message else to_message(message)
        for message in options.pop("messages")
    ]
    tools = to_schemas(options.pop("tools", ()))
    functions = [tool for tool in tools if "function" in tool]
    return Turn(messages, functions, [*options.pop("hosted_tools", ()), *tools.hosted], options)


def public_url(url: str) -> str:
    return _PRIVATE_IN_URL.sub("", url)


def model_key(model: BaseChatModel) -> str:
    """Tells models of one name apart by their settings, and is the same in each process."""
    return digest(canonical_json([type(model).__name__, public_url(model.__backend__().url), _settings_in(model)]))[:8]


def _settings_in(value: object, depth: int = 5) -> object:
    """The plain values, less any that may be a key. A model may wrap another, as LangChain's are wrapped."""
    if isinstance(value, str):
        return public_url(value)
    if isinstance(value, int | float):
        return [value]  # So that 0 is not taken for no setting
    if not depth:
        return None
    if isinstance(value, list | tuple):
        return [item for item in value[:_MAX_ITEMS] if isinstance(item, str | int | float)]
    fields = getattr(value, "__dict__", None) if hasattr(type(value), "invoke") else value
    if not isinstance(fields, dict):
        return None
    names = [name for name in fields if isinstance(name, str) and name[:1] != "_" and not _MAY_HOLD_A_KEY.search(name)]
    settings = {name: _settings_in(fields[name], depth - 1) for name in names}
    return {name: setting for name, setting in settings.items() if setting}
