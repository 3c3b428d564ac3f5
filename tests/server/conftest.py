import pytest
from support.team import bank_server, desk  # noqa: F401


@pytest.fixture(scope="module")
def server():
    with bank_server() as client:
        yield client


@pytest.fixture
def sdk(server):
    return server.sdk
