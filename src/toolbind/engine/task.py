"""One node at work in one step: call it, read what it returned, and ask its routers."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from toolbind.concurrency.drivers import SYNC, Driver, Work
from toolbind.control import END, START, Command, GraphInterrupt, Interrupt, NodeError, ParentCommand, Send
from toolbind.engine.context import RunContext, Step
from toolbind.engine.failures import describe_error, restore_error
from toolbind.engine.handoffs import joint_output
from toolbind.engine.program import HANDLED, Branch, Target, as_targets, node_of
from toolbind.engine.state import Values, Writes
from toolbind.engine.task_ids import first_name_of, slot_of, task_id, task_ns, task_path
from toolbind.errors import InvalidUpdateError, did_you_mean
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import RunnableConfig, merge_configs
from toolbind.runtime.context import ExecutionInfo, Runtime
from toolbind.runtime.invocations import FIRST_STEP, Invocation, NodeRun
from toolbind.runtime.ledger import Ledger, RunLedger
from toolbind.runtime.scope import Meter, Scope, current_scope, ensure_config, require_scope
from toolbind.tools.call import NEVER_HANDLED

_HIDDEN = "langsmith:hidden"  # The tag by which tracers fold a span away


class SeparateUpdates(list[object]):
    """Several updates from one node, which the `updates` stream shows one by one."""


class Task:
    """The engine's `RunningTask`. A step may have thousands, so what few nodes use is built on demand."""

    state: Any = None  # What the node was given
    driver: Driver = SYNC
    started_at: float | None = None
    failures = 0
    was_paused = False  # Whether its last attempt ended in a pause
    must_restart = False  # Set by a subgraph that was taken for another, along with a pause
    interrupts: Sequence[Interrupt] = ()  # Set if the task has paused
    writes: Writes | None = None  # Set once the task has finished
    targets: Sequence[Target] = ()  # Where its commands and routers go
    separate_writes: list[Writes] | None = None
    values_after: Values | None = None  # The state with its own writes, if a router needed it
    _id = ""
    _config: RunnableConfig | None = None

    def __init__(self, run: RunContext, step: Step, index: int, target: Target, send_number: int | None = None) -> None:
        self.node = run.program.nodes[node_of(target)]
        self.run = run
        self.step = step
        self.index = index
        self.target = target
        self.send_number = send_number
        self.ledger: Ledger | None = step.writer or run.ledger
        if self.ledger is None and self.node.retry:
            self.ledger = RunLedger()

    # What code inside the node sees

    @property
    def id(self) -> str:
        if not self._id:
            slot = slot_of(self.step.checkpoint, self.index, self.send_number)
            name = first_name_of(self.step.checkpoint, self.index, self.node.name)
            self._id = task_id(self.step.origin, name, slot)
        return self._id

    @property
    def ns(self) -> str:
        return task_ns(self.run.ns, self.node.name, self.id)

    @property
    def triggers(self) -> tuple[str, ...]:
        if self.send_number is None:
            return (f"branch:to:{self.node.name}",)
        return ("__pregel_push",)

    @property
    def config(self) -> RunnableConfig:
        if self._config is None:
            self._config = self._build_config()
        return self._config

    def _build_config(self) -> RunnableConfig:
        base = self.run.config
        ns = self.ns
        metadata = {
            **self.run.metadata,
            **base["metadata"],
            **self.node.metadata,
            "langgraph_step": self.step.number,
            "langgraph_node": self.node.name,
            "langgraph_triggers": self.triggers,
            "langgraph_path": task_path(self.node.name, self.send_number),
            "langgraph_checkpoint_ns": ns,
            "checkpoint_ns": ns,
        }
        configurable = {**base["configurable"], "checkpoint_ns": ns, "checkpoint_id": None}
        return {**base, "metadata": metadata, "configurable": configurable}

    @property
    def runtime(self) -> Runtime:
        return self.run.runtime

    @property
    def execution_info(self) -> ExecutionInfo:
        thread_id = self.run.config["configurable"].get("thread_id")
        run_id = self.run.activity.id if self.run.activity else self.run.config.get("run_id")
        return ExecutionInfo(
            checkpoint_id=self.step.checkpoint.id if self.step.checkpoint else "",
            checkpoint_ns=self.ns,
            task_id=self.id,
            thread_id=None if thread_id is None else str(thread_id),
            run_id=str(run_id) if run_id else None,
            node_attempt=self.failures + 1,
            node_first_attempt_time=self.started_at,
        )

    @cached_property
    def side_update(self) -> Values:
        """What ready-made middleware adds to the update of an agent's model node."""
        return {}

    @property
    def meter(self) -> Meter | None:
        return self.run.meter

    @property
    def streams_tokens(self) -> bool:
        return "messages" in self.run.broadcast.modes

    def message_stream(self, config: RunnableConfig) -> Callable[[BaseMessage], None]:
        metadata = dict(config["metadata"])
        if config["tags"]:
            metadata["tags"] = config["tags"]
        is_in_tool = self.run.is_in_tool or bool(require_scope("A model's stream").path)
        return partial(self.run.broadcast.model_message, metadata, not is_in_tool)

    def state_after(self, output: object) -> object:
        """The node's view of the state if it were to return this."""
        writes, _ = self._read_output(output)
        values = self.run.program.channels.apply(self.step.values, writes)
        return self.node.shape.view(values, self.step.remaining)

    # Running it

    def read_input(self) -> object:
        if isinstance(self.target, str):
            return self.node.shape.view(self.step.values, self.step.remaining)
        return self.target.arg

    async def perform(self, driver: Driver) -> None:
        """Run the node, with its retries. Afterwards either `writes` is set, or the task is paused."""
        self.started_at = time.time()
        self.driver = driver
        unhandled = self.node.error_handler and self._earlier_error()  # The error that the retries have ended in
        while True:
            scope = Scope(self, outer=self.run.caller)
            token = current_scope.set(scope)
            try:
                self.state = self.read_input()
                if unhandled is not None:
                    await self._handle(driver, scope, unhandled)
                elif self.run.activity is None:
                    await self._attempt(driver, scope)
                else:
                    await self._watched_attempt(driver, scope, self.run.activity)
                return
            except GraphInterrupt as pause:
                if self.must_restart:
                    self.must_restart = False
                    continue
                self.interrupts = pause.interrupts
                return
            except Exception as error:
                self.failures += 1
                self.was_paused = False
                policy = next((each for each in self.node.retry if each.covers(error)), None)
                if unhandled is not None or policy is None or self.failures >= policy.max_attempts:
                    if unhandled is not None or self.node.error_handler is None or isinstance(error, NEVER_HANDLED):
                        raise
                    unhandled = error
                    continue
            finally:
                current_scope.reset(token)
            await driver.sleep(policy.delay(self.failures))

    def _earlier_error(self) -> Exception | None:
        note = self.ledger.read(f"failed/{self.id}") if self.ledger else None
        return restore_error(note) if note else None

    async def _handle(self, driver: Driver, scope: Scope, error: Exception) -> None:
        """The handler's result takes the place of the node's, and of its edges and routers."""
        assert self.node.error_handler is not None
        if self.ledger and self._earlier_error() is None:
            await self.ledger.write(driver, f"failed/{self.id}", describe_error(error))
        scope.path = "/error_handler"  # So that its questions and calls are not taken for the node's
        output = await scope.as_parent(
            driver, self.node.error_handler(driver, self.state, NodeError(self.node.name, error))
        )
        self.writes, targets = self._read_output(output)
        self.targets = [HANDLED, *targets]
        scope.has_returned = True

    async def _watched_attempt(self, driver: Driver, scope: Scope, graph: Invocation) -> None:
        tags = [f"graph:step:{self.step.number}"]
        if self.node.name == START:
            if not any(branch.name for branch in self.node.branches):
                with graph.as_parent():
                    await self._attempt(driver, scope)
                return
            self._config = merge_configs(self.config, {"tags": [_HIDDEN]})
        name = self.node.name
        run = NodeRun(
            name=name,
            step=self.step.number,
            input=self.state,
            config=self.config,
            is_async=driver.is_async,
            own_tags=tags,
            parent=graph,
        )

        def attempt() -> Work[object]:
            scope.hand_on(run, run.config)
            return self._attempt(driver, scope)

        await run.around(attempt, FIRST_STEP)

    async def _attempt(self, driver: Driver, scope: Scope) -> object:
        try:
            output = await scope.as_parent(driver, self.node.action(driver, self.state))
        except ParentCommand as signal:
            output = joint_output(self.run.program.channels, self.node.name, signal.commands)
        await self.finish_with(driver, output)
        scope.has_returned = True
        return output

    async def finish_with(self, driver: Driver, output: object) -> None:
        """Take `output` as what the node returned, and ask its routers where to go."""
        writes, targets = self._read_output(output)
        if self.node.branches:
            self.values_after = self.run.program.channels.apply(self.step.values, writes)
            for branch in self.node.branches:
                view = branch.shape.view(self.values_after, self.step.remaining)
                if self.run.activity and branch.name:
                    chosen = await self._watched_route(driver, branch, view)
                else:
                    chosen = await branch.router(driver, view)
                targets += self._follow(branch, chosen)
        self.writes = writes
        self.targets = targets

    def _watched_route(self, driver: Driver, branch: Branch, view: object) -> Work[object]:
        # LangGraph counts a node's function, its writes and each of its edges as steps before its routers
        joins = [join for join in self.run.program.joins.values() if self.node.name in join.sources]
        edges = [end for end in self.node.edges if end != END]
        number = (2 if self.node.name == START else 3) + len(edges) + len(joins) + self.node.branches.index(branch)
        tags = [f"seq:step:{number}"]
        run = Invocation(
            name=str(branch.name), input=view, config=ensure_config(), is_async=driver.is_async, own_tags=tags
        )
        return run.around(lambda: branch.router(driver, view))

    def finish_as_recorded(self, writes: Writes, targets: list[Target]) -> None:
        self.writes = writes
        self.targets = targets

    def _read_output(self, output: object) -> tuple[Writes, list[Target]]:
        program = self.run.program
        name = self.node.name
        who = f"The update from node {name!r}"
        self.separate_writes = None
        if type(output) is dict:  # The usual case
            return program.channels.writes_in(output, who, self.node.is_subgraph), []
        separate_writes = []
        writes: Writes = []
        targets = []
        updates = _updates_in(output)
        for update in updates:
            if isinstance(update, Command):
                if update.graph == Command.PARENT:
                    raise self._to_parent(updates)
                targets += as_targets(update.goto)
                update = update.update
            # A subgraph may return keys that its parent lacks
            own = program.channels.writes_in(update, who, self.node.is_subgraph)
            separate_writes.append(own)
            writes += own
        for target in targets:
            program.check_target(target, f"A Command from node {name!r}")
        if isinstance(output, SeparateUpdates):
            self.separate_writes = separate_writes
        return writes, targets

    def _to_parent(self, updates: Sequence[object]) -> Exception:
        if self.run.parent is None:
            return InvalidUpdateError(f"Node {self.node.name!r} sent a Command to the parent graph, but there is none.")
        commands = [each for each in updates if isinstance(each, Command) and each.graph == Command.PARENT]
        return ParentCommand(*(replace(command, graph=None) for command in commands))

    def _follow(self, branch: Branch, chosen: Any) -> list[Target]:
        if not isinstance(chosen, (list, tuple)):
            chosen = (chosen,)
        targets = []
        for choice in chosen:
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


def current_task() -> Task:
    """For toolbind's own nodes, which need more of their task than `RunningTask` shows."""
    task = require_scope("An agent's node").task
    assert isinstance(task, Task)
    return task


def _updates_in(output: object) -> Sequence[object]:
    """A list is several updates if it has a command in it. Otherwise it is one, for a state that is a list."""
    if isinstance(output, SeparateUpdates):
        return output
    if isinstance(output, (list, tuple)) and any(isinstance(item, Command) for item in output):
        return output
    return (output,)
