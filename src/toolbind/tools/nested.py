"""`runtime.call_tool`: the calls that one body, or one call's hooks, make to other tools."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from toolbind.concurrency.drivers import Driver, Work, run_from_thread
from toolbind.control import Command, GraphInterrupt, Interrupt
from toolbind.messages.calls import ToolCall
from toolbind.messages.tool_results import call_done, refusal, results_in
from toolbind.messages.types import ToolMessage
from toolbind.runtime.scope import Scope
from toolbind.tools.injection import NO_TOOLS_TO_CALL
from toolbind.tools.keys import call_label
from toolbind.tools.results import Outcome, items_of
from toolbind.tools.scope import CallScope

MAX_DEPTH = 16
_POLL_SECONDS = 0.005
_claiming = threading.Lock()  # A body's threads share its scope, and two equal calls must not get one path


class NestedCalls:
    """Serves one `ToolRuntime`. It holds its scope itself, so it also works from a thread that the body has started."""

    def __init__(
        self, driver: Driver, scope: Scope, run_call: Callable[[Driver, ToolCall, CallScope], Work[Outcome]]
    ) -> None:
        self._loop = driver.loop
        self._scope = scope
        self._run_call = run_call
        self._ids: set[str] = set()
        self._running: set[str] = set()
        self._questions: list[Interrupt] = []
        self._commands: list[Command] = []

    def call(self, name: str, args: Mapping[str, object]) -> ToolMessage:
        return run_from_thread(self._loop, partial(self.call_with, name=name, args=args))

    async def call_with(self, driver: Driver, name: str, args: Mapping[str, object]) -> ToolMessage:
        if not isinstance(name, str) or not isinstance(args, Mapping):
            raise TypeError(f"call_tool takes a name and a dict of arguments, not {name!r:.80} and {args!r:.80}.")
        outer = self._scope
        if not isinstance(outer, CallScope):
            raise RuntimeError(NO_TOOLS_TO_CALL)
        args = dict(args)
        label = call_label(name, args)
        with _claiming:
            path = outer.claim(label)
        call_id = f"call_{outer.key_of(path)[:24]}"  # The same after a resume
        call: ToolCall = {"name": name, "args": args, "id": call_id, "type": "tool_call"}
        self._ids.add(call_id)
        if outer.depth >= MAX_DEPTH:
            return refusal(call, f"tools can call tools only {MAX_DEPTH} levels deep")

        self._running.add(call_id)
        try:
            outcome = await self._run_call(driver, call, outer.for_nested_call(path))
            return self._keep_commands(outcome, call)
        except GraphInterrupt as pause:
            self._questions += pause.interrupts
        finally:
            self._running.remove(call_id)
        await self._wait_for_siblings(driver)
        raise GraphInterrupt(self._questions)

    async def _wait_for_siblings(self, driver: Driver) -> None:
        """A pause ends the run. Calls that run beside this one must be on record by then, or have asked too."""
        await driver.sleep(0)  # Those that are only scheduled get to start
        while self._running:
            await driver.sleep(_POLL_SECONDS)

    def _keep_commands(self, outcome: Outcome, call: ToolCall) -> ToolMessage:
        """The caller gets the call's result. A state update that came with it is kept for `with_updates`."""
        results = []
        for item in items_of(outcome):
            if isinstance(item, Command):
                results += [result for result in results_in(item.update) if result.tool_call_id == call["id"]]
                self._commands.append(self._without_results(item))
            elif isinstance(item, ToolMessage):
                results.append(item)
        if not results:
            return call_done(call)
        return results[0]

    def _without_results(self, command: Command) -> Command:
        """The model made no such call, so its result must stay out of the conversation."""
        if not isinstance(command.update, dict):
            return command
        update = {}
        for key, value in command.update.items():
            if isinstance(value, list):
                update[key] = [item for item in value if not self._is_nested_result(item)]
            elif not self._is_nested_result(value):
                update[key] = value
        return replace(command, update=update)

    def _is_nested_result(self, value: object) -> bool:
        return isinstance(value, ToolMessage) and value.tool_call_id in self._ids

    def as_own_value(self, value: object) -> object:
        """A body may return what `call_tool` gave it, or a list of those. The model gets that as the body's result."""
        if not self._ids:
            return value
        if isinstance(value, ToolMessage) and self._is_nested_result(value):
            return value.model_copy(update={"name": None})
        if isinstance(value, list):
            return [item.content if self._is_nested_result(item) else item for item in value]
        return value

    def with_updates(self, outcome: Outcome) -> Outcome:
        """The caller's outcome, followed by the `Command`s that its nested calls returned."""
        if not self._commands:
            return outcome
        return [*items_of(outcome), *self._commands]
