import re
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import jsonschema
import pytest
from support.serving import TOKEN, Client, refusal, serve_command, serving

import toolbind.server
from toolbind import InMemorySaver, ScriptedModel, SqliteSaver, create_agent, create_app
from toolbind.server.wire import MAX_BODY, MAX_DEPTH

SOURCE = Path(toolbind.server.__file__).parent


def agent(saver=None):
    return create_agent(ScriptedModel(lambda messages: "Hello"), checkpointer=saver or InMemorySaver())


@pytest.fixture(scope="module")
def client():
    with serving(agent()) as client:
        yield client


def operations(client):
    paths = client.document["paths"].items()
    return {(method.upper(), path): each[method] for path, each in paths for method in each if method != "parameters"}


def test_the_openapi_document_lists_exactly_the_routes_and_error_codes(client):
    routes = {(each.method, each.path): each.handler.__name__ for each in create_app(agent(), token="x").operations}
    assert routes == {key: operation["operationId"] for key, operation in operations(client).items()}
    assert len(set(routes.values())) == len(routes)
    schemas = client.document["components"]["schemas"]
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    source = "".join(file.read_text() for file in SOURCE.rglob("*.py"))
    used = {*re.findall(r'\b[45]\d\d,\s+"(\w+)"', source), "method_not_allowed"}
    assert used == set(schemas["Error"]["properties"]["error"]["properties"]["code"]["enum"])
    assert client.document["info"]["version"] == toolbind.__version__


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xe9"])
def test_every_api_route_needs_the_token(client, header):
    for (method, path), operation in operations(client).items():
        url = f"{re.sub(r'{[a-z_]+}', '1', path)}?token={TOKEN}"
        response = client.request(method, url, headers={"authorization": header, "x-api-key": header})
        assert (
            (path not in ("/health", "/ok", "/info")) == ("security" not in operation) == (response.status_code == 401)
        )
    assert refusal(client.get("/%61pi/threads", headers={"authorization": header})) == (404, "not_found")


@pytest.fixture
def command(tmp_path):
    (tmp_path / "graph.py").write_text(
        "from toolbind import ScriptedModel, create_agent\ngraph = create_agent(ScriptedModel(lambda messages: 'Hi'))"
    )
    options = ["--allow-host", "Agents.Example:443", "--allow-origin", "http://localhost:3000"]
    with serve_command("graph.py", *options, cwd=tmp_path, TOOLBIND_TOKEN=TOKEN) as (_, url), Client(url) as client:
        yield client


def test_foreign_hosts_and_origins_are_refused(command):
    client = command
    for host in ("evil.example", "localhost.evil.example", "localhost@evil.example", "127.0.0.1:x", "10.1.2.3", ""):
        for path in ("/", "/health", "/api/threads"):
            assert refusal(client.get(path, headers={"host": host})) == (403, "foreign_host")
    for origin in ("https://evil.example", "null", "http://127.0.0.1:1", f"{client.url.rstrip('/')}.evil.example"):
        assert refusal(client.run({"input": "Hi"}, "foreign", headers={"origin": origin})) == (403, "foreign_origin")
    assert refusal(client.get("/api/threads/foreign")) == (404, "not_found")
    for host in ("LOCALHOST:9", "[::1]:8000", "agents.example"):
        assert client.get("/api/threads", headers={"host": host, "origin": f"https://{host}"}).status_code == 200
    assert client.get("/api/threads", headers={"origin": "http://localhost:3000"}).status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        (b"", 400, "bad_json"),
        (b'{"input": "Hi"', 400, "bad_json"),
        (b'{"input": "\xff"}', 400, "bad_json"),
        (b'{"input": NaN}', 400, "bad_json"),
        (b'{"input": "a", "input": "b"}', 400, "bad_json"),
        (b'{"input": %s}' % (b"[" * MAX_DEPTH + b"]" * MAX_DEPTH), 400, "bad_json"),
        (b"[" * 100_000, 400, "bad_json"),
        (b'"Hi"', 422, "bad_body"),
        (b"{}", 422, "bad_body"),
        (b'{"input": null}', 422, "bad_body"),
        (b'{"inptu": "Hi"}', 422, "bad_body"),
        (b'{"input": "Hi", "continue": true}', 422, "bad_body"),
        (b'{"continue": 1}', 422, "bad_body"),
        (b'{"input": 5}', 422, "bad_input"),
        (b'{"input": []}', 422, "bad_input"),
        (b'{"input": [5]}', 422, "bad_input"),
        (b'{"input": {"mesages": []}}', 422, "bad_input"),
        (b'{"input": {"messages": 5}}', 422, "bad_input"),
        (b'{"input": [{"role": "user", "content": 5}]}', 422, "bad_input"),
        (b'{"input": [{"role": "user", "content": [5]}]}', 422, "bad_input"),
        (b'{"input": {"messages": [{"role": "ai", "content": "", "tool_calls": [5]}]}}', 422, "bad_input"),
        (b'{"continue": true}', 404, "not_found"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_a_bad_body_is_refused_and_stores_nothing(client, body, status, code):
    assert refusal(client.post("/api/threads/bad/runs", content=body)) == (status, code)
    assert "bad" not in [thread["id"] for thread in client.get("/api/threads").json()["threads"]]


def test_a_large_body_is_refused_with_or_without_its_length(client):
    for content in (b" " * (MAX_BODY + 1), (b" " * 65536 for _ in range(MAX_BODY // 65536 + 1))):
        assert refusal(client.post("/api/threads/large/runs", content=content)) == (413, "too_large")


@pytest.mark.parametrize("name", ["a/b", "a/runs", "../x", "100%", "%2F", "a b?c#d&e", "한글 é", "<b>'\"", "x" * 500])
def test_a_thread_id_may_hold_any_printable_character(client, name):
    assert client.run({"input": "Hi"}, name).json()["id"] == name == client.thread(name)["id"]
    assert [thread["id"] for thread in client.get("/api/threads?limit=1").json()["threads"]] == [name]


def test_bad_addresses_get_json_errors(client):
    for name in ("%00", "a%0Ab", "%FF", "x" * 501):
        assert refusal(client.get(f"/api/threads/{name}")) == (422, "bad_thread_id")
    for limit in ("0", "-1", "1001", "many"):
        assert refusal(client.get(f"/api/threads?limit={limit}")) == (422, "bad_limit")
    for path in ("/api/nothing", "/api/threads/", "/page/..%2Fapp.py", "/page/nothing.js"):
        assert refusal(client.get(path)) == (404, "not_found")
    assert refusal(client.put("/api/threads")) == (405, "method_not_allowed")
    assert client.get("/api/threads/t/runs").headers["allow"] == "POST"


def test_the_page_needs_no_token_and_may_load_only_its_own_files(client):
    with httpx2.Client(base_url=client.url, trust_env=False) as browser:
        page = browser.get("/")
        assert page.headers["content-type"].startswith("text/html")
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy and not re.search(r"unsafe|\*|(?<!data):", policy)
        for link in re.findall(r'(?:src|href)="([^"]+)"', page.text):
            assert link.startswith("page/") and browser.get(f"/{link}").status_code == 200


def test_a_damaged_thread_hides_no_other_and_health_follows_the_database(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        for name in ("damaged", "whole"):
            agent(saver).invoke("Hi", {"configurable": {"thread_id": name}})
    with closing(sqlite3.connect(tmp_path / "db")) as database, database:
        database.execute("UPDATE toolbind_records SET crc = 0 WHERE thread = 1 AND seq = 2")
    with SqliteSaver(tmp_path / "db") as saver, serving(agent(saver)) as client:
        listed = {thread["id"]: thread["status"] for thread in client.get("/api/threads").json()["threads"]}
        assert listed == {"damaged": "failed", "whole": "idle"}
        assert refusal(client.get("/api/threads/damaged")) == (503, "storage_failed")
        assert client.delete("/api/threads/damaged").status_code == 204
        assert client.get("/health").json() == {"status": "ok"}
        saver.close()
        assert refusal(client.get("/health")) == (503, "storage_failed")
        assert str(tmp_path) not in client.get("/health").text
