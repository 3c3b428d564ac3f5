import pytest
from support.postgres import new_database

from toolbind import InMemoryStore, PostgresStore, SqliteStore

POSTGRES = pytest.param("postgres", marks=pytest.mark.live)


@pytest.fixture
def opened():
    stores = []
    yield stores
    for store in stores:
        store.close()


def opener(kind, folder, opened):
    if kind == "memory":
        return InMemoryStore
    cls, address = (SqliteStore, folder / "store.db") if kind == "sqlite" else (PostgresStore, new_database())

    def open_store(**options):
        opened.append(cls.from_conn_string(address, **options))
        return opened[-1]

    open_store.address = address
    return open_store


@pytest.fixture(params=["memory", "sqlite", POSTGRES])
def new_store(request, tmp_path, opened):
    """Makes a store of each kind, with the options given."""
    return opener(request.param, tmp_path, opened)


@pytest.fixture(params=["sqlite", POSTGRES])
def open_store(request, tmp_path, opened):
    """Each call opens the same database again."""
    return opener(request.param, tmp_path, opened)
