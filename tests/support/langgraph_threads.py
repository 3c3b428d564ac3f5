"""Runs one program on LangGraph, imports its threads with the command, and builds the same program on toolbind."""

import io
import sqlite3
import sys
import warnings
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from functools import cache
from types import SimpleNamespace
from unittest import mock

import pytest

import toolbind
from support.command import Outcome
from toolbind.cli import main

CONFIG = {"configurable": {"thread_id": "t"}}
graph_for_file = None  # What the FILE of `Move.run` defines


class Killed(BaseException):
    """LangGraph records no error for it, so it leaves a thread as a killed process does."""


@cache
def langgraph():
    """LangGraph's and LangChain's classes, under the names that toolbind has for them."""
    import langchain.agents.middleware
    import langchain.tools
    import langchain_core.messages
    import langchain_core.tools
    import langgraph.checkpoint.sqlite
    import langgraph.graph
    import langgraph.prebuilt
    import langgraph.store.sqlite
    import langgraph.types

    homes = [langchain_core.messages, langchain_core.tools, langgraph.checkpoint.sqlite, langgraph.store.sqlite]
    homes += [langgraph.graph, langgraph.types, langgraph.prebuilt, langchain.agents, langchain.agents.middleware]
    with warnings.catch_warnings(action="ignore"):
        found = {name: getattr(home, name) for home in homes for name in toolbind.__all__ if hasattr(home, name)}
    return SimpleNamespace(**found)


def model(lib, *calls):
    """Answers a user with these calls, each a name and its arguments, and anything else with a count of messages."""

    def reply(messages):
        if calls and messages[-1].type == "human":
            wanted = [
                {"name": name, "args": args, "id": f"call-{len(messages)}-{number}"}
                for number, (name, args) in enumerate(calls)
            ]
            return lib.AIMessage("", tool_calls=wanted)
        return lib.AIMessage(f"I have read {len(messages)}")

    if lib is toolbind:
        return toolbind.ScriptedModel(reply)
    from langchain_core.language_models import BaseChatModel
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Model(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **options):
            return ChatResult(generations=[ChatGeneration(message=reply(messages))])

    return Model()


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def command(*words):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), mock.patch.object(sys, "path", sys.path.copy()):
        status = main(["threads", *map(str, words)])
    return Outcome(status, out.getvalue(), err.getvalue())


class Move:
    """`build(lib, saver)` gives the program's graph."""

    def __init__(self, folder, stack):
        self.folder = folder
        self.source = folder / "langgraph.db"
        self.target = folder / "toolbind.db"
        self.stack = stack

    def connect(self):
        connection = sqlite3.connect(self.source, check_same_thread=False, isolation_level=None)
        connection.execute("PRAGMA synchronous = OFF")
        return self.stack.enter_context(closing(connection))

    def before(self, build):
        return build(langgraph(), langgraph().SqliteSaver(self.connect()))

    def after(self, build):
        return build(toolbind, self.stack.enter_context(toolbind.SqliteSaver(self.target)))

    def run(self, *words, build=None, name=""):
        """Import. With `build`, FILE is a file that defines its graph."""
        if build is None:
            return command("import", self.source, *words, "--db", self.target)
        file = self.folder / "moved_program.py"
        file.write_text(f"from {__name__} import graph_for_file\n")
        with mock.patch(f"{__name__}.graph_for_file", build(toolbind, None)):
            try:
                return command("import", self.source, f"{file}{name}", *words, "--db", self.target)
            finally:
                sys.modules.pop(file.stem, None)


@pytest.fixture
def move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.delenv("TOOLBIND_DB", raising=False)
    with ExitStack() as stack:
        yield Move(tmp_path, stack)


def plain(value):
    """So that the two libraries' values can be compared."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if hasattr(value, "content"):
        return value.type, value.content, value.id, getattr(value, "tool_calls", None)
    return value


def outline(state):
    return plain(state.values), state.next, state.metadata, [each.value for each in state.interrupts]


def texts(values):
    return [message.content for message in values["messages"]]
