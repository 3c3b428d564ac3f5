"""`runtime.call_tool`: the calls that one body, or one call's hooks, make to other tools.

The caller is ordinary code that starts again from its first line after a pause. For it to take the same way as before,
each of its calls must give what it gave the first time. So every outcome is recorded, and a failure is an error result
rather than an exception, which could not be raised again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from toolbind.concurrency.drivers import Driver, Work, run_from_thread
from toolbind.control import Command, GraphInterrupt, GraphSignal
from toolbind.messages.calls import ToolCall
from toolbind.messages.convert import to_message
from toolbind.messages.tool_results import call_done, refusal
from toolbind.messages.types import ToolMessage
from toolbind.runtime.scope import Scope, ensure_config
from toolbind.tools.injection import NO_TOOLS_TO_CALL
from toolbind.tools.keys import call_label
from toolbind.tools.results import Outcome, items_of
from toolbind.tools.scope import CallScope
from toolbind.util.values import as_list

T = TypeVar("T")

MAX_DEPTH = 16


class ClaimedCall(NamedTuple):
    """A call that has its id and its place in the journal."""

    call: ToolCall
    scope: CallScope


class NestedCalls:
    """Serves one `ToolRuntime`. It holds its scope itself, so it also works from a thread that the body has started."""

    def __init__(
        self, driver: Driver, scope: Scope, run_call: Callable[[Driver, ToolCall, CallScope], Work[Outcome]]
    ) -> None:
        self._loop = driver.loop
        self._scope = scope
        self._run_call = run_call
        self._ids: set[str] = set()
        self._has_ended = False
        self._commands: list[Command] = []

    # What the caller does

    def call(self, name: str, args: Mapping[str, object]) -> ToolMessage:
        return run_from_thread(self._loop, partial(self.call_with, name=name, args=args))

    async def call_with(self, driver: Driver, name: str, args: Mapping[str, object]) -> ToolMessage:
        if not isinstance(name, str) or not isinstance(args, Mapping):
            raise TypeError(f"call_tool takes a name and a dict of arguments, not {name!r:.80} and {args!r:.80}.")
        claimed = self.claim(name, dict(args))
        try:
            return await self._run(driver, claimed)
        except GraphInterrupt:
            self._scope.children.close()  # A caller that catches the pause must not go on to its next call
            raise

    def claim(self, name: str, args: dict[str, object]) -> ClaimedCall:
        outer = self._scope
        if not isinstance(outer, CallScope) or (self._has_ended and not outer.children.is_paused):
            raise RuntimeError(NO_TOOLS_TO_CALL)
        path = outer.claim(call_label(name, args))
        call_id = f"call_{outer.key_of(path)[:24]}"  # The same after a resume
        self._ids.add(call_id)
        return ClaimedCall(
            {"name": name, "args": args, "id": call_id, "type": "tool_call"}, outer.for_nested_call(path)
        )

    async def run_all(
        self, driver: Driver, calls: Sequence[ClaimedCall], on_result: Callable[[ToolCall, ToolMessage], None]
    ) -> list[ToolMessage]:
        """Side by side. A pause is raised only once each call has ended or asked, so that all are asked together."""

        async def run_one(claimed: ClaimedCall) -> ToolMessage | Exception:
            try:
                result = await self._run(driver, claimed)
            except Exception as error:
                return error
            on_result(claimed.call, result)
            return result

        outcomes = await driver.map(run_one, calls, ensure_config().get("max_concurrency"))
        errors = [each for each in outcomes if isinstance(each, Exception)]
        if errors:
            raise next((error for error in errors if not isinstance(error, GraphSignal)), errors[0])
        return [each for each in outcomes if isinstance(each, ToolMessage)]

    async def _run(self, driver: Driver, claimed: ClaimedCall) -> ToolMessage:
        call, scope = claimed
        with self._scope.children.child():
            if scope.depth > MAX_DEPTH:
                return refusal(call, f"tools can call tools only {MAX_DEPTH} levels deep")
            return self._keep_commands(await self._run_call(driver, call, scope), call)

    def _keep_commands(self, outcome: Outcome, call: ToolCall) -> ToolMessage:
        """The caller gets the call's result. A state update that came with it is kept for `with_updates`."""
        results = []
        for item in items_of(outcome):
            if isinstance(item, Command):
                command, own_results = self._without_results(item)
                self._commands.append(command)
                results += own_results
            elif isinstance(item, ToolMessage):
                results.append(item)
        if not results:
            return call_done(call)
        return results[0]

    # When the caller ends

    async def around(self, driver: Driver, work: Work[T]) -> T:
        """Await the caller. Its calls end before it does, so that its outcome has their updates."""
        try:
            value = await self._scope.as_parent(driver, self._with_its_calls(driver, work))
        finally:
            self._has_ended = True
        self._scope.has_returned = True
        return value

    async def _with_its_calls(self, driver: Driver, work: Work[T]) -> T:
        value = await work
        if self._ids:
            await self._scope.children.wait_until_idle(driver)
        return value

    def as_own(self, value: T, call: ToolCall) -> T:
        """The caller may return what `call_tool` gave it. The model knows nothing of that call, only of its own."""
        if not self._ids:
            return value
        own: object = value
        if isinstance(value, list):
            own = [to_message(item).content if self._is_nested_result(item) else item for item in value]
        elif isinstance(value, Command) and isinstance(value.update, dict):
            own = replace(value, update={key: self._readdressed(each, call) for key, each in value.update.items()})
        elif isinstance(value, ToolMessage):
            own = self._readdressed(value, call)
        return own  # type: ignore[return-value]

    def with_updates(self, outcome: Outcome) -> Outcome:
        """The caller's outcome, followed by the `Command`s that its calls returned."""
        if not self._commands:
            return outcome
        return [*items_of(outcome), *self._commands]

    # Keeping the nested calls' results out of the conversation

    def _is_nested_result(self, value: object) -> bool:
        if isinstance(value, dict):  # A role dict
            return "role" in value and value.get("tool_call_id") in self._ids
        return isinstance(value, ToolMessage) and value.tool_call_id in self._ids

    def _readdressed(self, value: object, call: ToolCall) -> object:
        if isinstance(value, list):
            return [self._readdressed(item, call) for item in value]
        if self._is_nested_result(value):
            return to_message(value).model_copy(update={"tool_call_id": call["id"], "name": call["name"]})
        return value

    def _without_results(self, command: Command) -> tuple[Command, list[ToolMessage]]:
        if not isinstance(command.update, dict):
            return command, []
        update = {}
        taken = []
        for key, value in command.update.items():
            taken += [to_message(item) for item in as_list(value) if self._is_nested_result(item)]
            if isinstance(value, list):
                update[key] = [item for item in value if not self._is_nested_result(item)]
            elif not self._is_nested_result(value):
                update[key] = value
        return replace(command, update=update), [each for each in taken if isinstance(each, ToolMessage)]
