"""Where a graph stands between two steps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolbind.engine.context import RunContext, Step
from toolbind.engine.program import NO_PLAN
from toolbind.engine.task_ids import origin_of
from toolbind.journal.thread import Checkpoint
from toolbind.journal.writer import Writer

if TYPE_CHECKING:
    from toolbind.engine.recorder import Recorder


class Progress:
    """The state, the plan for the next step, and that step's number. With a writer, it starts from `checkpoint`."""

    def __init__(self, run: RunContext, writer: Writer | None = None, checkpoint: Checkpoint | None = None) -> None:
        self.run = run
        self.step = checkpoint.step + 1 if checkpoint else -1
        self.recorder: Recorder | None = None
        if writer is None:
            self.values = run.program.channels.start()
            self.plan = NO_PLAN
        else:
            from toolbind.engine.recorder import Recorder  # A run without a saver starts sooner

            self.recorder = Recorder(writer, run, checkpoint)
            self.values = run.program.channels.start(self.recorder.load_values(run.program))
            self.plan = self.recorder.load_plan()

    def next_step(self, last_step: int) -> Step:
        if self.recorder and self.recorder.writer.closed and self.run.is_in_background:
            self.recorder = self.run.ledger = None  # It goes on as a run without a checkpointer
        recorder = self.recorder
        remaining = last_step - self.step
        if recorder is None:
            return Step(self.step, remaining, self.values, f"{self.run.identity}/{self.step}", None, None)
        if recorder.checkpoint is None:
            origin = f"{self.run.identity}/{self.step}"
        else:
            origin = origin_of(recorder.thread, recorder.checkpoint)
        return Step(self.step, remaining, self.values, origin, recorder.checkpoint, recorder.writer)
