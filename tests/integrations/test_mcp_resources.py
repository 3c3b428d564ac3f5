"""A server's resources and prompts, and the pages of its lists."""

import asyncio
import base64

import pytest
from support.hosted_mcp import PNG
from support.scripted_mcp import INFO, http_server
from support.server import Reply, Server

from toolbind import MultiServerMCPClient, ToolbindError


@pytest.fixture(scope="module", params=["newer", "older"])
def client(request, site):
    with MultiServerMCPClient({"shop": {"url": f"{site}/{request.param}/mcp"}}) as client:
        yield client


@pytest.fixture(params=["sync", "async"])
def ask(request, client):
    def ask(method, *args, **options):
        if request.param == "sync":
            return getattr(client, f"{method}_sync")(*args, **options)
        return asyncio.run(getattr(client, method)(*args, **options))

    return ask


def test_all_resources_come_as_text_or_bytes(ask):
    found = [(blob.metadata["uri"], blob.mimetype, blob.data) for blob in ask("get_resources", "shop")]
    assert found == [("shop://menu", "text/plain", "Thé: 3 €"), ("shop://logo", "image/png", PNG)]


@pytest.mark.parametrize("uris", ["shop://orders/7", ["shop://orders/7"]])
def test_a_resource_by_its_uri(ask, uris):
    assert [blob.as_string() for blob in ask("get_resources", "shop", uris=uris)] == ["Order 7"]


def test_either_kind_can_be_had_as_bytes(client):
    assert [blob.as_bytes() for blob in client.get_resources_sync()] == ["Thé: 3 €".encode(), PNG]


def test_the_list_has_resources_and_templates(ask):
    found = [(each["server"], each.get("uri") or each["uriTemplate"]) for each in ask("list_resources")]
    assert found == [("shop", "shop://menu"), ("shop", "shop://logo"), ("shop", "shop://orders/{number}")]


def test_a_prompt_is_messages(ask):
    messages = ask("get_prompt", "shop", "review", arguments={"dish": "soup", "stars": 5})
    picture = {"type": "image", "base64": base64.b64encode(PNG).decode(), "mime_type": "image/png"}
    found = [(each.type, each.content) for each in messages]
    assert found == [("human", "Give soup 5 stars."), ("ai", "Show me."), ("human", [picture])]


def test_the_list_of_prompts_has_their_arguments(ask):
    (prompt,) = ask("list_prompts", "shop")
    assert [(each["name"], each["required"]) for each in prompt["arguments"]] == [("dish", True), ("stars", False)]


@pytest.mark.parametrize(
    ("method", "args", "options", "words"),
    [
        (
            "get_resources",
            ["shop"],
            {"uris": "shop://none"},
            "resource 'shop://none' of the MCP server 'shop'",
        ),
        ("get_prompt", ["shop", "none"], {}, "get the prompt 'none' of the MCP server 'shop'"),
        ("get_prompt", ["shop", "review"], {}, "dish"),
        ("get_prompt", ["shoe", "review"], {}, "Did you mean 'shop'"),
    ],
)
def test_an_error_names_what_was_asked_for(ask, method, args, options, words):
    with pytest.raises(ToolbindError, match=words):
        ask(method, *args, **options)


def test_a_uri_needs_its_server_where_there_are_several(site):
    client = MultiServerMCPClient({name: {"url": f"{site}/newer/mcp"} for name in "ab"})
    with pytest.raises(ToolbindError, match="name the server"):
        client.get_resources_sync(uris="shop://menu")


@pytest.mark.parametrize("method", ["get_resources_sync", "list_resources_sync", "list_prompts_sync"])
def test_a_server_with_only_tools_has_none(method):
    with http_server() as server, MultiServerMCPClient({"one": {"url": server.url}}) as client:
        assert getattr(client, method)() == []


def paged_server(kind, pages):
    """`pages` has, for each cursor, the name of the page's one entry and the next cursor."""

    def reply(request):
        if request.method != "POST":
            return Reply(status=405)
        if "id" not in request.json:
            return Reply(status=202)
        return Reply({"jsonrpc": "2.0", "id": request.json["id"], **outcome(request.json)})

    def outcome(message):
        if message["method"] == "initialize":
            return {"result": {**INFO, "capabilities": {kind: {}}}}
        if message["method"] != f"{kind}/list":
            return {"error": {"code": -32601, "message": "No such method"}}
        cursor = message.get("params", {}).get("cursor")
        if cursor not in pages:
            return {"error": {"code": -32602, "message": "No such cursor"}}
        name, following = pages[cursor]
        entry = {"name": name, "uri": f"shop://{name}", "inputSchema": {"type": "object"}}
        return {"result": {kind: [entry], "nextCursor": following}}

    return Server(always=reply)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", ["tools", "resources", "prompts"])
@pytest.mark.parametrize(
    "pages",
    [
        pytest.param({None: ("a", "2"), "2": ("b", None)}, id="plain"),
        pytest.param({None: ("a", ""), "": ("b", None)}, id="an empty cursor leads on"),
        pytest.param({None: ("a", "2"), "2": ("b", ""), "": ("a", "2")}, id="an empty cursor starts again"),
        pytest.param({None: ("a", "2"), "2": ("b", "")}, id="an empty cursor is refused"),
        pytest.param({None: ("a", "2"), "2": ("b", "2")}, id="a cursor repeats"),
    ],
)
def test_each_page_is_read_once(kind, pages):
    with paged_server(kind, pages) as server, MultiServerMCPClient({"one": {"url": server.url}}) as client:
        if kind == "tools":
            names = [each.name for each in client.get_tools_sync()]
        else:
            names = [each["name"] for each in getattr(client, f"list_{kind}_sync")()]
    assert names == ["a", "b"]
