"""What is left to do for an attempt that takes a run over.

An earlier attempt may have died after any record, and the input must still arrive exactly once. A run's first records,
up to the checkpoint that completes its input, carry the run's id. So the journal itself says how much has arrived:
nothing, a `Command`'s update and goto but not its answer, or everything.
"""

from __future__ import annotations

from toolbind.control import END, Command
from toolbind.engine.program import Breakpoints, Program
from toolbind.graph.subgraphs import program_at
from toolbind.integrations.temporal.records import Request
from toolbind.journal.records import Record, completes_input, is_root_checkpoint, kind_of
from toolbind.journal.thread import Checkpoint, Thread

# An input that changes nothing. `None` would do, but with a checkpoint_id it forks
CONTINUE: Command[str] = Command(goto=END)


def remaining_request(request: Request, written: list[Record]) -> Request:
    """The request without what has been carried out. `written` are the records that carry the run's id."""
    config = request["config"].copy()
    if any(is_root_checkpoint(record) for record in written):
        # The run has moved on from the checkpoint that it was asked to start at
        config["configurable"] = {**config["configurable"], "checkpoint_id": None, "checkpoint_ns": ""}
    return {**request, "input": _remaining_input(request["input"], written), "config": config}


def _remaining_input(input: object, written: list[Record]) -> object:
    delivered = [record for record in written if record.get("by") != "fork"]  # A fork only prepares the way
    if not delivered:
        return input
    if not isinstance(input, Command) or input.resume is None:
        return CONTINUE
    if any(_shows_answer_arrived(record) for record in delivered):
        return CONTINUE
    return Command(resume=input.resume)  # Its update and goto are stored before its answer


def _shows_answer_arrived(record: Record) -> bool:
    return kind_of(record) in ("answers", "stop") or completes_input(record)


def reached_breakpoint(program: Program, root_breakpoints: Breakpoints, thread: Thread, began: int) -> bool:
    """Whether an attempt has reached a breakpoint since the record `began`, in the graph or in a subgraph.

    A breakpoint leaves no record, so this is read from the steps on each side of the latest checkpoints.
    """
    for ns, head in thread.heads.items():
        if head.seq <= began or head.source != "loop":
            continue
        breakpoints = root_breakpoints
        if ns:
            try:
                breakpoints = program_at(program, ns).breakpoints
            except LookupError:
                continue
        if _has_task_of(head, breakpoints.before) or _has_task_of(head.parent, breakpoints.after):
            return True
    return False


def _has_task_of(checkpoint: Checkpoint | None, nodes: frozenset[str]) -> bool:
    return checkpoint is not None and not nodes.isdisjoint(checkpoint.task_names)
