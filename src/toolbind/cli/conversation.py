"""One thread of one graph, driven from the command line. `run` takes one turn of it, and `chat` many."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TextIO

from toolbind.cli import decisions, terminal
from toolbind.cli.display import Display, as_text
from toolbind.cli.target import command_line, open_graph
from toolbind.cli.temporal import remote_graph
from toolbind.control import Interrupt
from toolbind.engine.snapshots import StateSnapshot
from toolbind.engine.state import ROOT, split_hint
from toolbind.errors import ResumeError, ToolbindError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.messages.convert import to_message
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import HumanMessage
from toolbind.runtime.observe import observing
from toolbind.util.values import strict_json, to_plain


@contextmanager
def open_conversation(args: argparse.Namespace) -> Iterator[Conversation]:
    with terminal.reserved_stdout() as out, open_graph(args) as graph:
        yield Conversation(graph, args, out)


class Conversation:
    is_at_prompt = False  # In a chat at a terminal, /resume takes the place of a whole command

    def __init__(self, graph: CompiledStateGraph, args: argparse.Namespace, out: TextIO) -> None:
        self.args, self.out, self.runner = args, out, remote_graph(graph, args)
        self.takes, self.gives = graph.program.input, graph.program.output
        self.is_chat = "messages" in self.takes.keys or graph.program.channels.reducers.get(ROOT) is add_messages
        self.thread_id = args.thread = args.thread or os.urandom(4).hex()
        self.config = {"configurable": {"thread_id": self.thread_id}}

    def state(self) -> StateSnapshot:
        return self.runner.get_state(self.config)  # type: ignore[no-any-return]

    def input_for(self, text: str) -> Any:
        """The graph's input: a message, the text of its only key, or JSON, on top of `--input`."""
        given, keys = self.args.input, [key for key in self.takes.keys if key not in self.args.input]
        if not text:
            return given
        if self.is_chat:
            return [HumanMessage(text)] if self.takes.is_root else {**given, "messages": [HumanMessage(text)]}
        try:
            if isinstance(value := strict_json(text), dict) or self.takes.is_root:
                return {**given, **value} if given else value
        except ValueError:
            pass
        if len(keys) == 1 and split_hint(self.takes.hints[keys[0]])[0] is str:
            return text if self.takes.is_root else {**given, keys[0]: text}
        wanted = "its state as JSON" if self.takes.is_root else f"a JSON object with any of: {', '.join(keys)}"
        raise ToolbindError(f"This graph takes no messages. Give it {wanted}.")

    def resume(self) -> int:
        """Go on from a pause or a crash."""
        if (state := self.state()).created_at is None:
            raise ResumeError(f"There is no thread {self.thread_id!r} to resume. To list them: toolbind threads")
        return self.turn(None, state if state.interrupts else None)

    def turn(self, input: Any, paused: StateSnapshot | None = None) -> int:
        """Run until there is an answer, or a pause that nobody is here to end. Gives the exit status."""
        live = self.out if self.is_chat and not self.args.json and (self.args.stream or self.out.isatty()) else None
        display = Display(live, self.args.show_requests)
        try:
            state = paused or self._stream(input, display)
            while state.tasks and terminal.can_ask() and (after := self._ask(state, display)):
                state = after
        except terminal.PipeClosed:
            raise
        except BaseException as error:  # A tool's sys.exit(0) too, which must not pass for an answer
            return self._failed(error, display)
        return self._paused(state, display) if state.tasks else self._answered(state, display)

    def _stream(self, input: Any, display: Display) -> StateSnapshot:
        modes = ["messages", "custom", "values"]
        events = self.runner.stream(input, self.config, stream_mode=modes, subgraphs=True)
        with observing(display), closing(events):
            try:
                for event in events:
                    display.show(*event)
            finally:
                display.end_step()
        return self.state()

    def _ask(self, state: StateSnapshot, display: Display) -> StateSnapshot | None:
        """The state after the person has decided, or `None` if they leave it for later."""
        display.release()
        try:
            command = decisions.ask_all(state.interrupts) if state.interrupts else None
            if not (command or decisions.confirm(f"Paused before {', '.join(state.next)}. Go on?")):
                return None
        except EOFError:
            return None
        try:
            return self._stream(command, display)
        except ResumeError as error:
            terminal.error(str(error))
            return self.state()

    def _answered(self, state: StateSnapshot, display: Display) -> int:
        answer = self._answer_in(state.values)
        is_last_text = answer == display.last_text
        if not is_last_text:
            display.release()
        if not (self.args.json or (is_last_text and display.live)):
            terminal.write(as_text(answer).removesuffix("\n"), to=self.out)
        self._report(display, "done", answer=answer)
        terminal.note(display.summary(self.thread_id), "dim")
        return 0

    def _answer_in(self, values: Any) -> Any:
        output = values if self.gives.is_root else self.gives.pick(values)
        if not self.is_chat:
            return output
        fields = {"messages": output} if self.gives.is_root else output
        if fields.get("structured_response") is not None:
            return fields["structured_response"]
        last = (fields.pop("messages", None) or [HumanMessage("")])[-1]
        if isinstance(last, str):
            return last
        if (last := to_message(last)).type == "human":  # The graph left its answer in other keys
            return fields
        if (reason := last.response_metadata.get("finish_reason")) in ("length", "content_filter"):
            terminal.note(f"warning: the reply was cut off ({reason}).", "yellow")
        return str(last.text)

    def _paused(self, state: StateSnapshot, display: Display) -> int:
        display.release()
        waiting = decisions.waiting(state.interrupts)
        if not terminal.can_ask():
            terminal.note("\n".join(map(decisions.describe, waiting)) or f"Next: {', '.join(state.next)}", "yellow")
        commands = {purpose: command_line("run", self.args, *options) for purpose, options in _ways_on(waiting)}
        terminal.note(f"Paused · {display.summary(self.thread_id)}")
        self.advise(commands)
        asked = [{"id": each.id, "kind": each.kind, "value": each.value} for each in waiting]
        self._report(display, "paused", interrupts=asked, commands=commands)
        return terminal.PAUSED

    def _failed(self, error: BaseException, display: Display) -> int:
        display.release()
        if is_interrupt := isinstance(error, KeyboardInterrupt):
            terminal.note("\nInterrupted.")
            if self.args.temporal:
                self.runner.cancel(self.thread_id)
        else:
            terminal.report(error)
        commands = {"resume": command_line("run", self.args, "--resume")} if self._is_unfinished() else {}
        self.advise(commands)
        reason = terminal.without_passwords(f"{type(error).__name__}: {error}")
        self._report(display, "interrupted" if is_interrupt else "failed", error=reason, commands=commands)
        return terminal.INTERRUPTED if is_interrupt else terminal.FAILED

    def _is_unfinished(self) -> bool:
        try:
            return bool(self.state().tasks)
        except ToolbindError:  # The database may be what failed
            return False

    def advise(self, commands: dict[str, str]) -> None:
        if commands and self.is_at_prompt:
            terminal.note("To go on with this turn, type /resume.", "dim")
            return
        if commands and self.args.db == ":memory:":
            commands.clear()
            terminal.note("The thread ends with this process, since its database is :memory:.")
        for purpose, command in commands.items():
            terminal.note(f"To {purpose}:\n  {command}")
        if commands and terminal.without_passwords(db := self.args.db or "") != db != os.environ.get("TOOLBIND_DB"):
            terminal.note("The database's password is left out. Put it in PGPASSWORD.")

    def _report(self, display: Display, status: str, **details: Any) -> None:
        if self.args.json:
            report = {"status": status, "thread_id": self.thread_id, "answer": None, **details}
            report |= {"tool_calls": display.calls, "usage": display.usage or None}
            terminal.write(json.dumps(report, default=to_plain), to=self.out)


def _ways_on(waiting: Sequence[Interrupt]) -> Iterator[tuple[str, list[str]]]:
    calls = [each for each in waiting if each.kind != "question"]
    for verb in ("approve", "reject"):
        if calls and all(verb in each.value.get("allowed_decisions", [verb]) for each in calls):
            yield verb, [word for each in calls for word in (f"--{verb}", each.id[: decisions.ID_LENGTH])]
    if questions := [each.id[: decisions.ID_LENGTH] for each in waiting if each.kind == "question"]:
        yield "answer", [word for id in questions for word in ("--answer", id, "TEXT")]
    yield "decide at a terminal" if waiting else "resume", ["--resume"]
