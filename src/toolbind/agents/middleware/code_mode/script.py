"""One script: its calls, each on the one path, and what the model is told when it ends."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import cast

from toolbind.agents.middleware.built_in_tool import call_scope
from toolbind.agents.middleware.code_mode.functions import to_arguments, to_value
from toolbind.agents.middleware.code_mode.prelude import prelude_for
from toolbind.agents.middleware.code_mode.replay import DivergedError, Replay
from toolbind.agents.middleware.code_mode.report import describe_call, describe_outcome, list_calls, value_as_text
from toolbind.agents.middleware.code_mode.sandbox import MAX_PRINTED_BYTES, Limits, Sandbox, ScriptError
from toolbind.concurrency.drivers import Driver
from toolbind.errors import ToolException
from toolbind.messages.calls import ToolCall
from toolbind.messages.types import ToolMessage
from toolbind.tools.definition import ToolDefinition
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.nested import NestedCalls
from toolbind.tools.results import EDITED_ARGS
from toolbind.util.values import to_json

DIVERGED = "It was resumed, and did not do what it had done before, so it was stopped."
NO_OUTPUT = "The script ended with no output. Print what you need, or put it on the last line."


class Script:
    """The sandbox's `Host`."""

    def __init__(
        self, driver: Driver, runtime: ToolRuntime, functions: Mapping[str, ToolDefinition], limits: Limits
    ) -> None:
        self._driver = driver
        self._runtime = runtime
        self._functions = functions
        self._limits = limits
        self._nested = cast(NestedCalls, runtime.__caller__)
        self._replay = Replay(call_scope().task.ledger, runtime.idempotency_key)
        self._prepared = 0
        self._not_awaited: dict[int, tuple[ToolDefinition, ToolCall]] = {}
        self._finished: list[tuple[ToolCall, ToolMessage]] = []

    async def run(self, code: str) -> str:
        """Raises `ToolException` if the script fails."""
        sandbox = Sandbox(self._driver, self, self._limits)
        try:
            value = await sandbox.run(_prelude(code, self._functions), code, self._replay.seed)
            if self._replay.is_behind:
                raise DivergedError
            output = [sandbox.printed.rstrip("\n"), value_as_text(value, MAX_PRINTED_BYTES)]
        except DivergedError:
            raise self._failure(DIVERGED, sandbox.printed) from None
        except ScriptError as error:
            raise self._failure(str(error), sandbox.printed) from None
        return "\n".join(filter(None, [*self._remarks(), *output])) or NO_OUTPUT

    # What the sandbox asks for

    def prepare(self, function: str, args: Sequence[object], kwargs: Mapping[str, object]) -> int:
        tool = self._functions.get(function)
        if tool is None:
            raise TypeError("there is no such function")
        call: ToolCall = {"name": tool.name, "args": to_arguments(tool, args, kwargs), "id": None}
        self._prepared += 1
        if self._prepared > self._limits.calls:
            raise ScriptError(f"A script can make at most {self._limits.calls} calls.")
        self._not_awaited[self._prepared] = (tool, call)
        return self._prepared

    async def perform(self, numbers: list[int]) -> list[object]:
        if len(self._not_awaited.keys() & numbers) < len(numbers):
            raise ScriptError("A call can be awaited only once.")
        tools = [self._not_awaited[number][0] for number in numbers]
        wanted = [self._not_awaited.pop(number)[1] for number in numbers]
        await self._replay.begin_round(self._driver, wanted)
        claimed = [self._nested.claim(call["name"], call["args"]) for call in wanted]
        for each in claimed:
            self._show(
                {"type": "script_call", "id": each.call["id"], "name": each.call["name"], "args": each.call["args"]}
            )
        results = await self._nested.run_all(self._driver, claimed, self._show_result)
        self._finished += zip(wanted, results, strict=True)
        for call, result in zip(wanted, results, strict=True):
            _stop_if_final(call, result)
        return list(map(_for_script, tools, results))

    def read_clock(self) -> float:
        return self._replay.read_clock()

    async def sleep(self, seconds: float) -> None:
        if not self._replay.is_behind:
            await self._driver.sleep(seconds)

    # The `custom` stream

    def _show(self, event: dict[str, object]) -> None:
        if not self._replay.is_behind:
            self._runtime.stream_writer({**event, "script": self._runtime.tool_call_id})

    def _show_result(self, call: ToolCall, result: ToolMessage) -> None:
        outcome = {"status": result.status, "content": result.content}
        self._show({"type": "script_result", "id": call["id"], "name": call["name"], **outcome})

    # What the model is told. What it must not miss comes first, since long output is cut at its end

    def _remarks(self) -> list[str]:
        remarks = []
        for call, result in self._finished:
            if EDITED_ARGS in result.response_metadata:
                args = to_json(result.response_metadata[EDITED_ARGS])
                remarks.append(f"[The user changed the arguments of {describe_call(call)} to {args} before it ran.]")
        not_awaited = [describe_call(call) for _, call in self._not_awaited.values()]
        return [*remarks, list_calls("These were never awaited, so they did not run:", not_awaited, self._share)]

    @property
    def _share(self) -> int:
        """Of the output's limit, for each of up to three parts."""
        return self._limits.output_chars // 3

    def _failure(self, reason: str, printed: str) -> ToolException:
        not_reached = self._replay.calls_not_reached()
        made = [describe_outcome(call, result) for call, result in self._finished if not _was_refused(result)]
        lines = [
            f"Error: the script stopped.\n{reason}",
            list_calls("These calls may have run. Check before you repeat one:", not_reached, self._share),
            list_calls("These calls were made, and are not undone:", made, self._share),
        ]
        if not (made or not_reached):
            lines.append("No call had run.")
        if printed:
            lines.append("It printed, at first:" if len(printed) > self._share else "It printed:")
            lines.append(printed[: self._share].rstrip())
        error = ToolException("\n".join(filter(None, lines)))
        error.outcome_unknown = bool(not_reached) or any(_is_unknown(result) for _, result in self._finished)
        return error


def _prelude(code: str, functions: Collection[str]) -> str:
    try:
        return prelude_for(code, functions)
    except ValueError as error:
        raise ScriptError(str(error)) from None


def _is_unknown(result: ToolMessage) -> bool:
    return result.response_metadata.get("outcome") == "unknown"


def _was_refused(result: ToolMessage) -> bool:
    return bool(result.response_metadata.get("refused")) or "declined" in result.response_metadata


def _stop_if_final(call: ToolCall, result: ToolMessage) -> None:
    """As an exception in the script, a loop could catch these and try again. And a person's words are for the model."""
    if result.response_metadata.get("declined") == "respond":
        raise ScriptError(f"{describe_call(call)} was not run. The user answered in its place: {result.text}")
    if _is_unknown(result) or "declined" in result.response_metadata:
        raise ScriptError(f"{describe_call(call)}: {result.text}")


def _for_script(tool: ToolDefinition, result: ToolMessage) -> object:
    if result.status == "error":
        return RuntimeError(f"{tool.name}: {result.text}")
    return to_value(tool, result)
