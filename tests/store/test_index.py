"""Search by meaning, on every store."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from langgraph.store.memory import InMemoryStore as Oracle

from toolbind import InMemoryStore, SqliteStore
from toolbind.store.operations import PutOp

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ANN = ("users", "ann")


def embed(texts):
    return [[text.count("cat"), text.count("dog"), 0.1] for text in texts]


def wider(texts):
    return [[*vector, 0] for vector in embed(texts)]


INDEX = {"embed": embed, "dims": 3, "fields": ["fact"]}


class Recorder:
    def __init__(self):
        self.calls = []

    def __call__(self, texts):
        self.calls.append(texts)
        return embed(texts)


def keys(items):
    return [item.key for item in items]


def scores(items):
    return {item.key: item.score for item in items}


def with_pets(store):
    store.put(ANN, "dog", {"fact": "a dog", "age": 1})
    store.put(ANN, "cat", {"fact": "a cat", "age": 2})
    store.put((*ANN, "old"), "both", {"fact": "cat, cat and dog", "age": 3})
    return store


def count_vectors(address):
    connect = psycopg.connect if str(address).startswith("postgres") else sqlite3.connect
    with closing(connect(address)) as connection:
        return connection.execute("SELECT count(*) FROM toolbind_store_vectors").fetchone()[0]


@pytest.mark.parametrize(
    "options",
    [{}, {"limit": 2}, {"limit": 2, "offset": 1}, {"offset": 4}, {"limit": 0}, {"filter": {"age": {"$gt": 1}}}],
    ids=str,
)
def test_items_are_ranked_and_scored_as_in_langgraph(new_store, options):
    def search(store):
        with_pets(store)
        store.put(ANN, "many", {"notes": ["dog", "cat dog dog"], "age": 4}, index=["notes[*]"])
        store.put(ANN, "private", {"fact": "a cat", "age": 5}, index=False)
        store.put(("users", "anna"), "other", {"fact": "a cat", "age": 6})
        return store.search(ANN, query="cat", **options)

    found, expected = search(new_store(index=INDEX)), search(Oracle(index=INDEX))
    assert keys(found) == keys(expected)
    assert scores(found) == pytest.approx(scores(expected), abs=1e-6)


PATHS = "$ z n b no l l[*] l[0] l[-1].x l[9] m m.t m.* s[*].t s.t {z,m.t} m.{t,u.v} s[*].{t} missing z.x z[0]"


@pytest.mark.parametrize("path", PATHS.split())
def test_a_path_picks_the_texts_that_langgraph_picks(path):
    value = {"z": "é", "n": 3, "b": True, "no": None, "l": ["a", {"x": "b"}], "m": {"t": "T", "u": {"v": "V"}}}
    value["s"] = [{"t": "1"}, {"t": "2"}]
    ours, theirs = Recorder(), Recorder()
    InMemoryStore(index={"embed": ours, "dims": 3, "fields": [path]}).put(ANN, "k", value)
    Oracle(index={"embed": theirs, "dims": 3, "fields": [path]}).put(ANN, "k", value)
    assert ours.calls == theirs.calls


def test_a_blank_text_is_not_sent():
    recorder = Recorder()
    InMemoryStore(index={**INDEX, "embed": recorder}).put(ANN, "k", {"fact": " "})
    assert recorder.calls == []


@pytest.mark.parametrize("query", [None, ""])
def test_without_a_query_nothing_is_scored(new_store, query):
    assert set(scores(with_pets(new_store(index=INDEX)).search(ANN, query=query)).values()) == {None}


def test_a_new_value_replaces_the_old_vectors(new_store):
    store = with_pets(new_store(index=INDEX))
    store.put(ANN, "cat", {"fact": "a dog"})
    store.put(ANN, "dog", {"fact": "a cat"}, index=False)
    assert keys(store.search(ANN, query="cat")) == ["both", "cat", "dog"]


def test_opposite_and_zero_vectors_rank_above_items_without_one(new_store):
    store = new_store(index={"embed": lambda texts: [[float(text), 0] for text in texts], "fields": ["n"]})
    for key, value in {"none": {}, "opposite": {"n": -5}, "zero": {"n": 0}}.items():
        store.put(ANN, key, value)
    found = store.search(ANN, query="1")
    assert list(scores(found).items()) == [("zero", 0), ("opposite", -1), ("none", None)]


def test_a_search_covers_more_than_one_page(open_store):
    store = open_store(index=INDEX)
    store.batch([PutOp(("a", str(n % 3)), str(n), {"fact": "cat" if n == 599 else "dog"}) for n in range(600)])
    found = keys(store.search(("a",), query="cat", limit=1000))
    assert found[0] == "599"
    assert sorted(map(int, found)) == list(range(600))


# Embedders


async def embed_later(texts):
    await asyncio.sleep(0)
    return embed(texts)


class Sync:
    def embed_documents(self, texts):
        return embed(texts)

    def embed_query(self, text):
        return embed([text.replace("feline", "cat")])[0]


class Async:
    async def aembed_documents(self, texts):
        return embed(texts)


def with_numpy(texts):
    return pytest.importorskip("numpy").array(embed(texts), dtype="float32")


@pytest.mark.parametrize("embedder", [embed, embed_later, Sync(), Async(), with_numpy])
def test_every_kind_of_embedder_serves_sync_and_async_callers(embedder):
    store = with_pets(InMemoryStore(index={**INDEX, "embed": embedder}))
    asyncio.run(store.aput(ANN, "dog", {"fact": "dog dog"}))
    assert keys(store.search(ANN, query="cat")) == ["cat", "both", "dog"]
    assert keys(asyncio.run(store.asearch(ANN, query="dog"))) == ["dog", "both", "cat"]


def test_a_query_goes_to_embed_query():
    store = with_pets(InMemoryStore(index={**INDEX, "embed": Sync()}))
    assert store.search(ANN, query="feline")[0].score == pytest.approx(1)


def test_langchains_embeddings_are_taken():
    from langchain_core.embeddings import DeterministicFakeEmbedding

    store = with_pets(InMemoryStore(index={"embed": DeterministicFakeEmbedding(size=16), "fields": ["fact"]}))
    assert keys(asyncio.run(store.asearch(ANN, query="a cat", limit=1))) == ["cat"]


def test_an_async_caller_gets_the_async_form_on_its_own_loop(new_store):
    loops = []

    class Both(Sync):
        async def aembed_documents(self, texts):
            loops.append(asyncio.get_running_loop())
            return embed(texts)

    async def main():
        await new_store(index={**INDEX, "embed": Both()}).aput(ANN, "k", {"fact": "cat"})
        assert loops == [asyncio.get_running_loop()]

    asyncio.run(main())


def test_a_sync_embedder_does_not_block_the_loop():
    threads = []

    def note_thread(texts):
        threads.append(threading.current_thread())
        return embed(texts)

    asyncio.run(InMemoryStore(index={"embed": note_thread}).aput(ANN, "k", {}))
    assert threads != [threading.current_thread()]


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ([[1, 2]], "2 numbers, but 'dims' is 3"),
        ([], r"0 vector\(s\) for 1 text"),
        ([1, 2, 3], "list of finite numbers"),
        ([[1, 2, float("nan")]], "list of finite numbers"),
        (None, "list of vectors"),
    ],
)
def test_a_bad_vector_is_refused_and_nothing_is_stored(result, words):
    store = InMemoryStore(index={**INDEX, "embed": lambda texts: result})
    with pytest.raises(ValueError, match=words):
        store.put(ANN, "k", {"fact": "cat"})
    assert store.get(ANN, "k") is None


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ({"dims": 3}, "needs 'embed'"),
        (embed, "takes a dict"),
        ({"embed": "openai:text-embedding-3-small"}, "init_embeddings"),
        ({**INDEX, "dims": "3"}, "'dims' is how many"),
        ({**INDEX, "fields": "fact"}, "list of paths"),
        ({**INDEX, "fields": ["a[x]"]}, "not a path"),
        ({**INDEX, "distance_type": "l2"}, "cosine"),
    ],
)
def test_a_bad_index_is_refused_before_a_file_is_made(tmp_path, index, words):
    with pytest.raises((TypeError, ValueError), match=words):
        SqliteStore(tmp_path / "a.db", index=index)
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_setting_is_reported():
    with pytest.warns(UserWarning, match="'field' has no effect. Did you mean 'fields'"):
        InMemoryStore(index={"embed": embed, "field": ["fact"]})


@pytest.mark.parametrize(
    "act", [lambda store: store.search(ANN, query="cat"), lambda store: store.put(ANN, "k", {}, index=["fact"])]
)
def test_a_store_without_an_index_says_so(act):
    with pytest.warns(UserWarning, match="has no index") as seen:
        act(InMemoryStore())
    assert seen[0].filename == __file__


def test_a_store_without_an_index_cannot_reindex():
    with pytest.raises(ValueError, match="has no index"):
        InMemoryStore().reindex()


def test_a_store_without_an_index_loads_none_of_this():
    code = "import sys, toolbind; toolbind.SqliteStore(':memory:').put(('a',), 'k', {}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"toolbind.store.index", "toolbind.databases.aiosqlite", "numpy", "asyncio"}.isdisjoint(loaded)


# Items that were stored in another way


def test_vectors_outlast_the_store(open_store):
    with_pets(open_store(index=INDEX))
    recorder = Recorder()
    assert keys(open_store(index={**INDEX, "embed": recorder}).search(ANN, query="cat")) == ["cat", "both", "dog"]
    assert recorder.calls == [["cat"]]


@pytest.mark.parametrize("earlier", [None, {"embed": wider, "dims": 4}], ids=["no index", "other dims"])
def test_earlier_items_come_last_with_a_warning_until_they_are_embedded(open_store, earlier):
    with_pets(open_store(index=earlier))
    store = open_store(index=INDEX)
    store.put(ANN, "new", {"fact": "dog dog"})
    with pytest.warns(UserWarning, match=r"3 item.*reindex"):
        found = store.search(ANN, query="cat")
    assert [item.score is None for item in found] == [False, True, True, True]
    before = store.get(ANN, "cat")
    assert store.reindex() == 3
    assert keys(store.search(ANN, query="cat")) == ["cat", "both", "dog", "new"]
    assert store.get(ANN, "cat") == before
    assert store.reindex() == 0


def test_reindexing_learns_the_dims(open_store):
    with_pets(open_store(index=INDEX))
    assert open_store(index={"embed": embed}).reindex() == 0


def test_reindexing_keeps_to_the_prefix(open_store):
    with_pets(open_store())
    assert asyncio.run(open_store(index=INDEX).areindex((*ANN, "old"))) == 1


def test_forced_reindexing_keeps_what_each_put_chose(new_store):
    recorder = Recorder()
    store = new_store(index={**INDEX, "embed": recorder})
    store.put(ANN, "a", {"fact": "usual"})
    store.put(ANN, "b", {"fact": "no", "note": "chosen"}, index=["note"])
    store.put(ANN, "c", {"fact": "private"}, index=False)
    recorder.calls.clear()
    store.reindex(force=True)
    assert recorder.calls == [["usual", "chosen"]]


def test_reindexing_leaves_alone_what_changed_meanwhile(new_store):
    changes = []

    def embed_slowly(texts):
        while changes:
            changes.pop()()
        return embed(texts)

    store = with_pets(new_store(index={**INDEX, "embed": embed_slowly}))
    changes += [lambda: store.put(ANN, "cat", {"fact": "a dog"}), lambda: store.delete(ANN, "dog")]
    store.reindex(force=True)
    assert keys(store.search(ANN, query="cat")) == ["both", "cat"]


def test_a_write_without_the_index_does_not_leave_the_old_score(open_store):
    store = with_pets(open_store(index=INDEX))
    open_store().put(ANN, "cat", {"fact": "a dog"})
    with pytest.warns(UserWarning, match="1 item"):
        assert scores(store.search(ANN, query="cat"))["cat"] is None


def test_a_delete_without_the_index_removes_the_vectors(open_store):
    with_pets(open_store(index=INDEX))
    open_store().delete(ANN, "cat")
    assert count_vectors(open_store.address) == 2


def test_racing_writers_leave_each_value_with_its_own_vector(new_store):
    store = new_store(index=INDEX)

    def work(n):
        store.put(ANN, str(n % 2), [{"fact": "cat"}, {"fact": "dog"}, None][n % 3])
        store.reindex(force=True)
        return store.search(ANN, query="cat")

    with ThreadPoolExecutor(4) as pool:
        found = [item for items in pool.map(work, range(36)) for item in items]
    assert {(item.value["fact"], round(item.score)) for item in found} == {("cat", 1), ("dog", 0)}
