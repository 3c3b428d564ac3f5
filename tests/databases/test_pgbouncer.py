"""The saver and the store behind a real PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from psycopg_pool import ConnectionPool
from support.office import answer, approve, clerk
from support.postgres import Postgres, behind_pgbouncer, need_postgres

from toolbind import PostgresSaver, PostgresStore, StorageError

pytestmark = pytest.mark.live

SOURCES = {
    "url": lambda url, stack: url,
    "connection": lambda url, stack: stack.enter_context(psycopg.connect(url, autocommit=True)),
    "pool": lambda url, stack: stack.enter_context(ConnectionPool(url, kwargs={"prepare_threshold": 0})),
}


@pytest.fixture(scope="module")
def server():
    need_postgres()
    with Postgres() as started:
        yield started


@pytest.fixture
def direct(server):
    return server.new_database()


@pytest.fixture
def pooled(server, direct):
    with behind_pgbouncer(server, direct) as url:
        yield url


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_two_savers_and_a_store_share_two_server_connections(pooled, source):
    ran = []
    people = [f"person-{number}" for number in range(24)]
    with ExitStack() as stack:
        savers = [stack.enter_context(PostgresSaver(source(pooled, stack))) for _ in range(2)]
        store = stack.enter_context(PostgresStore(source(pooled, stack)))
        one, other = (clerk(ran, approval=True, checkpointer=saver) for saver in savers)

        def settle(who):
            config = {"configurable": {"thread_id": who}}
            paid = answer(other.invoke(approve(one.invoke(who, config)), config))
            store.put(("paid",), who, {"text": paid})
            return store.get(("paid",), who).value["text"]

        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(settle, people)) == [f"paid {who}" for who in people]
    assert sorted(ran) == sorted(people)


def test_a_search_path_that_the_database_sets_is_used(server, direct):
    with psycopg.connect(direct, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA app; ALTER DATABASE {admin.info.dbname} SET search_path = app, public")
        with behind_pgbouncer(server, direct) as pooled, psycopg.connect(pooled) as connection:
            PostgresSaver(connection).close()
        assert admin.execute("SELECT count(*) FROM app.toolbind_threads").fetchone() == (0,)


def test_options_that_a_pooler_refuses_come_with_the_remedy(pooled):
    with pytest.raises(StorageError, match="ALTER ROLE"):
        PostgresSaver(f"{pooled}?options=-csearch_path%3Dapp")


def test_statements_are_still_prepared_without_a_pooler(direct):
    with ConnectionPool(direct, min_size=1, max_size=1) as pool, PostgresSaver(pool) as saver:
        for _ in range(3):
            clerk([], checkpointer=saver).invoke("ana", {"configurable": {"thread_id": "1"}})
        with pool.connection() as connection:
            assert connection.execute("SELECT count(*) > 0 FROM pg_prepared_statements").fetchone() == (True,)
