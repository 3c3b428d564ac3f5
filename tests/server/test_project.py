"""The commands on a langgraph.json."""

import json
import os
import shutil
import subprocess
import sys

import httpx2
import pytest
from support.serving import serve_command
from support.team import TEAM, new_thread, refused, said, say, sdk_for, texts

from toolbind.cli import main

WEB = """
from contextlib import asynccontextmanager
from fastapi import FastAPI, Request

@asynccontextmanager
async def lifespan(app):
    yield {"greeting": "Welcome"}

app = FastAPI(lifespan=lifespan)

@app.get("/{anything}")
def hello(request: Request):
    return request.state.greeting

def embed(texts):
    return [[text.count("rice"), 1.0] for text in texts]
"""


@pytest.fixture
def project(tmp_path):
    """Writes the file with these keys changed, and gives its path."""
    shutil.copytree(TEAM, tmp_path / "team")
    file = tmp_path / "team" / "langgraph.json"

    def write(**keys):
        file.write_text(json.dumps(json.loads(file.read_text()) | keys))
        return str(file)

    return write


def toolbind(*words, cwd):
    return subprocess.run([sys.executable, "-m", "toolbind", *words], cwd=cwd, capture_output=True, text=True)


@pytest.mark.slow
def test_serve_takes_its_graphs_env_auth_store_and_routes_and_run_shares_its_threads(project, tmp_path):
    (tmp_path / "team" / "web.py").write_text(WEB)
    (tmp_path / "team" / "prod.env").write_text("BANK_NAME=Hill Bank\n")
    (tmp_path / ".env").write_text("BANK_NAME=Not this one\n")
    file = project(
        env="prod.env",
        auth={"path": "./users.py:auth", "openapi": {"security": []}},
        store={"index": {"embed": "./web.py:embed", "dims": 2}},
        http={"app": "web:app", "mount_prefix": "/v1", "cors": {"allow_origins": ["http://localhost:3000"]}},
    )
    with serve_command(file, cwd=tmp_path) as (_, url), sdk_for(url, "ann") as ann, sdk_for(url, "staff") as staff:
        assert url.endswith("/v1/")
        assert ann.assistants.get("agent")["description"] == "Pays bills"
        assert said(ann, new_thread(ann, "whoami"))[-1] == "ann of sales"
        assert texts(ann.runs.wait(None, "per-run", input=say("Hi")))[-1] == "Hello from Hill Bank"
        for food in ("rice", "beans"):
            ann.store.put_item(["likes"], food, {"food": food})
        assert ann.store.search_items([], query="rice")["items"][0]["key"] == "rice"
        page = {"headers": {"origin": "http://localhost:3000"}, "trust_env": False}
        assert httpx2.get(f"{url}hello", **page).json() == "Welcome"
        assert httpx2.get(f"{url}ok", **page).json() == {"ok": True}

        ran = toolbind("run", f"{file}:per-run", "Hi", "--thread", "by-command", cwd=tmp_path)
        assert ran.stdout == "Hello from Hill Bank\n"
        assert said(staff, "by-command") == ["Hi", "Hello from Hill Bank"]
        with refused(404):
            ann.threads.get("by-command")


@pytest.mark.slow
def test_run_asks_which_graph_and_chat_takes_the_only_one(project, tmp_path):
    assert "langgraph.json:per-run" in toolbind("run", project(), "Hi", cwd=tmp_path).stderr
    words = [sys.executable, "-m", "toolbind", "chat", project(graphs={"agent": "bank:graph"})]
    assert "You said Hi" in subprocess.run(words, cwd=tmp_path, input="Hi\n", capture_output=True, text=True).stdout


@pytest.mark.slow
def test_a_providers_embedder_comes_from_langchain(project, tmp_path):
    env = {"OPENAI_API_KEY": "test", "OPENAI_BASE_URL": "http://127.0.0.1:1"}  # No text is embedded
    file = project(env=env, store={"index": {"embed": "openai:text-embedding-3-small", "dims": 1536}})
    assert toolbind("run", f"{file}:agent", "Hi", cwd=tmp_path).stdout == "You said Hi\n"
    project(store={"index": {"embed": "nobody:model"}})
    assert "store.index.embed is 'nobody:model'" in toolbind("run", f"{file}:agent", "Hi", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"encryption": {"path": "./keys.py:encryption"}}, "'encryption' is not implemented"),
        ({"checkpointer": {"ttl": {"default_ttl": 5}}}, "'checkpointer'"),
        ({"store": {"ttl": {"default_ttl": 5}}}, "'store.ttl'"),
        ({"auth": {"path": "./users.py:auth", "cache": {}}}, "'auth.cache'"),
        ({"http": {"cors": {"allow_origin_regex": ".*"}}}, "'http.cors.allow_origin_regex'"),
        ({"http": {"disable_store": True}}, "'http.disable_store': true is not implemented"),
        ({"ui": {"a": "b"}, "webhooks": {"a": "b"}}, "'ui' is not implemented.\n  'webhooks' is not"),
        ({"auth": "./users.py:auth"}, "'auth' must be an object"),
        ({"graphs": {"agent": {"description": "x"}}}, "'graphs.agent.path'"),
        ({"http": {"mount_prefix": "api"}}, "such as /agents"),
        ({"grahps": {"a": "b"}}, "Did you mean 'graphs'"),
        ({"graphs": {}}, "'graphs'"),
        ({"graphs": {"agent": "./agent.ts:graph"}}, "must name a Python object"),
        ({"graphs": {"agent": "./bank.py"}}, "must name a Python object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_implemented_is_refused_by_name(project, capsys, monkeypatch, keys, words):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert main(["serve", project(**keys), "--port", "0", "--db", ":memory:"]) == 1
    assert words in capsys.readouterr().err
