"""One thread of one graph, driven from the command line. `run` takes one turn of it, and `chat` many."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Literal, TextIO, TypeAlias, cast

import toolbind
from toolbind.cli import decisions, diagnostics, follow_ups, terminal
from toolbind.cli.display import Display
from toolbind.cli.follow_ups import FollowUps
from toolbind.cli.formatting import as_text, describe_pause, interrupts_as_json, is_budget_question, split_reviews
from toolbind.cli.graph_io import answer_in, takes_messages, to_input
from toolbind.cli.graphs import open_graph
from toolbind.cli.temporal import runner_for
from toolbind.engine.snapshots import StateSnapshot
from toolbind.engine.stream import Event, Mode
from toolbind.errors import ResumeError, StorageError, ToolbindError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.runtime.config import RunnableConfig
from toolbind.runtime.observe import observing
from toolbind.util.values import to_plain

Status: TypeAlias = Literal["done", "paused", "failed", "interrupted"]

_STREAM_MODES: list[Mode] = ["messages", "custom", "values"]  # A "values" event marks the end of a step


@contextmanager
def open_conversation(args: argparse.Namespace) -> Iterator[Conversation]:
    if not args.thread:
        args.thread = os.urandom(4).hex()  # The commands that we print name it too
    with terminal.reserved_stdout() as out, open_graph(args) as graph:
        yield Conversation(graph, args, out)


class Conversation:
    """A turn ends answered, paused or failed. Each ending is told to the person, and has its exit status."""

    def __init__(self, graph: CompiledStateGraph, args: argparse.Namespace, out: TextIO) -> None:
        self.thread_id: str = args.thread
        self.is_at_prompt = False  # In a chat at a terminal, /resume takes the place of a whole command
        self._graph = graph
        self._runner = runner_for(graph, args)
        self._args = args
        self._out = out
        self._config: RunnableConfig = {"configurable": {"thread_id": self.thread_id}}

    def state(self) -> StateSnapshot:
        return self._graph.get_state(self._config)

    def input_for(self, text: str) -> object:
        return to_input(self._graph.program, text, self._args.input)

    def require_its_budget(self) -> None:
        """Without its budget, a run that is told not to spend more would go on."""
        state = self.state()
        asks_for_more = state.next == ("model",) and any(map(is_budget_question, state.interrupts))
        if asks_for_more and not self._graph.program.new_meter:
            raise ResumeError("The thread waits at a budget. Give the same --budget options as before. Nothing ran.")

    def resume(self) -> int:
        """Go on from a pause or a crash."""
        state = self.state()
        if state.created_at is None:
            raise ResumeError(f"There is no thread {self.thread_id!r} to resume. To list them: toolbind threads")
        if state.interrupts:
            return self.turn(None, paused=state)
        return self.turn(None)

    def turn(self, input: object, paused: StateSnapshot | None = None) -> int:
        """Run until there is an answer, or a pause that nobody is here to end. Returns the exit status."""
        display = Display(self._live_output(), self._args.show_requests)
        try:
            state = paused or self._run(input, display)
            state = self._ask_through_pauses(state, display)
        except terminal.PipeClosed:
            raise
        except BaseException as error:  # A tool's sys.exit(0) too, which must not pass for an answer
            return self._end_failed(error, display)
        if state.tasks:
            return self._end_paused(state, display)
        return self._end_answered(state, display)

    def _live_output(self) -> TextIO | None:
        """Where a reply's text goes as it arrives, if anywhere."""
        if self._args.json or not takes_messages(self._graph.program):
            return None
        if self._args.stream or self._out.isatty():
            return self._out
        return None

    def _run(self, input: object, display: Display) -> StateSnapshot:
        stream = self._runner.stream(input, self._config, stream_mode=_STREAM_MODES, subgraphs=True)
        events = cast("Generator[Event, None, None]", stream)
        with observing(display), closing(events):
            try:
                for event in events:
                    display.show(event)
            finally:
                display.end_step()
        return self.state()

    def _ask_through_pauses(self, state: StateSnapshot, display: Display) -> StateSnapshot:
        """Go on from each pause as the person decides, until the run ends or they leave it for later."""
        while state.tasks and terminal.can_ask():
            display.flush_text()
            try:
                if state.interrupts:
                    command = decisions.from_prompt(state.interrupts)
                elif terminal.confirm(f"Paused before {', '.join(state.next)}. Go on?"):
                    command = None
                else:
                    break
            except EOFError:
                break
            try:
                state = self._run(command, display)
            except ResumeError as error:
                diagnostics.error(str(error))
                state = self.state()
        return state

    def _end_answered(self, state: StateSnapshot, display: Display) -> int:
        answer = answer_in(self._graph.program, state)
        if answer == display.last_text:
            is_written = display.live is not None
        else:
            is_written = False
            display.flush_text()
        if not is_written and not self._args.json:
            terminal.write(as_text(answer).removesuffix("\n"), to=self._out)
        self._write_json(display, "done", answer=answer)
        terminal.note(display.summary(self.thread_id, self._cost()), "dim")
        return 0

    def _end_paused(self, state: StateSnapshot, display: Display) -> int:
        display.flush_text()
        if not terminal.can_ask():  # At a terminal, the prompt has shown it
            terminal.note(describe_pause(state.interrupts, state.next), "yellow")
        commands = follow_ups.after_pause(self._args, split_reviews(state.interrupts))
        terminal.note(f"Paused · {display.summary(self.thread_id, self._cost())}")
        commands = self._offer(commands)
        self._write_json(display, "paused", interrupts=interrupts_as_json(state.interrupts), commands=commands)
        return terminal.PAUSED

    def _end_failed(self, error: BaseException, display: Display) -> int:
        display.flush_text()
        if isinstance(error, KeyboardInterrupt):
            terminal.note("\nInterrupted.")
            if not isinstance(self._runner, CompiledStateGraph):  # A run on a worker would go on without us
                self._runner.cancel(self.thread_id)
            self._offer_to_resume(display, "interrupted", error)
            return terminal.INTERRUPTED
        diagnostics.report(error)
        self._offer_to_resume(display, "failed", error)
        return terminal.FAILED

    def _offer_to_resume(self, display: Display, status: Status, error: BaseException) -> None:
        commands: FollowUps = {}
        if self._is_unfinished():
            commands = self._offer({"resume": follow_ups.command_line("run", self._args, "--resume")})
        reason = diagnostics.without_passwords(f"{type(error).__name__}: {error}")
        self._write_json(display, status, error=reason, commands=commands)

    def _is_unfinished(self) -> bool:
        try:
            return bool(self.state().tasks)
        except ToolbindError:  # The database may be what failed
            return False

    def _offer(self, commands: FollowUps) -> FollowUps:
        if self.is_at_prompt:
            terminal.note("To go on with this turn, type /resume.", "dim")
            return commands
        return follow_ups.offer(self._args, commands)

    def _cost(self) -> str | None:
        if not self._graph.program.new_meter:
            return None
        from toolbind.agents.usage.prices import dollars

        cost = toolbind.get_usage(self._graph, self._config)["run"]["cost"]
        return "cost unknown" if cost is None else f"{dollars(cost)} for the run"

    def _write_json(self, display: Display, status: Status, answer: object = None, **details: object) -> None:
        if not self._args.json:
            return
        report = {
            "status": status,
            "thread_id": self.thread_id,
            "answer": answer,
            **details,
            "tool_calls": display.calls,
            "usage": display.usage or None,
        }
        if self._graph.program.new_meter:
            with suppress(StorageError):  # The database may be what failed
                report["totals"] = toolbind.get_usage(self._graph, self._config)
        terminal.write(json.dumps(report, default=to_plain), to=self._out)
