"""What a run's tasks know of the run, and of the step that they are in."""

from __future__ import annotations

from dataclasses import is_dataclass
from typing import TYPE_CHECKING, NamedTuple

from toolbind.engine.program import Program
from toolbind.engine.state import Values
from toolbind.engine.stream import Broadcast, Sink
from toolbind.journal.records import Metadata
from toolbind.journal.thread import Checkpoint
from toolbind.journal.views import NOT_METADATA
from toolbind.journal.writer import Writer
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.context import Runtime, Store, discard
from toolbind.runtime.invocations import GraphRun
from toolbind.runtime.ledger import Ledger
from toolbind.runtime.scope import Meter, Scope, current_scope
from toolbind.util.values import new_id

if TYPE_CHECKING:
    from toolbind.journal.saved import Saved


class RunContext:
    """What stays the same throughout one call of one graph. A subgraph has its own, whose `parent` is its caller's."""

    def __init__(
        self,
        program: Program,
        config: RunnableConfig,
        *,
        context: object = None,
        store: Store | None = None,
        sink: Sink | None = None,
        ns: str = "",
        parent: RunContext | None = None,
        caller: Scope | None = None,
        identity: str | None = None,
        ledger: Ledger | None = None,
        is_in_tool: bool = False,
    ) -> None:
        self.program = program
        self.config = config
        self.metadata = _metadata_in(config)
        self.sink = sink
        self.ns = ns
        self.parent = parent
        self.caller = caller  # Where in the parent a subgraph was started
        self.identity = identity or new_id()  # Tells this call of the graph from all others
        self.ledger = ledger  # The caller's, which also serves a subgraph that keeps no checkpoints
        self.is_in_tool = is_in_tool

        sinks = [sink] if sink else []
        if parent:
            sinks += [above for above in parent.broadcast.sinks if above.subgraphs]
        self.broadcast: Broadcast = Broadcast(sinks, ns)
        stream_writer = self.broadcast.custom if "custom" in self.broadcast.modes else discard
        self.given_context = context
        if context is None and program.context_schema:
            context = _default_of(program.context_schema)
        self.runtime = Runtime(context=context, store=store, stream_writer=stream_writer)

        self.activity: GraphRun | None = None  # Set while anybody observes the run
        self.saved: Saved | None = None  # Its state as it was last stored, to which a subgraph's records may refer
        self.is_over = False
        # A graph that runs on a thread of its own is no subgraph, but its caller pays for it all the same
        outer = caller or current_scope.get()
        self.meter: Meter | None = outer.task.meter if outer else None

    @property
    def top(self) -> RunContext:
        """The run that the program started."""
        return self.parent.top if self.parent else self

    @property
    def is_in_background(self) -> bool:
        return self.caller is not None and self.caller.is_in_background

    def is_unwanted(self) -> bool:
        """Whether the caller has gone. A tool's body is never cut short for that, since its outcome would be lost."""
        if self.is_in_tool or self.is_in_background:
            return False
        top = self.top
        return top.is_over or (top.sink is not None and top.sink.abandoned)


class Step(NamedTuple):
    """What all the tasks of one step share."""

    number: int
    remaining: int  # How many more the recursion limit allows
    values: Values
    origin: str  # What the tasks' ids derive from
    checkpoint: Checkpoint | None
    writer: Writer | None


def _default_of(schema: type) -> object:
    """A context whose fields all have defaults need not be given."""
    if not (is_dataclass(schema) or hasattr(schema, "model_fields")):
        return None
    try:
        return schema()
    except (TypeError, ValueError):
        return None


def _metadata_in(config: RunnableConfig) -> Metadata:
    """What of a config is kept with checkpoints and shown in streams: plain values not named like a secret."""
    entries = {**config["configurable"], **config["metadata"]}
    return {
        key: value
        for key, value in entries.items()
        if type(value) in (str, int, float, bool) and not NOT_METADATA.search(key)
    }
