"""One odd tool on an MCP server spoils neither the list nor the run."""

import pytest
from support.scripted_mcp import DONE, calls_to, http_server, listed
from support.server import Server, calls, text

from toolbind import MultiServerMCPClient, ScriptedModel, create_agent

OBJECT = {"type": "object"}


def names_on(tools, **settings):
    with http_server(tools) as server, MultiServerMCPClient({"one": {"url": server.url, **settings}}) as client:
        return [each.name for each in client.get_tools_sync()]


def result_of(tools, args=None, outcome=DONE):
    """What an agent's model is told of its call to the first tool."""
    with http_server(tools, outcome) as server, MultiServerMCPClient({"one": {"url": server.url}}) as client:
        model = ScriptedModel([{"name": tools[0]["name"], "args": args or {}}, "Done."])
        return create_agent(model, client.get_tools_sync()).invoke("Go.")["messages"][2]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("odd", "no usable name.*'odd'"),
        ({"inputSchema": OBJECT}, "no usable name"),
        ({"name": " ", "inputSchema": OBJECT}, "no usable name"),
        ({"name": 7, "inputSchema": OBJECT}, "no usable name.*7"),
        ({"name": "good", "inputSchema": OBJECT}, "'good'.*listed twice"),
        ({"name": "odd", "inputSchema": {"type": "string"}}, "'odd'.*left out"),
        ({"name": "odd", "inputSchema": "object"}, "'odd'.*left out"),
        ({"name": "odd", "inputSchema": []}, "'odd'.*left out"),
    ],
)
def test_a_tool_that_cannot_be_called_is_left_out(entry, words):
    with pytest.warns(UserWarning, match=words):
        assert names_on([*listed("good"), entry, *listed("last")]) == ["good", "last"]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"inputSchema": None},
        {"inputSchema": OBJECT, "description": ["Words"]},
        {"inputSchema": OBJECT, "annotations": "safe"},
        {"inputSchema": OBJECT, "outputSchema": "text"},
        {"inputSchema": {**OBJECT, "properties": []}},
        {"inputSchema": {**OBJECT, "required": None}},
        {"inputSchema": {**OBJECT, "properties": {"n": "integer"}}},
        {"inputSchema": {**OBJECT, "properties": {"n": {"type": "int"}}}},
        {"inputSchema": {**OBJECT, "properties": {"n": {"type": "integer", "required": True}}}},
        {"inputSchema": {**OBJECT, "properties": {"n": {"type": "integer", "minimum": "0"}}}},
        {"inputSchema": {**OBJECT, "properties": {"n": {"anyOf": {"type": "integer"}}}}},
    ],
    ids=str,
)
def test_a_tool_with_a_faulty_part_runs_with_a_warning(fields):
    with pytest.warns(UserWarning, match="The tool 'odd' of the MCP server 'one'"):
        assert result_of([{"name": "odd", **fields}], {"n": 1}).content == "done"


def test_the_sound_parts_of_a_faulty_schema_are_still_checked():
    schema = {"properties": {"n": {"type": "integer", "required": True}}}
    with pytest.warns(UserWarning, match="'required'"):
        assert "expected integer" in result_of([{"name": "odd", "inputSchema": schema}], {"n": "many"}).content


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "fields",
    [
        {"inputSchema": {}},
        {"inputSchema": {"type": ["object", "null"]}},
        {"inputSchema": OBJECT, "outputSchema": {"type": "array"}},
        {"inputSchema": OBJECT, "outputSchema": {**OBJECT, "$ref": "#/nowhere"}},
        {"inputSchema": OBJECT, "icons": 3, "annotations": {"readOnlyHint": "maybe"}},
    ],
    ids=str,
)
def test_what_does_not_bear_on_a_call_needs_no_warning(fields):
    assert result_of([{"name": "odd", **fields}]).content == "done"


def test_a_tuple_in_the_old_form_is_checked():
    schema = {"properties": {"at": {"type": "array", "items": [{"type": "integer"}]}}}
    assert "expected integer" in result_of([{"name": "odd", "inputSchema": schema}], {"at": ["top"]}).content


@pytest.mark.parametrize("name", ["files/read all", "2fa.códe", "天気", "x" * 200])
def test_a_strange_name_reaches_the_model_and_comes_back(name):
    def call_it(request):
        return calls((request.json["tools"][0]["function"]["name"], {}))

    with (
        http_server(listed(name)) as server,
        MultiServerMCPClient({"one": {"url": server.url}}) as client,
        Server(call_it, text("Done.")) as provider,
    ):
        create_agent(provider.model(), client.get_tools_sync()).invoke("Go.")
    assert [call["params"]["name"] for call in calls_to(server)] == [name]


def test_a_prefix_that_makes_two_names_equal_leaves_one_out():
    with (
        http_server(listed("add", "b_add")) as first,
        http_server(listed("add")) as second,
        MultiServerMCPClient({"a": {"url": first.url}, "b": {"url": second.url}}) as client,
        pytest.warns(UserWarning, match="'add' of the MCP server 'b' is left out"),
    ):
        assert [each.name for each in client.get_tools_sync()] == ["a_add", "b_add"]


def test_approval_may_name_a_tool_that_is_left_out():
    with pytest.warns(UserWarning, match="'odd'"):
        assert names_on([*listed("good"), {"name": "odd", "inputSchema": 1}], approval=["odd"]) == ["good"]


@pytest.mark.parametrize(
    ("result", "content"),
    [
        ({}, ""),
        ({"content": "Paid"}, "Paid"),
        ({"content": ["Paid", {"text": "twice"}]}, "Paid\ntwice"),
        ({"content": [{"type": "text", "text": {"paid": 1}}]}, '{"paid": 1}'),
        ({"content": [{"type": "json", "json": 1}]}, '{"type": "json", "json": 1}'),
        ({"content": [{"type": "image"}]}, "[Not shown: image]"),
        ({"content": [], "structuredContent": [1, 2]}, "[1, 2]"),
        ({"paid": True}, '{"paid": true}'),
    ],
    ids=str,
)
def test_a_result_that_breaks_the_protocol_is_still_the_result(result, content, caplog):
    message = result_of(listed("odd"), outcome={"result": result})
    assert message.status == "success"
    assert message.content == content
    assert "The tool 'odd' of the MCP server 'one'" in caplog.text


@pytest.mark.parametrize(("kind", "data"), [("image/svg+xml", "PHN2Zy8+"), ("image/png", "not base64!")])
def test_an_image_that_providers_would_refuse_is_only_named(kind, data):
    outcome = {"result": {"content": [{"type": "image", "mimeType": kind, "data": data}]}}
    assert result_of(listed("odd"), outcome=outcome).content == f"[Not shown: image {kind}]"


def test_an_error_with_only_structured_content_is_told():
    outcome = {"result": {"content": [], "structuredContent": {"why": "quota"}, "isError": True}}
    assert result_of(listed("odd"), outcome=outcome).content == '{"why": "quota"}'
