"""The project in tests/server/team, served in this process, with LangGraph's own client."""

import runpy
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from langgraph_sdk.client import SyncLangGraphClient

from support.serving import TOKEN, serving, until
from toolbind import InMemorySaver, InMemoryStore

TEAM = Path(__file__).parents[1] / "server" / "team"
APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}

BANK = runpy.run_path(str(TEAM / "bank.py"))


def sdk_for(url, user=None):
    """As `get_sync_client` makes it, but with no certificates to load."""
    headers = {"authorization": f"Bearer key-of-{user}"} if user else {"x-api-key": TOKEN}
    return SyncLangGraphClient(httpx.Client(base_url=url, headers=headers, timeout=30, trust_env=False, verify=False))


@contextmanager
def bank_server(graphs=None, **options):
    """Gives the plain client. Its `sdk` is LangGraph's."""
    graphs = graphs or {"agent": BANK["graph"], "per-run": BANK["build"]}
    options = {"checkpointer": InMemorySaver(), "store": InMemoryStore(), **options}
    with serving(graphs, **options) as client, sdk_for(client.url) as sdk:
        client.sdk = sdk
        yield client


class Desk:
    """The bank's folder."""

    def __init__(self, folder):
        self.folder = folder

    @property
    def paid(self):
        ledger = self.folder / "paid"
        return [int(line) for line in ledger.read_text().split()] if ledger.exists() else []

    def reached(self, gate):
        until((self.folder / f"at-{gate}").exists)

    def open(self, gate):
        (self.folder / gate).touch()


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("BANK_FOLDER", str(tmp_path))
    return Desk(tmp_path)


def say(text):
    return {"messages": [{"type": "human", "content": text}]}


def texts(values):
    return [message["content"] for message in values["messages"] if message["content"]]


def new_thread(sdk, *messages, **options):
    thread_id = sdk.threads.create(**options)["thread_id"]
    for text in messages:
        sdk.runs.wait(thread_id, "agent", input=say(text))
    return thread_id


def said(sdk, thread_id):
    return texts(sdk.threads.get_state(thread_id)["values"])


def status_of(sdk, run):
    return sdk.runs.get(run["thread_id"], run["run_id"])["status"]


@contextmanager
def refused(status, words=""):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        yield
    assert caught.value.response.status_code == status
    assert words in caught.value.response.json()["detail"]
