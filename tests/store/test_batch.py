"""`batch`, on every store."""

import asyncio

import langgraph.store.base
import pytest
from langgraph.store.memory import InMemoryStore as Oracle

from toolbind import InMemoryStore, StorageError
from toolbind.store import operations
from toolbind.store.operations import ListNamespacesOp, MatchCondition, PutOp


def plain(result):
    if isinstance(result, list):
        return [plain(each) for each in result]
    return getattr(result, "value", result)


def two_batches(store, ops):
    first = [
        ops.PutOp(("a", "x"), "k", {"n": 0}),
        ops.PutOp(("a", "x"), "k", {"n": 1}),
        ops.GetOp(("a", "x"), "k"),
        ops.PutOp(("a", "y"), "k", {"n": 2}),
    ]
    second = [
        ops.PutOp(("a", "x"), "k", None),
        ops.GetOp(("a", "x"), "k"),
        ops.SearchOp(("a",), {"n": 2}),
        ops.ListNamespacesOp((ops.MatchCondition("prefix", ("a",)), ops.MatchCondition("suffix", ("y",)))),
    ]
    return plain([store.batch(iter(first)), asyncio.run(store.abatch(second)), store.search(())])


@pytest.mark.parametrize("ops", [operations, langgraph.store.base], ids=["ours", "theirs"])
def test_a_batch_gives_what_langgraph_gives(new_store, ops):
    assert two_batches(new_store(), ops) == two_batches(Oracle(), langgraph.store.base)


def test_a_batch_embeds_each_text_once_in_few_calls():
    sizes = []

    def embed(texts):
        sizes.append(len(texts))
        return [[1.0]] * len(texts)

    store = InMemoryStore(index={"embed": embed, "dims": 1})
    store.batch([PutOp(("a",), str(n), {"n": n % 100}) for n in range(200)])
    assert sizes == [96, 4]


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [
        ("get", TypeError, "not str"),
        (PutOp(("a",), "j", {"n": {1}}), StorageError, "not JSON"),
        (PutOp(("a",), "j", {}, ttl=5), NotImplementedError, "never expire"),
        (ListNamespacesOp((MatchCondition("middle", ("a",)),)), ValueError, "one 'prefix'"),
    ],
)
def test_a_bad_operation_stops_the_whole_batch(bad, error, words):
    store = InMemoryStore()
    with pytest.raises(error, match=words):
        store.batch([PutOp(("a",), "k", {}), bad])
    assert store.search(()) == []
