"""What `toolbind threads import` brings over, and what it leaves alone."""

import datetime as dt
import decimal
import operator
import os
import subprocess
import sys
import uuid
import warnings
from typing import Annotated, Any, TypedDict

import pytest
from support.command import PROGRAM
from support.langgraph_threads import CONFIG, command, langgraph, model, move, outline, say, texts  # noqa: F401
from support.postgres import PASSWORD, new_database

import toolbind

# ruff: noqa: F811


class Box(TypedDict, total=False):
    thing: Any
    count: int


def chat(lib, saver):
    @lib.tool
    def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    return lib.create_agent(model(lib, ("add", {"a": 1, "b": 2})), [add], checkpointer=saver)


def box(lib, saver):
    graph = lib.StateGraph(Box).add_node("count", lambda state: {"count": state.get("count", 0) + 1})
    return graph.add_edge("__start__", "count").compile(saver)


def history(graph):
    return [(outline(each), each.created_at[:23]) for each in graph.get_state_history(CONFIG)]


def thread(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("langgraph.db*")}


# Threads


def test_a_conversation_has_the_same_history_and_goes_on(move):
    old = move.before(chat)
    for text in ("One", "Two"):
        old.invoke(say(text), {**CONFIG, "metadata": {"user": text}})
    outcome = move.run()
    assert outcome.status == 0
    assert outcome.out.startswith("Threads: 1 imported.\n")

    new = move.after(chat)
    assert history(new) == history(old)
    assert type(new.get_state(CONFIG).values["messages"][1]) is toolbind.AIMessage
    assert texts(new.invoke(say("Three"), CONFIG))[-1] == "I have read 11"


def test_forks_and_edits_keep_their_parents(move):
    def parents(graph):
        states = list(graph.get_state_history(CONFIG))
        ids = [each.config["configurable"]["checkpoint_id"] for each in states]
        return [
            each.parent_config and ids.index(each.parent_config["configurable"]["checkpoint_id"]) for each in states
        ]

    old = move.before(box)
    old.invoke({"thing": [1, 2]}, CONFIG)
    old.invoke({"thing": [1, 2, 3]}, CONFIG)
    early = list(old.get_state_history(CONFIG))[-2].config
    old.invoke(None, old.update_state(early, {"thing": [1, 9]}))
    old.invoke(None, early)
    move.run()
    assert history(move.after(box)) == history(old)
    assert parents(move.after(box)) == parents(old)


def test_a_thread_that_was_stored_only_at_its_ends_comes_over(move):
    old = move.before(chat)
    for text in ("One", "Two"):
        old.invoke(say(text), CONFIG, durability="exit")
    assert move.run().status == 0
    new = move.after(chat)
    assert history(new) == history(old)
    new.update_state(CONFIG, {"messages": [toolbind.AIMessage("PS")]})
    assert new.get_state(CONFIG).next == ()


def test_each_message_is_stored_once(move):
    old = move.before(chat)
    for number in range(3):
        old.invoke({"messages": [langgraph().HumanMessage(f"Question {number}", id=str(number))]}, CONFIG)
    move.run()
    with toolbind.SqliteSaver(move.target) as saver:
        bodies = "".join(body for (body,) in saver.conn.execute("SELECT body FROM toolbind_records"))
    assert bodies.count("Question 0") == 1


@pytest.mark.parametrize("key", ["messages", "notes"])
def test_a_delta_channel_is_added_up(move, key):
    from langgraph.channels.delta import DeltaChannel

    def build(lib, saver):
        reducer = toolbind.add_messages if key == "messages" else operator.add
        if lib is not toolbind:
            reducer = DeltaChannel(lambda old, writes: sum(writes, old), snapshot_frequency=3)
        graph = lib.StateGraph(TypedDict("State", {key: Annotated[list, reducer]}))
        graph.add_node("echo", lambda state: {key: [lib.AIMessage("Echo", id=f"echo-{len(state[key])}")]})
        return graph.add_edge("__start__", "echo").compile(saver)

    old = move.before(build)
    for number in range(4):
        old.invoke({key: [langgraph().HumanMessage("Hi", id=str(number))]}, CONFIG)
    if key == "notes":
        assert "'notes' is a DeltaChannel" in move.run().out
    assert move.run(build=build if key == "notes" else None).status == 0
    assert [each[0][:2] for each in history(move.after(build))] == [each[0][:2] for each in history(old)]


def test_an_entrypoint_is_reported(move):
    from langgraph.func import entrypoint

    saver = langgraph().SqliteSaver(move.connect())
    entrypoint(saver)(lambda number: number).invoke(1, thread("done"))
    entrypoint(saver)(lambda number: langgraph().interrupt("?")).invoke(1, thread("paused"))
    outcome = move.run()
    assert outcome.status == 1
    assert "Not imported: 'done', 'paused'\n  An @entrypoint wrote it" in outcome.out


# Values


def test_values_keep_their_types_and_messages_become_ours_anywhere(move):
    lib = langgraph()
    plain = [
        dt.datetime(2024, 1, 2, tzinfo=dt.UTC),
        dt.date(2024, 1, 2),
        decimal.Decimal("1.5"),
        uuid.uuid4(),
        {1},
        b"x",
    ]
    reply = lib.AIMessage("Hi", id="1", usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3})
    thing = {"plain": plain, "deep": [{7: reply}], "send": lib.Send("count", {"said": reply})}
    move.before(box).invoke({"thing": thing}, CONFIG)
    assert move.run().status == 0

    ours = toolbind.AIMessage("Hi", id="1", usage_metadata=reply.usage_metadata)
    expected = {"plain": plain, "deep": [{7: ours}], "send": toolbind.Send("count", {"said": ours})}
    assert move.after(box).get_state(CONFIG).values["thing"] == expected


def test_a_value_that_cannot_be_stored_is_named_and_can_be_dropped(move):
    import numpy

    old = move.before(box)
    old.invoke({"thing": {"vector": numpy.zeros(2)}}, CONFIG)
    old.invoke({"thing": 1}, thread("fine"))
    outcome = move.run()
    assert outcome.status == 1
    assert "Not imported: 't'\n  In the state key 'thing': A numpy array" in outcome.out
    assert "1 imported, 1 not imported" in outcome.out

    assert move.run("--thread", "t", "--drop", "thing").status == 0
    assert move.after(box).get_state(CONFIG).values == {"count": 1}


SCRIPT = """
import dataclasses, enum, sqlite3
from typing import Any, TypedDict
from pydantic import BaseModel
{imports}

class Size(enum.Enum):
    LARGE = "large"

@dataclasses.dataclass
class Line:
    size: Size

class Order(BaseModel):
    lines: list[Line]
    said: list[AnyMessage]

class State(TypedDict):
    order: Any

builder = StateGraph(State).add_node("keep", lambda state: None).add_edge("__start__", "keep")
if __name__ == "__main__":
    config = {{"configurable": {{"thread_id": "t"}}}}
    order = Order(lines=[Line(Size.LARGE)], said=[HumanMessage("Hi", id="1")])
    graph = builder.compile(SqliteSaver(sqlite3.connect("{db}", check_same_thread=False)))
    {action}
"""


def test_the_classes_of_a_script_are_found_through_file(move):
    def run(*words):
        return subprocess.run(words, capture_output=True, text=True)

    script = move.folder / "shop.py"
    modules = ["langchain_core.messages", "langgraph.graph", "langgraph.checkpoint.sqlite"]
    imports = "\n".join(f"from {module} import *" for module in modules)
    script.write_text(
        SCRIPT.format(imports=imports, db="langgraph.db", action='graph.invoke({"order": order}, config)')
    )
    assert run(sys.executable, script).returncode == 0
    assert "'order': It holds a __main__.Order" in move.run().out

    imports = "from toolbind import AnyMessage, HumanMessage, SqliteSaver, StateGraph"
    action = 'print(graph.get_state(config).values["order"] == order)'
    script.write_text(SCRIPT.format(imports=imports, db="toolbind.db", action=action))
    imported = run(*PROGRAM, "threads", "import", "langgraph.db", "shop.py", "--db", "toolbind.db")
    assert imported.returncode == 0, imported
    assert run(sys.executable, script).stdout == "True\n"


def test_a_damaged_thread_does_not_stop_the_others(move):
    old = move.before(box)
    for name in ("damaged", "sealed", "fine", "two\nlines\x1b[2J"):
        old.invoke({}, thread(name))
    move.connect().execute("UPDATE checkpoints SET checkpoint = x'c1' WHERE thread_id = 'damaged'")
    move.connect().execute("UPDATE checkpoints SET type = 'msgpack+aes' WHERE thread_id = 'sealed'")
    outcome = move.run()
    assert "1 imported, 3 not imported" in outcome.out
    assert "encrypted" in outcome.out
    assert "\x1b" not in outcome.out


# A second import


def test_a_second_import_adds_only_what_is_new(move):
    old = move.before(box)
    for name in ("same", "grown", "moved", "both"):
        old.invoke({}, thread(name))
    move.run()
    new = move.after(box)
    for name in ("moved", "both"):
        new.invoke({"thing": "ours"}, thread(name))
    for name in ("grown", "both", "later"):
        old.invoke({"thing": "theirs"}, thread(name))

    outcome = move.run()
    assert outcome.status == 1
    assert "Not imported: 'both'\n  It has gone on both" in outcome.out
    assert "2 imported, 2 already there, 1 not imported" in outcome.out
    things = {name: new.get_state(thread(name)).values.get("thing") for name in ("same", "grown", "moved", "both")}
    assert things == {"same": None, "grown": "theirs", "moved": "ours", "both": "ours"}
    assert len(list(new.get_state_history(thread("grown")))) == 6


def test_a_thread_of_the_target_with_the_same_id_stays(move):
    move.before(box).invoke({"thing": "theirs"}, CONFIG)
    move.after(box).invoke({"thing": "ours"}, CONFIG)
    assert "The target has another thread with this id" in move.run().out
    assert move.after(box).get_state(CONFIG).values["thing"] == "ours"


# The store


def test_items_keep_their_times_and_are_not_replaced(move):
    store = langgraph().SqliteStore(move.connect())
    store.setup()
    store.put(("users", "ana"), "likes", {"tea": ["grün"]})
    store.put(("cache",), "old", {}, ttl=5)
    store.put(("cache",), "fresh", {}, ttl=5)
    store.conn.execute("UPDATE store SET created_at = '2024-01-02 03:04:05', updated_at = '2024-02-02 00:00:00'")
    store.conn.execute("UPDATE store SET expires_at = '2024-03-01 00:00:00' WHERE key = 'old'")
    assert "Store items: 2 imported, 1 expired and left out. The lifetime of 1 is not kept" in move.run().out

    with toolbind.SqliteStore(move.target) as ours:
        item = ours.get(("users", "ana"), "likes")
        assert item.value == {"tea": ["grün"]}
        assert item.created_at == dt.datetime(2024, 1, 2, 3, 4, 5, tzinfo=dt.UTC)
        assert item.updated_at == dt.datetime(2024, 2, 2, tzinfo=dt.UTC)
        ours.put(("users", "ana"), "likes", {"tea": []})
        assert "0 imported, 2 already there" in move.run().out
        assert ours.get(("users", "ana"), "likes").value == {"tea": []}


def test_a_store_longer_than_a_page_comes_over_whole(move):
    from langgraph.store.base import PutOp

    store = langgraph().SqliteStore(move.connect())
    store.setup()
    store.batch([PutOp((f"n{number % 3}",), str(number), {}) for number in range(520)])
    assert "Store items: 520 imported." in command("import", move.source, "--db", ":memory:").out


# The source


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_a_read_only_source_works_and_no_byte_changes(move, journal_mode):
    old = move.before(chat)
    old.invoke(say("One"), CONFIG)
    old.checkpointer.conn.executescript(f"ALTER TABLE writes DROP COLUMN task_path; PRAGMA journal_mode={journal_mode}")
    move.stack.close()
    before = files_in(move.folder)
    assert move.run().status == 0
    assert files_in(move.folder) == before

    move.source.chmod(0o444)
    move.folder.chmod(0o555)
    try:
        assert "Threads: 1 imported." in command("import", move.source, "--db", ":memory:").out
    finally:
        move.folder.chmod(0o755)


def test_the_source_is_the_target_only_in_place(move):
    def tables():
        return [move.connect().execute(f"SELECT * FROM {name}").fetchall() for name in ("checkpoints", "writes")]

    move.before(box).invoke({}, CONFIG)
    before = tables()
    os.symlink(move.source, move.target)
    refused = move.run()
    assert refused.status == 1
    assert "--in-place" in refused.err

    with warnings.catch_warnings(action="error", category=UserWarning):
        assert command("import", move.source, "--in-place").status == 0
    assert move.after(box).invoke({}, CONFIG) == {"count": 2}
    assert tables() == before


@pytest.mark.parametrize(
    "words, message",
    [
        (["missing.db"], "There is no database missing.db"),
        (["text.db"], "file is not a database"),
        (["ours.db"], "toolbind threads copy"),
        (["langgraph.db", "--thread", "tt"], "no thread 'tt'"),
        (["langgraph.db", "--in-place", "--db", "other.db"], "--db names another"),
        (["langgraph.db", "missing.py"], "There is no file 'missing.py'"),
        (["mysql://me:secret@127.0.0.1/db"], "postgresql://"),
        (["postgresql://me:se%zzcret@127.0.0.1/db"], "malformed"),
    ],
)
def test_bad_input_is_refused_before_anything_is_created(move, words, message):
    move.before(box).invoke({}, CONFIG)
    (move.folder / "text.db").write_text("Not a database, though it has the name of one.")
    toolbind.SqliteSaver("ours.db").close()
    outcome = command("import", *words)
    assert outcome.status == 1
    assert message in outcome.err
    assert "cret" not in outcome.err
    assert not (move.folder / ".toolbind").exists()


def test_a_file_that_opens_the_source_itself_is_pointed_out(move):
    move.before(box).invoke({}, CONFIG)
    (move.folder / "opener.py").write_text("import toolbind\ntoolbind.SqliteStore('langgraph.db').close()\n")
    assert "opener.py opens the source" in move.run("opener.py").err
    del sys.modules["opener"]


def test_a_missing_package_is_named(move, monkeypatch):
    move.source.touch()
    monkeypatch.setitem(sys.modules, "langgraph.checkpoint.sqlite", None)
    assert "pip install langgraph langgraph-checkpoint-sqlite" in move.run().err


# PostgreSQL


@pytest.fixture
def postgres(move):
    """The URL of a database with a conversation, a thread that waits for a review, and an item."""
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.store.postgres import PostgresStore

    url = new_database()
    with PostgresSaver.from_conn_string(url) as saver, PostgresStore.from_conn_string(url) as store:
        saver.setup()
        store.setup()
        store.put(("users", "ana"), "likes", {"tea": True})
        chat(langgraph(), saver).invoke(say("One"), CONFIG)
        form(langgraph(), saver).invoke({}, thread("paused"))
        form(langgraph(), saver).invoke(langgraph().Command(resume="a"), thread("paused"))
        return url, history(chat(langgraph(), saver)), store.get(("users", "ana"), "likes")


def form(lib, saver):
    inner = lib.StateGraph(Box).add_node("ask", lambda state: {"thing": lib.interrupt("1") + lib.interrupt("2")})
    graph = lib.StateGraph(Box).add_node("form", inner.add_edge("__start__", "ask").compile())
    graph.add_node("side", lambda state: None).add_node("last", lambda state: {"count": 1}, defer=True)
    graph.add_edge("__start__", "form").add_edge("__start__", "side").add_edge(["form", "side"], "last")
    return graph.compile(saver)


def langgraph_tables(url):
    import psycopg

    with psycopg.connect(url) as connection:
        names = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        theirs = [name for (name,) in names if not name.startswith("toolbind")]
        return {name: sorted(connection.execute(f"SELECT t::text FROM {name} t")) for name in theirs}


@pytest.mark.live
def test_postgres_is_read_by_a_role_that_can_only_read(postgres):
    import psycopg

    url, old_history, old_item = postgres
    role = f"reader_{uuid.uuid4().hex}"
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        connection.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    target = new_database()
    outcome = command("import", url.replace("//toolbind:", f"//{role}:"), "--db", target)
    assert outcome.status == 0, outcome
    assert PASSWORD not in outcome.out + outcome.err

    with toolbind.PostgresSaver(target) as saver, toolbind.PostgresStore(target) as store:
        assert history(chat(toolbind, saver)) == old_history
        resumed = form(toolbind, saver).invoke(toolbind.Command(resume="b"), thread("paused"))
        assert resumed == {"thing": "ab", "count": 1}
        item = store.get(("users", "ana"), "likes")
        assert (item.value, item.created_at) == (old_item.value, old_item.created_at)


@pytest.mark.live
def test_postgres_in_place_leaves_langgraphs_tables_as_they_were(postgres):
    url = postgres[0]
    before = langgraph_tables(url)
    assert "--in-place" in command("import", url, "--db", f"{url}?application_name=other").err
    assert "Threads: 2 imported." in command("import", url, "--in-place").out
    assert "Threads: 0 imported, 2 already there." in command("import", url, "--in-place").out
    assert langgraph_tables(url) == before


@pytest.mark.live
def test_a_wrong_password_is_not_shown(move):
    outcome = command("import", new_database().replace(PASSWORD, "not-this-one"))
    assert "Cannot connect to the source" in outcome.err
    assert "not-this-one" not in outcome.err
