"""The routes that read a recorded turn, try it again, and save it as a case. openapi.yaml describes them."""

from __future__ import annotations

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from toolbind.concurrency.drivers import ASYNC
from toolbind.errors import did_you_mean
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.timeline import read_turn
from toolbind.journal.timeline.turns import Turn
from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, all_calls
from toolbind.server.api.costs import prices_of
from toolbind.server.auth.caller import Action, Caller
from toolbind.server.endpoints import Operation
from toolbind.server.errors import ApiError
from toolbind.server.protocol.bodies import Body, read_body
from toolbind.server.responses import json_response
from toolbind.server.service.threads import Threads
from toolbind.server.trials.asking import ask
from toolbind.server.trials.cases import CasesFile, as_case
from toolbind.server.trials.changes import Changes, changed, split_prompt
from toolbind.server.trials.models import Models
from toolbind.server.wire import read_number, read_thread_id
from toolbind.util.values import JsonObject

_HOW_TO_ADD = "Name it in --try-model, or in create_app's models=."


class _ExpectedCall(Body):
    name: str
    args: dict[str, Any] = {}


class _NewCase(Changes):
    expect: list[_ExpectedCall]


class TrialRoutes:
    def __init__(self, saver: BaseCheckpointSaver, threads: Threads, models: Models, cases: CasesFile | None) -> None:
        self._saver = saver
        self._threads = threads
        self._models = models
        self._cases = cases

    def operations(self) -> list[Operation]:
        turn = "/api/threads/{id}/turns/{entry}"
        return [
            Operation("GET", turn, self.get_turn),
            Operation("POST", f"{turn}/trials", self.try_turn, waits_for_run=True),
            Operation("POST", f"{turn}/cases", self.save_case),
        ]

    async def get_turn(self, request: Request, caller: Caller) -> Response:
        entry, turn = await self._turn(request, caller, "read")
        system, messages = split_prompt(turn.messages)
        return json_response(
            {
                "model": self._models.name_for(entry),
                "models": list(self._models.by_name),
                "system": system.text if system else "",
                "messages": [_outline_of(message) for message in messages],
                "tools": [tool["function"] for tool in turn.tools],
                "hosted_tools": turn.hosted_tools,
            }
        )

    async def try_turn(self, request: Request, caller: Caller) -> Response:
        entry, turn = await self._turn(request, caller, "update")
        changes = await read_body(request, Changes)
        own_name = self._models.name_for(entry)
        name = changes.model or own_name
        if name is None:
            raise ApiError(422, "unknown_model", f"The server was not started with this call's model. {_HOW_TO_ADD}")
        model = self._models.by_name.get(name)
        if model is None:
            hint = did_you_mean(name, self._models.by_name)
            raise ApiError(422, "unknown_model", f"The server was not started with {name!r:.80}.{hint} {_HOW_TO_ADD}")
        prices = prices_of(await self._threads.graph_of(caller, read_thread_id(request, "id")))
        is_same_model = name == own_name
        if not is_same_model:  # A price for "any model" was given with the graph's own in mind
            prices = {key: price for key, price in prices.items() if key != "*"}
        result = await ask(model, changed(turn, changes), is_same_model=is_same_model, prices=prices)
        return json_response({"model": name, **result})

    async def save_case(self, request: Request, caller: Caller) -> Response:
        _, turn = await self._turn(request, caller, "update")
        wanted = await read_body(request, _NewCase)
        expected = [call.model_dump() for call in wanted.expect]
        case = as_case(changed(turn, wanted), expected, self._cases.tool_names if self._cases else ())
        if self._cases is None:
            return json_response({"case": case, "command": None})
        await ASYNC.call(self._cases.add, case)
        return json_response({"case": case, "command": self._cases.command})

    async def _turn(self, request: Request, caller: Caller, action: Action) -> tuple[JsonObject, Turn]:
        thread_id = read_thread_id(request, "id")
        await self._threads.check(caller, action, thread_id)
        entry_id = read_number(request.path_params["entry"])
        found: tuple[JsonObject, Turn] | None = await ASYNC.call(read_turn, self._saver, thread_id, entry_id)
        if found is None:
            raise ApiError(404, "not_found", "Of this call, the thread has no record that could be sent again.")
        return found


def _outline_of(message: BaseMessage) -> JsonObject:
    calls = all_calls(message) if isinstance(message, AIMessage) else []
    return {
        "role": role_of(message),
        "text": message.text,
        "calls": [{"name": call["name"], "args": call["args"]} for call in calls],
    }
