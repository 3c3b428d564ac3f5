"""Files of cases, and how a reply is scored against one."""

import json
from pathlib import Path

import pytest
from support.replies import TOOLS

from toolbind import ToolbindError
from toolbind.evaluation.cases import load_cases, sample
from toolbind.evaluation.scoring import fault

CASE = {"prompt": "Wetter in Zürich?", "expect": [{"name": "get_weather", "args": {"city": "Zürich"}}]}
LINE = json.dumps(CASE, ensure_ascii=False)
YAML = "prompt: Wetter in Zürich?\nexpect:\n  get_weather: {city: Zürich}\n"
ITEM = "- " + YAML.replace("\n", "\n  ").rstrip(" ")
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 200)}]\n" for n in range(5))


@pytest.fixture
def load(tmp_path):
    def load(content, name="cases.jsonl"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_cases(tmp_path / name, TOOLS)

    return load


def call(name, **args):
    return {"name": name, "args": args}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.jsonl", f"{LINE}\n{LINE}"),
        ("c.jsonl", f"\ufeff# Weather\r\n{LINE},\r\n\r\n// again\r\n\ufeff{LINE}\r\n\x1a"),
        ("c.jsonl", f"{LINE}\n{LINE}\n".encode("utf-16")),
        ("c.jsonl", f"{LINE}\r{LINE}\r".encode("cp1252")),
        ("c.jsonl", json.dumps(CASE, indent=2) * 2),
        ("c.txt", f"{CASE}\n{CASE}"),
        ("c.json", f"[{LINE}, {LINE},]"),
        ("c.json", json.dumps({"cases": [{"Question": CASE["prompt"], "Expected": CASE["expect"], "note": 1}] * 2})),
        ("c.yaml", ITEM * 2),
        ("c.yaml", f"```yaml\n{ITEM * 2}```\n"),
        ("c.YML", f"---\n{YAML}---\n{YAML}---\n".encode("utf-16")),
        ("cases", f"cases:\n{ITEM}{ITEM}"),
        ("c.yaml", f"- &first {LINE}\n- <<: *first\n"),
    ],
)
def test_files_are_read_as_people_save_them(load, name, content):
    cases = load(content, name)
    expected = ("Wetter in Zürich?", [("get_weather", {"city": "Zürich"})])
    assert [(case.messages[0].content, case.expected) for case in cases] == [expected] * 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", "\n", "has no cases"),
        ("c.jsonl", f"{LINE}\n{LINE[:-9]}", "line 2: this is not valid JSON"),
        ("c.jsonl", LINE.encode() + b"\n" + LINE.encode("cp1252"), "line 2: the text's encoding"),
        ("c.jsonl", '\n\n{"prompt": "a"}', "line 3: the case has no 'expect'"),
        ("c.jsonl", '{"promt": "a", "expect": []}', "Did you mean 'prompt'"),
        ("c.jsonl", '{"prompt": " ", "expect": []}', "prompt is empty"),
        ("c.jsonl", '{"prompt": "a", "expect": "get_wether"}', "Did you mean 'get_weather'"),
        ("c.jsonl", '{"prompt": "a", "expect": {"get_weather": {"cty": "a"}}}', "Did you mean 'city'"),
        ("c.jsonl", '{"prompt": "a", "expect": {"name": "get_weather", "city": "a"}}', "'name' and 'args'"),
        ("c.jsonl", '{"prompt": "a", "accept": [{"get_weather": {"city": "a"}}]}', "list of accepted"),
        ("c.jsonl", '{"prompt": "a", "expect": [], "tools": ["nope"]}', "no tool named 'nope'"),
        ("c.jsonl", "[1]", "a case is a mapping"),
        ("c.yaml", "- prompt: Note: this\n  expect: []", "line 1: this is not valid YAML"),
        ("c.yaml", "expect: []\nprompt:\xa0a\nid: 1", "Line 2 has a no-break space"),
        ("c.yaml", YAML * 2, "line 4: 'prompt' is given twice"),
        ("c.yaml", "prompt: !!python/name:os.getcwd\nexpect: []", "not valid YAML"),
        ("c.yaml", "prompt: !!int x\nexpect: []", "not valid YAML"),
        ("c.yaml", BOMB, "aliases are expanded"),
        ("c.yaml", "&a [*a]", "aliases are expanded"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_is_refused_with_the_place_and_the_cause(load, name, content, message):
    with pytest.raises(ToolbindError, match=message):
        load(content, name)


@pytest.mark.parametrize(
    ("expect", "calls", "wrong"),
    [
        ("[]", [], None),
        ("none", [call("get_time")], "expected no call, got get_time"),
        ("get_weather", [call("get_weather", city="Oslo")], None),
        ("get_weather", [], "expected get_weather, got no call"),
        ("get_weather", [call("get_weather")], "city"),
        ("get_time", [call("get_time")] * 2, "got get_time, get_time"),
        ("{get_weather: {city: new  york}}", [call("get_weather", city="New York", days=1)], None),
        ("{get_weather: {city: Oslo}}", [call("get_weather", city="Lima")], 'city is "Lima", expected "Oslo"'),
        ("{get_weather: {days: 3}}", [call("get_weather", city="Lima")], "days is missing"),
        ("{get_weather: {days: '3'}}", [call("get_weather", city="Lima", days=3)], None),
        ("{get_weather: {city: NO}}", [call("get_weather", city="no")], None),
        ("{get_weather: {city: 0042}}", [call("get_weather", city="0042")], None),
        ("{get_weather: {city: 0042}}", [call("get_weather", city="42")], "city is"),
        ("{get_weather: {city: 2026-01-02}}", [call("get_weather", city="2026-01-02")], None),
        ("{delete_rows: {table: 12345, dry_run: yes}}", [call("delete_rows", table="12345", dry_run=True)], None),
        (
            "[get_weather, {get_weather: {city: Oslo}}]",
            [call("get_weather", city="Oslo"), call("get_weather", city="Lima")],
            None,
        ),
    ],
)
def test_expected_calls(load, expect, calls, wrong):
    [case] = load(f"prompt: a\nexpect: {expect}", "c.yaml")
    assert fault(case, calls) is None if wrong is None else wrong in fault(case, calls)


@pytest.mark.parametrize(
    ("changes", "is_right"),
    [
        ({}, True),
        ({"title": "NEW-york."}, True),
        ({"title": "York"}, False),
        ({"priority": "low"}, True),
        ({"priority": "high"}, False),
        ({"labels": ["b", "a"]}, False),
        ({"owner": {"team": "WEB", "size": 1}}, True),
        ({"owner": {"team": "web", "size": True}}, False),
        ({"owner": {}}, False),
        ({"other": 1}, False),
    ],
)
def test_accepted_values_in_bfcls_form(load, changes, is_right):
    owner = {"team": ["web"], "size": [1.0, ""]}
    choices = {"title": ["NYC", "New York"], "labels": [["a", "b"]], "priority": ["", "low"], "owner": [owner]}
    [case] = load(json.dumps({"prompt": "a", "accept": [{"create_ticket": choices}]}))
    args = {"title": "nyc", "labels": ["A", "b"], "owner": {"team": "web"}, **changes}
    assert (fault(case, [call("create_ticket", **args)]) is None) is is_right


def test_an_invalid_call_is_wrong_even_where_no_call_is_due(load):
    assert fault(load('{"prompt": "a", "expect": null}')[0], [], [{"error": "cut"}]) == "invalid call: cut"


def test_the_example_loads():
    assert len(load_cases(Path(__file__).parents[2] / "examples/eval_cases.yaml")) == 4


def first_choice(value):
    if isinstance(value, dict):
        return {key: first_choice(choices[0]) for key, choices in value.items() if choices[0] != ""}
    return [first_choice(item) for item in value] if isinstance(value, list) else value


def test_bfcls_own_labels_score_in_full_and_sample_evenly(shared):
    cases = load_cases(shared / "bfcl/cases.jsonl")
    for case in cases:
        calls = [{"name": name, "args": first_choice(args)} for name, args in reversed(case.expected)]
        assert fault(case, calls) is None
        assert fault(case, calls[1:] if calls else [call("any")])
    chosen = sample(cases, 100, seed=1)
    assert [case.category for case in chosen].count("irrelevance") == 20
    assert chosen == sample(cases, 100, seed=1) != sample(cases, 100, seed=2)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("- prompt: x\n  expect:\n  get_weather: {city: Oslo}\n", "beside 'expect'"),
        ("- prompt: x\n  expect: get_weather\n  args: {city: Paris}\n", "beside 'expect'"),
        ("- prompt: Find order #123 in Oslo\n  expect: []\n", "starts a comment"),
        ("- prompt: Погода\n  expect: []\n".encode("cp1251"), "Save the file as UTF-8"),
    ],
)
def test_a_case_that_would_be_misread_or_could_not_be_scored_is_refused(load, content, problem):
    with pytest.raises(ToolbindError, match=f"line 1: .*{problem}"):
        load(content, "cases.yaml")


def test_accept_still_needs_the_required_arguments(load):
    (case,) = load('{"prompt": "x", "accept": "get_weather"}')
    assert fault(case, [call("get_weather")]) == "get_weather: city is required, and missing"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("prompt", ["Weather in Oslo?", "¿Lloverá mañana?", "It’s “hot”", "½ cup, §3, 20 °C"])
def test_a_prompt_is_read_exactly_in_each_encoding(load, encoding, prompt):
    [case] = load(f"prompt: {prompt}\nexpect: []\n".encode(encoding), "c.yaml")
    assert case.messages[0].content == prompt


def test_utf8_that_is_mostly_symbols_is_not_taken_for_another_encoding(load):
    [case] = load("prompt: ±€±€±€ → ½½½\nexpect: []\n", "c.yaml")
    assert case.messages[0].content == "±€±€±€ → ½½½"


@pytest.mark.parametrize("last_line", [LINE.encode("cp1252"), LINE.replace("Zürich", "Погода").encode("cp1251")])
def test_one_line_in_another_encoding_is_noticed_in_a_long_file(load, last_line):
    plain = b'{"prompt": "Hello", "expect": []}\n'
    with pytest.raises(ToolbindError, match="line 202: the text's encoding"):
        load(f"{LINE}\n".encode() + plain * 200 + last_line)
