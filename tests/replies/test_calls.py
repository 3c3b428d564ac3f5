"""Structured calls: their arguments, names and ids."""

import json

import pytest
from support.replies import TOOLS, Replay, read_call, runnable

from toolbind import AIMessage, HumanMessage, ScriptedModel, ToolArgumentsError, ToolMessage, tool

OSLO = '{"city": "Oslo", "days": 3}'


def schema_tool(**properties):
    return [{"name": "f", "parameters": {"type": "object", "properties": properties}}]


@pytest.mark.parametrize(
    "written",
    [
        "{'city': 'Oslo', 'days': 3}",
        "{“city”: “Oslo”, “days”: 3}",
        '{city: "Oslo", days: +3,}',
        '{"city": "Oslo", // the capital\n /* three */ "days": 3 # days\n}',
        '{"city": "Oslo"\n "days": 3}',
        '{"city": "Oslo", "days": 3, "days": 3}',
        '{"city": "Oslo", "days": 3.0}',
        '{"city": "Oslo", "days": " 3"}',
        f"```\n{OSLO}\n```",
        f"\ufeff{OSLO};",
        f"{OSLO}}}]",
        f"{OSLO}</tool_call>",
        f"{OSLO}<|call|>",
        f"{OSLO}\nLet me know if that helps!",
        f"{{}}{OSLO}",
        f"{OSLO}{{}}",
        OSLO + OSLO,
        f"[{OSLO}]",
        json.dumps(json.dumps(OSLO)),
        json.dumps("{'city': 'Oslo', 'days': 3,}"),
        OSLO.replace('"', '\\"'),
        f'{{"arguments": {OSLO}}}',
        json.dumps({"name": "get_weather", "arguments": OSLO}),
    ],
)
def test_arguments_with_one_reading_are_repaired_and_noted(written):
    reply = read_call("get_weather", written)
    assert runnable(reply) == f'[["get_weather", {OSLO}]]'
    assert reply.response_metadata["repairs"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"one\n\ttwo"', "one\n\ttwo"),
        (r'"\d+\.\w"', r"\d+\.\w"),
        (r'"C:\Users\me"', r"C:\Users\me"),
        (r'''"it\'s"''', "it's"),
        (r"'\x41\u00e9\ud83d\ude00\n'", "Aé😀\n"),
        ('"""a "b" c"""', 'a "b" c'),
        ('"True, None // /* ,} ```"', "True, None // /* ,} ```"),
    ],
)
def test_a_repair_keeps_what_strings_say(written, meant):
    assert read_call("get_weather", f'{{"city": {written},}}').tool_calls[0]["args"] == {"city": meant}


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ('{"table": "users"', "cut off"),
        ('{"table": "users",', "cut off"),
        ('{"table": "users" // }', "cut off"),
        ('{}{"table": "us', "cut off"),
        ('{"table": "a"}{"table": "a", "wh', "cut off"),
        (json.dumps('{"table": "users", "whe'), "cut off"),
        ('{"table": "a"}{"table": "b"}', "two different"),
        ('[{"table": "a"}, {"table": "b"}]', "not a JSON object"),
        ('{"table": "users"}, "where": "id = 1"}', "expected the end"),
        ('{"table": "users"} where id is seven', "expected the end"),
        ('{"table": "users", ...}', "expected a key"),
        ('{"table": users}', "literal value"),
        ('{"table": "users", "where": }', "literal value"),
        ("{'table': 'it's'}", "backslash"),
        ('{"table": "a" + "b"}', "expected ','"),
        ('{"table": "a" "b"}', "expected ':'"),
        ('{"table": ["a" "b"]}', "expected ','"),
        ('{"table": 1, "table": true}', "twice"),
        ('{"table": NaN}', "literal value"),
        ('{"table": 010}', "literal value"),
        ('{"table": 1.500.000}', "literal value"),
        ('{"table": 1 500}', "expected ','"),
        ('{"table": 1e999}', "too large"),
        (r'{"table": "C:\dir\new"}', "two ways"),
        (r"""{"table": "print('it\'s')"}""", "two ways"),
        ('"users"', "literal value"),
        ("7", "not a JSON object"),
        ('{"table": ' + "[" * 70 + "]" * 70 + "}", "64 levels"),
        ('{"table": ' + "[" * 9000, "64 levels"),
        ('{"table": "' + "x" * 16_000_001 + '"}', "16,000,000"),
        ('{"table": "' + "x" * 2_000_001 + '",}', "2,000,000"),
    ],
    ids=lambda value: value[:40],
)
def test_cut_or_ambiguous_arguments_are_refused_with_the_reason(written, reason):
    reply = read_call("delete_rows", written)
    assert reply.tool_calls == []
    assert reason in reply.invalid_tool_calls[0]["error"]
    assert reply.invalid_tool_calls[0]["args"] == written


@pytest.mark.parametrize("written", ["", " ", None, "null", "[]", '""', "{}"])
def test_no_arguments_are_an_empty_object(written):
    assert runnable(read_call("get_time", written)) == '[["get_time", {}]]'


@pytest.mark.parametrize("finish", ["length", "content_filter", "error", "incomplete"])
@pytest.mark.parametrize("written", ["", "{}"])
def test_a_call_cut_before_its_arguments_never_runs(written, finish):
    assert "cut off" in read_call("get_time", written, finish).invalid_tool_calls[0]["error"]


def test_at_the_token_limit_only_the_last_call_is_in_doubt():
    calls = [("get_weather", OSLO, "a"), ("delete_rows", '{"table": "users"}', "b")]
    reply = Replay(calls=calls, finish="length").bind_tools(TOOLS).invoke("go")
    assert [call["id"] for call in reply.tool_calls] == ["a"]
    assert [(call["id"], call["index"]) for call in reply.invalid_tool_calls] == [("b", 1)]
    assert (
        ScriptedModel([AIMessage(invalid_tool_calls=reply.invalid_tool_calls)])
        .bind_tools(TOOLS)
        .invoke("read again")
        .tool_calls
        == []
    )


def test_a_call_that_a_decoder_gave_up_is_not_repaired():
    call = {"name": "get_weather", "args": '{"city": "Oslo",}', "id": "a", "error": "lost a piece", "final": True}
    reply = ScriptedModel([AIMessage(invalid_tool_calls=[call])]).bind_tools(TOOLS).invoke("go")
    assert reply.tool_calls == []
    assert reply.invalid_tool_calls[0]["error"] == "lost a piece"


@pytest.mark.parametrize(
    "name",
    [
        *(" get_time\n", "`get_time`", "get_time()", "functions.get_time:0", "default_api:get_time", "tools/get_time"),
        *("get_time<|channel|>commentary", "get_time<|channel|>commentary json", "to=functions.get_time"),
        *("<function=get_time>", "get_time</function>", "Get_Time", "getTime", "get-time", "get\\_time"),
        "get_timeget_time",
    ],
)
def test_noise_around_a_name_is_dropped(name):
    assert runnable(read_call(name, "{}")) == '[["get_time", {}]]'


@pytest.mark.parametrize(
    "name",
    ["get_tim", "get_time_2", "admin.get_time", "get_time(zone='UTC')", "get_timeget_weather", "not get_time", ""],
)
def test_another_name_is_refused_with_the_offered_ones(name):
    reply = read_call(name, "{}")
    assert reply.tool_calls == []
    assert "get_weather, write_file" in reply.invalid_tool_calls[0]["error"]


def test_a_name_that_fits_two_tools_is_refused():
    tools = [{"name": "a_b"}, {"name": "a.b"}]
    assert read_call("A-B", "{}", tools=tools).tool_calls == []
    assert runnable(read_call("functions.a.b", "{}", tools=tools)) == '[["a.b", {}]]'


def test_calls_pass_without_bound_tools_and_to_a_providers_own_tool():
    assert runnable(Replay(calls=[("any", "{}", "a")]).invoke("go")) == '[["any", {}]]'
    assert runnable(read_call("bash", '{"x": 1}', tools=[{"type": "bash_1", "name": "bash"}])) == '[["bash", {"x": 1}]]'


@pytest.mark.parametrize("rounds", [1, 20])
def test_ids_are_distinct_from_each_other_and_from_the_history(rounds):
    calls = [("get_time", "{}", "x"), ("get_time", "{", "x"), ("get_time", "{}", None)]
    model = Replay(calls=calls, max_repeats=None).bind_tools(TOOLS)
    history = [HumanMessage("go")]
    for _ in range(rounds + 1):
        history.append(reply := model.invoke(history))
        history += [ToolMessage("", tool_call_id=call["id"]) for call in reply.tool_calls + reply.invalid_tool_calls]
    assert len({message.tool_call_id for message in history if message.type == "tool"}) == 3 * (rounds + 1)
    assert model.invoke("another conversation").tool_calls[0]["id"] == "x"


def test_recovery_can_be_switched_off():
    off = {"recover_tool_calls": False}
    assert read_call("get_weather", '{"city": "Oslo",}', **off).tool_calls == []
    assert read_call("functions.get_time", "{}", **off).tool_calls == []
    assert read_call("get_weather", '{"days": "3"}', **off).tool_calls[0]["args"] == {"days": "3"}


def test_a_well_formed_call_has_no_repairs():
    assert "repairs" not in read_call("get_weather", OSLO).response_metadata


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        ({"type": "array", "items": {"type": "integer"}}, "['1', 2,]", [1, 2]),
        ({"type": "object", "properties": {"on": {"type": "boolean"}}}, '{"on": "True"}', {"on": True}),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "null", None),
        ({"allOf": [{"type": "number"}]}, "1.5", 1.5),
        ({"const": 1}, "1", 1),
        ({"type": ["string", "integer"]}, "3", "3"),
        ({"anyOf": [{"type": "integer"}, {"type": "number"}]}, 3.0, 3.0),
        ({"type": "string"}, "[1]", "[1]"),
        ({"type": "object", "properties": {}}, {"any": "1"}, {"any": "1"}),
        ({"properties": {"a": {}}, "required": ["b"]}, {"b": 1}, {"b": 1}),
    ],
)
def test_values_take_the_schemas_types(schema, written, meant):
    reply = read_call("f", json.dumps({"x": written}), tools=schema_tool(x=schema))
    assert runnable(reply) == json.dumps([["f", {"x": meant}]])


@pytest.mark.parametrize(
    "amount", ["1,500", "1.000", "1.5", "007", "ten", "", "1 000", "5 // 2", "5 # or 6", True, 1.5, [1], None]
)
def test_a_value_that_needs_a_guess_is_left_for_the_tool_to_refuse(amount):
    @tool
    def transfer(amount: int):
        """Send money."""

    args = read_call("transfer", json.dumps({"amount": amount}), tools=[transfer]).tool_calls[0]["args"]
    assert args == {"amount": amount}
    with pytest.raises(ToolArgumentsError, match="amount"):
        transfer.invoke(args)


def test_a_parameter_named_arguments_is_not_taken_for_a_wrapper():
    tools = schema_tool(arguments={"type": "string"}, a={"type": "integer"})
    assert read_call("f", '{"arguments": {"a": 1}}', tools=tools).tool_calls[0]["args"] == {"arguments": {"a": 1}}
