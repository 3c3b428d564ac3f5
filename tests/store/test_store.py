"""One conformance suite for every store. A new back end adds a `<name>_store` fixture and an entry in `BACK_ENDS`."""

import asyncio
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from support.postgres import new_database

from toolbind import (
    AsyncSqliteStore,
    InMemoryStore,
    MessagesState,
    PostgresStore,
    SqliteSaver,
    SqliteStore,
    StateGraph,
    StorageError,
)

BACK_ENDS = ["memory", "sqlite", "sqlite_connection", pytest.param("postgres", marks=pytest.mark.live)]


@pytest.fixture
def memory_store():
    return InMemoryStore()


@pytest.fixture
def sqlite_store(tmp_path):
    with SqliteStore.from_conn_string(tmp_path / "store.db") as store:
        yield store


@pytest.fixture
def sqlite_connection_store():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        yield SqliteStore(connection)


@pytest.fixture
def postgres_store():
    with PostgresStore.from_conn_string(new_database()) as store:
        yield store


@pytest.fixture(params=BACK_ENDS)
def store(request):
    return request.getfixturevalue(f"{request.param}_store")


PEOPLE = {
    (("users", "ann"), "profile"): {"age": 31, "tags": ["x"], "home": {"city": "Oslo", "zip": 1}, "score": "10"},
    (("users", "bob", "notes"), "first"): {"age": 45, "tags": [], "home": {"city": "Rome", "zip": 2}, "score": 9},
    (("users", "ann"), "diet"): {"age": 2, "tags": ["x", "y"], "home": None, "score": 1.5},
    (("usersx",), "other"): {"age": 31, "score": 0},
}


def filled(store):
    for (namespace, key), value in PEOPLE.items():
        store.put(namespace, key, value)
    return store


def keys(items):
    return [item.key for item in items]


def test_put_get_replace_delete(store):
    before = datetime.now(UTC)
    store.put(("a",), "k", {"n": 1})
    first = store.get(("a",), "k")
    assert first.namespace == ("a",)
    assert first.key == "k"
    assert first.value == {"n": 1}
    assert abs(first.created_at - before).total_seconds() < 3600
    store.put(("a",), "k", {"m": 2})
    second = store.get(("a",), "k")
    assert second.value == {"m": 2}
    assert second.created_at == first.created_at
    assert second.dict()["updated_at"] == second.updated_at.isoformat() > first.updated_at.isoformat()
    store.delete(("a",), "k")
    store.delete(("a",), "k")
    assert store.get(("a",), "k") is None
    assert store.search(()) == []
    assert store.list_namespaces() == []


def test_values_are_copies(store):
    store.put(("a",), "k", value := {"list": [1]})
    value["list"].append(2)
    store.get(("a",), "k").value["list"].append(3)
    assert store.get(("a",), "k").value == {"list": [1]}


def test_any_text_is_a_label_a_key_or_a_value(store):
    texts = ["a", "a.b@example.com", 'a","b', "a%", "a_", "A", "é", "😀", "\0", "\ud800", "'; --", "\\", "~", "?"]
    for text in texts:
        store.put((text, "b"), text, {text: text})
    for text in texts:
        assert [(i.namespace, i.key, i.value) for i in store.search((text,))] == [((text, "b"), text, {text: text})]
    assert store.list_namespaces(max_depth=1) == sorted((text,) for text in texts)


@pytest.mark.parametrize(
    "filter",
    [
        None,
        {"age": 31},
        {"age": {"$gt": 2, "$lte": 31}},
        {"age": {"$ne": 31}, "tags": ["x", "y"]},
        {"home": {"city": "Oslo"}},
        {"home": {"zip": {"$gte": 2}}},
        {"home": None},
        {"home": {}},
        {"tags": "x"},
        {"tags": {"$eq": []}},
        {"score": {"$lt": 9.5}},
    ],
    ids=str,
)
def test_search_finds_what_langgraph_finds(store, filter):
    from langgraph.store.memory import InMemoryStore as Oracle

    ours, theirs = filled(store), filled(Oracle())
    for prefix in [(), ("users",), ("users", "ann"), ("user",)]:
        found, expected = (keys(each.search(prefix, filter=filter)) for each in (ours, theirs))
        assert sorted(found) == sorted(expected)
        assert found == expected or not isinstance(store, InMemoryStore)


@pytest.mark.parametrize(
    "options",
    [{}, {"prefix": ("users", "*")}, {"suffix": ("*", "notes")}, {"max_depth": 1}, {"limit": 1, "offset": 1}],
    ids=str,
)
def test_namespaces_are_listed_as_in_langgraph(store, options):
    from langgraph.store.memory import InMemoryStore as Oracle

    assert filled(store).list_namespaces(**options) == filled(Oracle()).list_namespaces(**options)


def test_ordering_filters_compare_dates_and_skip_missing_fields(store):
    for key, value in {"old": {"on": "2024-01-31"}, "new": {"on": "2025-06-01"}, "none": {}}.items():
        store.put(("a",), key, value)
    assert keys(store.search(("a",), filter={"on": {"$gt": "2025-01-01"}})) == ["new"]


def test_pages_cover_every_item_once(store):
    for number in range(50):
        store.put(("a",), number, {"odd": number % 2})
    expected = [str(number) for number in range(1, 50, 2)]
    found = [key for at in (0, 10, 20) for key in keys(store.search(("a",), filter={"odd": 1}, offset=at))]
    assert found == (expected if isinstance(store, InMemoryStore) else expected[::-1])


@pytest.mark.parametrize(
    ("act", "error", "words"),
    [
        (lambda store: store.put("users", "k", {}), ValueError, "tuple of strings"),
        (lambda store: store.search(("users", 7)), ValueError, "tuple of strings"),
        (lambda store: store.put((), "k", {}), ValueError, "at least one label"),
        (lambda store: store.put(("a",), "k", "text"), StorageError, "must be a dict"),
        (lambda store: store.put(("a",), "k", {"n": float("nan")}), StorageError, "not JSON"),
        (lambda store: store.put(("a",), "k", {"n": {1}}), StorageError, "not JSON.*set"),
        (lambda store: store.put(("a",), "k", {}, ttl=5), NotImplementedError, "never expire"),
        (lambda store: store.search((), filter={"n": {"$in": [1]}}), ValueError, "Unknown filter operator"),
        (lambda store: store.search((), limit=-1), ValueError, "negative"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(store, act, error, words):
    store.put(("a",), "k", {"n": 1})
    with pytest.raises(error, match=words):
        act(store)
    assert [item.value for item in store.search(())] == [{"n": 1}]


def test_async_forms(store):
    async def main():
        await asyncio.gather(*(store.aput(("a", str(n)), "k", {"n": n}) for n in range(5)))
        await store.adelete(("a", "0"), "k")
        assert (await store.aget(("a", "1"), "k")).value == {"n": 1}
        assert len(await store.asearch(("a",), filter={"n": {"$lt": 3}})) == 2
        assert await store.alist_namespaces(limit=1) == [("a", "1")]

    asyncio.run(main())


def test_threads_lose_no_write(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: (store.put(("a", str(n % 7)), str(n), {}), store.search(())), range(40)))
    assert len(store.search((), limit=100)) == 40


def test_sqlite_keeps_items_and_leaves_a_given_connection_open(tmp_path):
    async def write():
        async with AsyncSqliteStore.from_conn_string(str(tmp_path / "a.db")) as store:
            await store.setup()
            await store.aput(("a",), "k", {"n": 1})

    asyncio.run(write())
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        with SqliteStore(connection) as store:
            store.setup()
            assert asyncio.run(store.aget(("a",), "k")).value == {"n": 1}
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        ("UPDATE toolbind_store_format SET version = 2", "has format 2"),
        ("DELETE FROM toolbind_store_format", "damaged"),
        ("DROP TABLE toolbind_store", "no such table"),
        (lambda data: b"notes, not a database" * 20, "not a database"),
        (lambda data: data[:5000], "malformed"),
    ],
)
def test_sqlite_refuses_a_newer_or_damaged_file_and_leaves_it_alone(tmp_path, harm, words):
    SqliteStore(path := tmp_path / "a.db").close()
    if callable(harm):
        path.write_bytes(harm(path.read_bytes()))
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"{harm}; PRAGMA journal_mode = DELETE")
    before = path.read_bytes()
    with pytest.raises(StorageError, match=words):
        SqliteStore(path)
    assert path.read_bytes() == before


def test_sqlite_names_a_path_that_it_cannot_open(tmp_path):
    with pytest.raises(StorageError, match=tmp_path.name):
        SqliteStore(tmp_path)


@pytest.mark.parametrize("order", [1, -1])
def test_a_store_and_a_checkpointer_share_a_file(tmp_path, order):
    def remember(state, *, store):
        store.put(("a",), "k", {"said": state["messages"][0].content})

    path, config = tmp_path / "new" / "a.db", {"configurable": {"thread_id": "1"}}
    store, saver = [kind(path) for kind in (SqliteStore, SqliteSaver)[::order]][::order]
    with store, saver:
        graph = StateGraph(MessagesState).add_node(remember).set_entry_point("remember").compile(saver, store=store)
        graph.invoke({"messages": "hi"}, config)
        assert store.get(("a",), "k").value == {"said": graph.get_state(config).values["messages"][0].content}


def test_processes_can_create_one_file_at_once(tmp_path):
    program = (
        "import sys; from toolbind import SqliteStore; print(flush=True); sys.stdin.read()\n"
        "for n in range(5): SqliteStore(f'{n}.db').put(('a',), sys.argv[1], {})"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    children = [subprocess.Popen([sys.executable, "-c", program, key], **pipes) for key in "abcd"]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.close()
        child.stdout.close()
    assert [child.wait() for child in children] == [0] * 4
    for n in range(5):
        with SqliteStore(tmp_path / f"{n}.db") as store:
            assert sorted(keys(store.search(()))) == list("abcd")


@pytest.mark.parametrize("kind", [InMemoryStore, SqliteStore])
def test_a_subclass_may_give_its_helpers_any_private_name(kind, tmp_path):
    class Notes(kind):
        _read = _write = _scan = _paths = _execute = _offload = _backend = None

    store = Notes() if kind is InMemoryStore else Notes(tmp_path / "a.db")
    store._lock = store._rows = store._conn = None
    asyncio.run(store.aput(("a",), "k", {"n": 1}))
    assert store.get(("a",), "k").value == {"n": 1}
    assert keys(store.search(())) == ["k"]
    assert store.list_namespaces() == [("a",)]
