"""One node at work in one step: call it, read what it returned, and ask its routers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START, Command, GraphInterrupt, Interrupt, ParentCommand, Send
from toolbind.engine.program import Branch, Node, Target
from toolbind.engine.snapshots import slot_of, task_id, task_path
from toolbind.engine.state import Values, Writes
from toolbind.errors import InvalidUpdateError, did_you_mean
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.context import Runtime
from toolbind.runtime.ledger import Ledger, RunLedger
from toolbind.runtime.observe import NodeRun
from toolbind.runtime.scope import Scope, current_scope, require_scope

if TYPE_CHECKING:
    from toolbind.engine.run import Run


class SeparateUpdates(list[Any]):
    """Several updates from one node, which the `updates` stream shows one by one."""


class Task:
    """The engine's side of `runtime.RunningTask`. What few nodes use is built on demand."""

    state: Any = None
    writes: Writes | None = None  # Set once the task has finished
    targets: Sequence[Target] = ()
    parts: list[Writes] | None = None
    values_after: Values | None = None  # The state with its own writes, if a router needed it
    interrupts: Sequence[Interrupt] = ()
    failures = 0
    _id = ""
    _config: RunnableConfig | None = None

    def __init__(self, run: Run, index: int, target: Target, send_number: int | None = None) -> None:
        self.run, self.index, self.target, self.send_number = run, index, target, send_number
        self.node: Node = run.node(target if isinstance(target, str) else target.node)
        self.step, self.origin, self.checkpoint = (
            run.step,
            run.origin,
            run.recorder.checkpoint if run.recorder else None,
        )
        self.ledger: Ledger | None = run.ledger or (RunLedger() if self.node.retry else None)

    @property
    def id(self) -> str:
        if not self._id:
            self._id = task_id(self.origin, self.node.name, slot_of(self.checkpoint, self.index, self.send_number))
        return self._id

    @property
    def ns(self) -> str:
        own = f"{self.node.name}:{self.id}"
        return f"{self.run.ns}|{own}" if self.run.ns else own

    @property
    def triggers(self) -> tuple[str, ...]:
        return (f"branch:to:{self.node.name}",) if self.send_number is None else ("__pregel_push",)

    @property
    def config(self) -> RunnableConfig:
        if self._config is None:
            base, ns = self.run.config, self.ns
            metadata = {**self.run.metadata, **base["metadata"], **self.node.metadata}
            metadata |= {"langgraph_step": self.step, "langgraph_node": self.node.name}
            metadata |= {
                "langgraph_triggers": self.triggers,
                "langgraph_path": task_path(self.node.name, self.send_number),
            }
            metadata |= {"langgraph_checkpoint_ns": ns, "checkpoint_ns": ns}
            configurable = {**base["configurable"], "checkpoint_ns": ns, "checkpoint_id": None}
            self._config = {**base, "metadata": metadata, "configurable": configurable}
        return self._config

    @property
    def runtime(self) -> Runtime[Any]:
        return self.run.runtime

    @property
    def streams_tokens(self) -> bool:
        return "messages" in self.run.events.modes

    def message_stream(self, config: RunnableConfig) -> Callable[[BaseMessage], None]:
        metadata = config["metadata"] | ({"tags": config["tags"]} if config["tags"] else {})
        is_in_tool = self.run.is_in_tool or bool(require_scope("A model's stream").path)
        return partial(self.run.events.model_message, metadata, not is_in_tool)

    def read_input(self) -> Any:
        if isinstance(self.target, str):
            return self.node.shape.view(self.run.values, self.run.last_step - self.step)
        return self.target.arg

    def state_after(self, output: Any) -> Any:
        """The node's view of the state if it were to return this."""
        values = self.run.program.channels.apply(self.run.values, self.read_output(output)[0])
        return self.node.shape.view(values, self.run.last_step - self.step)

    async def perform(self, driver: Driver) -> None:
        """Run the node, with its retries. Afterwards either `writes` is set, or the task is paused."""
        while True:
            token = current_scope.set(Scope(self))
            try:
                if self.run.activity is None or self.node.name == START:
                    return await self._attempt(driver)
                with NodeRun(name=self.node.name, step=self.step, parent=self.run.activity):
                    return await self._attempt(driver)
            except GraphInterrupt as pause:
                self.interrupts = pause.interrupts
                return None
            except Exception as error:
                self.failures += 1
                policy = next((each for each in self.node.retry if each.covers(error)), None)
                if policy is None or self.failures >= policy.max_attempts:
                    raise
            finally:
                current_scope.reset(token)
            await driver.sleep(policy.delay(self.failures))

    async def _attempt(self, driver: Driver) -> None:
        self.state = self.read_input()
        try:
            output = await self.node.action(driver, self.state)
        except ParentCommand as signal:
            output = signal.command
        await self.conclude(driver, output)

    async def conclude(self, driver: Driver, output: Any) -> None:
        writes, targets = self.read_output(output)
        if self.node.branches:
            self.values_after = self.run.program.channels.apply(self.run.values, writes)
            for branch in self.node.branches:
                view = branch.shape.view(self.values_after, self.run.last_step - self.step)
                targets += self._follow(branch, await branch.router(driver, view))
        self.writes, self.targets = writes, targets

    def read_output(self, output: Any) -> tuple[Writes, list[Target]]:
        program, name = self.run.program, self.node.name
        is_many = isinstance(output, SeparateUpdates) or (
            isinstance(output, list | tuple) and any(isinstance(item, Command) for item in output)
        )
        parts, targets = [], []
        for item in output if is_many else (output,):
            if isinstance(item, Command):
                if item.graph == Command.PARENT:
                    raise self._to_parent(item)
                targets += as_targets(item.goto)
                item = item.update
            parts.append(program.channels.writes_in(item, f"The update from node {name!r}", self.node.is_subgraph))
        for target in targets:
            program.check_target(target, f"A Command from node {name!r}")
        self.parts = parts if isinstance(output, SeparateUpdates) else None
        return ([write for part in parts for write in part] if is_many else parts[0]), targets

    def _to_parent(self, command: Command[Any]) -> Exception:
        if self.run.parent is None:
            return InvalidUpdateError(f"Node {self.node.name!r} sent a Command to the parent graph, but there is none.")
        return ParentCommand(replace(command, graph=None))

    def _follow(self, branch: Branch, chosen: Any) -> list[Target]:
        targets = []
        for choice in chosen if isinstance(chosen, list | tuple) else (chosen,):
            if branch.paths is not None and branch.is_strict and not isinstance(choice, Send):
                if choice not in branch.paths and choice != END:
                    raise InvalidUpdateError(
                        f"The router after {self.node.name!r} returned {choice!r}, which is not one of its paths: "
                        f"{list(branch.paths)}.{did_you_mean(choice, map(str, branch.paths))}"
                    )
                choice = branch.paths.get(choice, END)
            self.run.program.check_target(choice, f"The router after {self.node.name!r}")
            targets.append(choice)
        return targets


def as_targets(goto: Any) -> list[Target]:
    return [goto] if isinstance(goto, str | Send) else list(goto or ())
