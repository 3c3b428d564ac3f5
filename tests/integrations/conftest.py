import pytest
from support import hosted_mcp


@pytest.fixture(scope="session")
def site():
    """The address of the hosted MCP servers."""
    with hosted_mcp.site() as address:
        yield address
