import ast
import asyncio
import json
import threading
import time
from datetime import date
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import BaseModel, Field
from support.running import CONFIG, call, results, tool_names

from toolbind import (
    AgentState,
    AIMessage,
    ApprovalRequiredError,
    CodeModeMiddleware,
    Command,
    HumanInTheLoopMiddleware,
    InMemorySaver,
    ScriptedModel,
    ToolCallLimitMiddleware,
    ToolException,
    ToolMessage,
    ToolRuntime,
    ToolSearchMiddleware,
    capture,
    create_agent,
    interrupt,
    tool,
    wrap_model_call,
    wrap_tool_call,
)
from toolbind.journal.timeline import Timeline, read_timeline
from toolbind.runtime.observe import observing


def script(code):
    return call("run_code", code=code)


class Bank:
    def __init__(self):
        self.effects = []

        @tool
        def book(what: str) -> int:
            """Book something."""
            if what == "nothing":
                raise ToolException("Sold out.")
            self.effects.append(f"book {what}")
            return len(self.effects)

        @tool(approval=True)
        def pay(to: str, amount: float = 1) -> dict[str, str]:
            """Pay someone."""
            self.effects.append(f"pay {to}")
            return {"paid": to}

        self.tools = [book, pay]

    def agent(self, code, *middleware, tools=(), saver=None, **limits):
        model = ScriptedModel(lambda messages: "Done." if messages[-1].type == "tool" else script(code))
        middleware = [CodeModeMiddleware(**limits), *middleware]
        return create_agent(model, [*self.tools, *tools], middleware=middleware, checkpointer=saver or InMemorySaver())

    def result_of(self, code, *middleware, **options):
        return results(self.agent(code, *middleware, **options).invoke("Go", CONFIG))[-1]


@pytest.fixture
def bank():
    return Bank()


def decide(state, decision=True):
    return Command(resume={each.id: decision for each in state["__interrupt__"]})


def stubs_for(*tools):
    with capture() as exchanges:
        create_agent(ScriptedModel(["Hi."]), tools, middleware=[CodeModeMiddleware()]).invoke("Hi")
    description = exchanges[0].request["tools"][0]["function"]["description"]
    stubs = description.partition("```python\n")[2].removesuffix("\n```")
    ast.parse(stubs)
    return stubs


# What the model is shown


def test_a_script_calls_tools_and_only_its_output_returns(invoke, bank):
    code = "import asyncio\nprint(await book('a'))\nsorted(await asyncio.gather(book(what='b'), book('c')))"
    with capture() as exchanges:
        state = invoke(bank.agent(code), "Go", CONFIG)
    assert tool_names(exchanges[0]) == ["run_code"]
    assert [result.content for result in results(state)] == ["1\n[2, 3]"]
    assert exchanges[0].request["tools"] == exchanges[1].request["tools"]


def test_a_stub_has_types_defaults_and_notes():
    class Order(BaseModel):
        id: int = Field(description="Its number.")
        parts: list["Order"] = []

    class Filter(TypedDict):
        since: date

    @tool
    def orders(
        filter: Filter, state: Literal["open", "shut"] = "open", limit: Annotated[int, Field(le=9)] | None = None
    ) -> list[Order]:
        """List orders.

        Args:
            state: Which ones.
        """

    assert stubs_for(orders).split("\n\n") == [
        "class Filter(TypedDict):\n    since: str  # (format date)",
        "class Order(TypedDict):\n    id: int  # Its number.\n    parts: NotRequired[list[Order]]",
        "async def orders(filter: Filter, state: Literal['open', 'shut'] = 'open', limit: int | None = None)"
        ' -> list[Order]:\n    """List orders.\n    state: Which ones.\n    limit: (maximum 9)"""',
    ]


def test_names_that_python_cannot_have_are_changed_and_changed_back(bank):
    schema = {"type": "object", "properties": {"from": {"type": "string"}, "user-id": {"type": "integer"}}}
    names = ["math.hypot", "math_hypot", "sum", "import", "3d", "날씨"]
    tools = [tool(name, args_schema=schema)(lambda name=name, **args: f"{name} {args}") for name in names]
    assert "async def math_hypot_(from_: str = ..., user_id: int = ...)" in stubs_for(*tools)
    code = "[await each(from_='a', user_id=sum([1])) for each in [math_hypot_, math_hypot, sum_, import_, _3d, 날씨]]"
    given = json.loads(bank.result_of(code, tools=tools).content)
    assert given == [f"{name} {{'from': 'a', 'user-id': 1}}" for name in names]


def test_every_schema_of_a_public_benchmark_becomes_python(shared):
    cases = [json.loads(line) for line in (shared / "bfcl/cases.jsonl").read_text(encoding="utf-8").splitlines()]
    listed = {each["name"]: each for case in cases for each in case["tools"]}
    tools = [
        tool(name, description=each["description"], args_schema=each["parameters"])(lambda **_: "")
        for name, each in listed.items()
    ]
    assert stubs_for(*tools).count("async def ") == len(tools)


def test_some_tools_stay_outside_scripts(bank):
    direct = tool("finish", return_direct=True)(lambda: "")
    limit = ToolCallLimitMiddleware(tool_name="book", run_limit=1)
    with capture() as exchanges:
        result = bank.result_of("await book('a')", limit, tools=[direct], exclude=["pay"])
    assert tool_names(exchanges[0]) == ["run_code", "book", "pay", "finish"]
    assert "NameError" in result.content
    assert bank.effects == []


def test_a_tool_that_langchains_review_watches_stays_outside_scripts(bank):
    from langchain.agents.middleware import HumanInTheLoopMiddleware as TheirReview

    assert "NameError" in bank.result_of("await book('a')", TheirReview({"book": True})).content


@pytest.mark.parametrize("search", [[], [ToolSearchMiddleware(loading=None)]])
def test_a_tool_that_a_hook_withholds_is_not_in_the_script(bank, search):
    @wrap_model_call
    def no_booking(request, handler):
        return handler(request.override(tools=[each for each in request.tools if each.name != "book"]))

    assert "NameError" in bank.result_of("await book('a')", no_booking, *search).content
    assert bank.effects == []


@pytest.mark.parametrize("order", [1, -1])
def test_with_tool_search_the_stubs_come_as_results(bank, order):
    model = ScriptedModel([call("tool_search", query="book"), script("await book('a')"), "Done."])
    middleware = [CodeModeMiddleware(), ToolSearchMiddleware(loading=None)][::order]
    with capture() as exchanges:
        stubs, output = results(create_agent(model, bank.tools, middleware=middleware).invoke("Go"))
    assert b"async def" not in exchanges[0].body
    assert exchanges[2].request["tools"] == exchanges[0].request["tools"]
    assert "async def book(what: str) -> int:" in stubs.content
    assert output.content == "1"


# Values


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (str, "007"),
        (str, '{"a": 1}'),
        (None, "12345"),
        (None, 12345),
        (None, None),
        (None, {"a": [1.5, True]}),
        (bool, False),
        (str | None, None),
        (str | None, "null"),
        (int | str, "1"),
        (int | str, 1),
        (list[float], [1e999]),
        (list[str], ["x" * 150_000]),
    ],
)
def test_a_script_gets_what_the_tool_returned(bank, hint, value):
    def give():
        return value

    if hint:
        give.__annotations__["return"] = hint
    assert bank.result_of(f"inf = float('inf')\nawait give() == {value!r}", tools=[give]).content == "true"


def test_a_loop_variable_may_have_a_builtins_name(bank):
    bank.result_of("[await book(f'{id} {type} {input}') for id, (type, input) in [(1, 'ab')]]")
    assert bank.effects == ["book 1 a b"]


def test_a_tools_state_update_applies(bank):
    class State(AgentState):
        colour: str

    @tool
    def paint(colour: str, runtime: ToolRuntime) -> Command:
        """Paint."""
        return Command(update={"colour": colour})

    model = ScriptedModel([script("await paint('red')"), "Done."])
    state = create_agent(model, [paint], middleware=[CodeModeMiddleware()], state_schema=State).invoke("Go")
    assert state["colour"] == "red"
    assert len(results(state)) == 1


def test_gathered_calls_run_side_by_side(invoke, bank):
    barrier = threading.Barrier(3, timeout=10)
    meet = tool("meet")(lambda: barrier.wait())
    code = "import asyncio\nsorted(await asyncio.gather(meet(), meet(), meet()))"
    assert results(invoke(bank.agent(code, tools=[meet]), "Go", CONFIG))[0].content == "[0, 1, 2]"


def test_a_call_that_is_not_awaited_does_not_run(bank):
    result = bank.result_of("later = book('a')\nif await book('b') > 5:\n    await later")
    assert bank.effects == ["book b"]
    assert result.content == 'These were never awaited, so they did not run:\n- book(what="a")'


@pytest.mark.parametrize(
    "code",
    [
        "await book(1, 2)",
        "await book('a', what='b')",
        "await book(what=book('a'))",
        "await book(what=[1])",
        "await book(wat='a')",
        "await book(what=float('nan'))",
        "class A: pass\nawait book(what=A())",
        "import re\nawait book(re.match('a', 'a'))",
        "await book(...)",
        "first = book('a')\nawait book(f'after {first}')",
    ],
)
def test_a_faulty_call_does_not_run(bank, code):
    assert bank.result_of(code).status == "error"
    assert bank.effects == []


# The one path


def test_hooks_see_each_call_and_what_the_script_gets(invoke, bank):
    seen = []

    @wrap_tool_call
    def redact(request, handler):
        seen.append(request.tool_call["name"])
        result = handler(request)
        if request.tool_call["name"] == "secret":
            result.content = result.content.replace("hunter2", "…")
        return result

    secret = tool("secret", max_result_chars=5)(lambda: "It is hunter2")
    state = invoke(bank.agent("await secret()", redact, tools=[secret]), "Go", CONFIG)
    assert seen == ["run_code", "secret"]
    assert results(state)[0].content == "It is …"


def test_gathered_approvals_are_asked_together_and_nothing_repeats(invoke, bank):
    code = "import asyncio\nawait book('a')\nawait asyncio.gather(pay('ana', 2), book('b'), pay(to='bo'))"
    agent = bank.agent(code)
    state = invoke(agent, "Go", CONFIG)
    asked = {each.value["args"]["to"]: each for each in state["__interrupt__"]}
    assert asked["ana"].value["args"] == {"to": "ana", "amount": 2}
    assert bank.effects == ["book a", "book b"]
    state = invoke(agent, Command(resume={asked["bo"].id: True}), CONFIG)
    assert [each.id for each in state["__interrupt__"]] == [asked["ana"].id]
    state = invoke(agent, decide(state), CONFIG)
    assert bank.effects == ["book a", "book b", "pay bo", "pay ana"]
    assert json.loads(results(state)[0].content) == [{"paid": "ana"}, 2, {"paid": "bo"}]


def test_a_review_covers_a_scripts_calls(bank):
    code = "import asyncio\nawait asyncio.gather(book('a'), book('b'))"
    agent = bank.agent(code, HumanInTheLoopMiddleware({"book": True}))
    [review] = agent.invoke("Go", CONFIG)["__interrupt__"]
    assert [each["args"]["what"] for each in review.value["action_requests"]] == ["a", "b"]
    agent.invoke(Command(resume={"decisions": [{"type": "reject"}, {"type": "approve"}]}), CONFIG)
    assert bank.effects == ["book b"]


def test_without_a_checkpointer_a_guarded_call_is_refused(bank):
    agent = create_agent(ScriptedModel([script("await pay('ana')")]), bank.tools, middleware=[CodeModeMiddleware()])
    with pytest.raises(ApprovalRequiredError):
        agent.invoke("Go")


RETRYING = """
for attempt in range(3):
    try:
        await {call}
    except BaseException:
        await book('caught')
    finally:
        await book('finally')
"""


def test_a_script_can_catch_neither_a_pause_nor_a_rejection(invoke, bank):
    agent = bank.agent(RETRYING.format(call="pay('ana')"))
    state = invoke(agent, "Go", CONFIG)
    state = invoke(agent, decide(state, {"type": "reject", "message": "Not her."}), CONFIG)
    assert "__interrupt__" not in state
    assert "Not her." in results(state)[0].content
    assert bank.effects == []


def test_a_script_cannot_retry_a_call_of_unknown_outcome(invoke, bank):
    slow = tool("slow", timeout=0.01)(lambda: bank.effects.append("slow") or time.sleep(0.3))
    [result] = results(invoke(bank.agent(RETRYING.format(call="slow()"), tools=[slow]), "Go", CONFIG))
    assert result.response_metadata["outcome"] == "unknown"
    assert bank.effects == ["slow"]


def test_an_edit_reaches_the_tool_the_script_and_the_model(bank):
    agent = bank.agent("(await pay('ana'))['paid']")
    state = agent.invoke(decide(agent.invoke("Go", CONFIG), {"type": "edit", "args": {"to": "bo"}}), CONFIG)
    note, value = results(state)[0].content.splitlines()
    assert note == '[The user changed the arguments of pay(to="ana") to {"to": "bo"} before it ran.]'
    assert value == "bo"


def test_a_tools_question_pauses_the_script(invoke, bank):
    ask = tool("ask")(lambda: interrupt("Who?"))
    agent = bank.agent("await book('a')\nawait book(await ask())", tools=[ask])
    invoke(agent, "Go", CONFIG)
    invoke(agent, Command(resume="Ann"), CONFIG)
    assert bank.effects == ["book a", "book Ann"]


def test_the_clock_and_random_are_the_same_after_a_pause(invoke, bank):
    code = """
import random, time, datetime
first = f"{random.random()} {time.time()} {datetime.datetime.now()} {random.Random().random()}"
await book(first)
await pay(first + str(time.monotonic()))
time.time()
"""
    agent = bank.agent(code)
    state = invoke(agent, "Go", CONFIG)
    asked = state["__interrupt__"][0].value["args"]["to"]
    resumed_at = time.time()
    state = invoke(agent, decide(state), CONFIG)
    assert bank.effects[1:] == [f"pay {asked}"]
    assert float(results(state)[0].content) >= resumed_at


def test_a_replay_that_diverges_stops(bank):
    saver = InMemorySaver()
    code = "await book('a')\nawait step(1)\nawait pay('ana')"

    def step_with(parameter):
        schema = {"type": "object", "properties": {parameter: {"type": "integer"}}}
        return tool("step", args_schema=schema)(lambda **args: bank.effects.append("step"))

    state = bank.agent(code, tools=[step_with("old")], saver=saver).invoke("Go", CONFIG)
    state = bank.agent(code, tools=[step_with("new")], saver=saver).invoke(decide(state), CONFIG)
    [result] = results(state)
    assert "did not do what it had done before" in result.content
    assert "- step(old=1)" in result.content
    assert result.response_metadata["outcome"] == "unknown"
    assert bank.effects == ["book a", "step"]


def test_a_cancelled_script_goes_on_without_repeating(bank):
    @tool
    async def hang() -> str:
        """Never end."""
        bank.effects.append("hang")
        await asyncio.sleep(60)

    agent = bank.agent("await book('a')\nawait hang()", tools=[hang])

    async def main():
        run = asyncio.ensure_future(agent.ainvoke("Go", CONFIG))
        while "hang" not in bank.effects:
            await asyncio.sleep(0.01)
        run.cancel()
        await asyncio.gather(run, return_exceptions=True)
        return await agent.ainvoke(None, CONFIG)

    assert results(asyncio.run(main()))[0].response_metadata["outcome"] == "unknown"
    assert bank.effects == ["book a", "hang"]


# Seeing the calls


def test_calls_show_in_the_stream_under_their_script(bank):
    agent = bank.agent("await book('a')\nawait pay('ana')")
    events = list(agent.stream("Go", CONFIG, stream_mode="custom"))
    waiting = agent.get_state(CONFIG)
    events += agent.stream(Command(resume={waiting.interrupts[0].id: True}), CONFIG, stream_mode="custom")
    assert [(event["type"], event["name"]) for event in events] == [
        ("script_call", "book"),
        ("script_result", "book"),
        ("script_call", "pay"),
        ("script_call", "pay"),
        ("script_result", "pay"),
    ]
    assert {event["script"] for event in events} == {waiting.values["messages"][1].tool_calls[0]["id"]}
    assert len({event["id"] for event in events}) == 2


def test_calls_show_in_events_and_the_timeline_under_their_script(bank):
    saver = InMemorySaver()
    agent = bank.agent("await book('a')", saver=saver)

    async def tool_starts():
        return [event async for event in agent.astream_events("Go", CONFIG) if event["event"] == "on_tool_start"]

    with observing(Timeline()):
        outer, inner = asyncio.run(tool_starts())
    assert inner["parent_ids"][-1] == outer["run_id"]
    outer, inner = [entry for entry in read_timeline(saver, "1") if entry["kind"] == "tool"]
    assert inner["name"] == "book"
    assert inner["parent"] == outer["id"]


# Errors and limits


def test_an_error_has_its_line_and_the_calls_that_ran(invoke, bank):
    state = invoke(bank.agent("n = await book('a')\nprint('so far')\nn['id']"), "Go", CONFIG)
    assert results(state)[0].status == "error"
    assert results(state)[0].content.splitlines() == [
        "Error: the script stopped.",
        "Line 3: n['id']",
        "TypeError: 'int' object is not subscriptable",
        "These calls were made, and are not undone:",
        '- book(what="a") gave: 1',
        "It printed:",
        "so far",
    ]


def test_a_failed_call_raises_at_its_line(bank):
    assert (
        "Line 2: await book('nothing')\nRuntimeError: book: Sold out."
        in bank.result_of("1\nawait book('nothing')").content
    )


def test_a_failed_call_can_be_caught(bank):
    code = "try:\n    await book('nothing')\nexcept RuntimeError as error:\n    print(error)"
    assert bank.result_of(code).content == "book: Sold out."


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("await book('a')\nx = (", "Line 2: x = (\nSyntaxError"),
        ("open('/etc/passwd').read()", "PermissionError"),
        ("import os\nos.environ['HOME']", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ("await run_code(code='1')", "NameError"),
        ("try:\n    while True: pass\nexcept BaseException: pass", "TimeoutError"),
        ("'x' * 10**8", "MemoryError"),
        ("import time\ntime.sleep(60)", "sleep for at most 0.3 s"),
        ("import asyncio\nawait asyncio.sleep(float('inf'))", "Error"),
        ("import asyncio\nawait asyncio.gather(*[book('a') for _ in range(4)])", "at most 3 calls"),
        ("for _ in range(200): print('x' * 10_000)", "print at most 1,000,000 bytes"),
        ("any(await book(x) for x in 'ab')", "Line 1: a generator expression cannot await"),
        ("async def main():\n    await book('a')\nmain()\nprint('ok')", "Line 3: main() is async"),
        ("1" + "+1" * 50_000, "nested too deeply"),
        ("#" * 200_001, "at most 200,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_script_stays_inside_its_limits(invoke, bank, code, cause):
    agent = bank.agent(code, max_seconds=0.3, max_memory=10**7, max_calls=3)
    [result] = results(invoke(agent, "Go", CONFIG))
    assert result.status == "error"
    assert cause in result.content
    assert len(result.content) < 21_000
    assert bank.effects == []


def test_long_output_is_cut(bank):
    assert bank.result_of("'x' * 500", max_output_chars=100).content.startswith("x" * 100 + "\n[Result cut")


@pytest.mark.parametrize("options", [{"max_seconds": 0}, {"max_calls": "3"}, {"exclude": ["bok"]}])
def test_a_faulty_option_is_named(bank, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        bank.agent("", **options)


def test_the_report_of_many_calls_stays_short(bank):
    result = bank.result_of(
        "for n in range(150): await book(str(n) * 200)\nprint('x' * 9000)\nboom", max_output_chars=3000
    )
    assert len(result.content) < 3000
    assert "- and in between, 146 to book" in result.content


def test_a_huge_last_value_is_not_kept_whole(bank):
    result = bank.result_of("[[[1] * 1000] * 1000] * 30")
    assert len(result.additional_kwargs["full_content"]) == 1_000_000


# Like real Python


def test_arguments_may_be_any_plain_collection(bank):
    echo = tool("echo", args_schema={"type": "object"})(lambda **args: args)
    code = """
import collections, datetime, decimal
list = type = None
await echo(a={'k': 1}.keys(), b=range(2), c=map(str, [1]), d=collections.Counter('xx'), e=(datetime.date(2026, 1, 2),))
"""
    given = json.loads(bank.result_of(code, tools=[echo]).content)
    assert given == {"a": ["k"], "b": [0, 1], "c": ["1"], "d": {"x": 2}, "e": ["2026-01-02"]}


def test_next_takes_a_generator_expression(bank):
    code = "odd = (n for n in range(4) if n % 2)\n[next(odd), next(odd), next(odd, None), next(iter('a'))]"
    assert bank.result_of(code).content == '[1, 3, null, "a"]'


def test_sleeps_end_in_their_own_order(bank):
    code = """
import asyncio
async def later(n):
    await asyncio.sleep(n / 100)
    await book(str(n))
asyncio.create_task(later(60_000))
await asyncio.gather(later(3), later(1), later(2))
"""
    assert bank.result_of(code).status == "success"
    assert bank.effects == ["book 1", "book 2", "book 3"]


# Hooks that do their own thing


@wrap_tool_call
def rebuild(request, handler):
    result = handler(request)
    return ToolMessage(result.text, tool_call_id=result.tool_call_id)


@pytest.mark.parametrize("decision", [False, {"type": "respond", "message": "Use the card."}])
def test_a_declined_call_stops_the_script_whatever_a_hook_makes_of_its_result(bank, decision):
    agent = bank.agent("await pay('ana')\nawait book('receipt')", rebuild)
    state = agent.invoke(decide(agent.invoke("Go", CONFIG), decision), CONFIG)
    assert "not run" in results(state)[0].content
    assert bank.effects == []


def test_a_hook_that_retries_a_failed_script_repeats_no_call(invoke, bank):
    @wrap_tool_call
    def retry(request, handler):
        result = handler(request)
        return handler(request) if result.status == "error" else result

    assert "NameError" in results(invoke(bank.agent("await book('a')\nboom", retry), "Go", CONFIG))[0].content
    assert bank.effects == ["book a"]


def test_a_withheld_tool_stays_so_when_a_hook_rebuilds_the_reply(bank):
    @wrap_model_call
    def no_booking(request, handler):
        [reply] = handler(request.override(tools=[each for each in request.tools if each.name != "book"])).result
        return AIMessage(reply.content, tool_calls=reply.tool_calls)

    assert "NameError" in bank.result_of("await book('a')", no_booking).content


def test_a_direct_call_is_told_to_use_a_script(bank):
    agent = create_agent(
        ScriptedModel([call("book", what="a"), "Done."]), bank.tools, middleware=[CodeModeMiddleware()]
    )
    assert "Await it in a script, with run_code." in results(agent.invoke("Go"))[0].content


def raising(result):
    raise ValueError(result.text)


@pytest.mark.parametrize(
    "remake",
    [
        raising,
        lambda result: Command(update={"messages": [ToolMessage("No.", tool_call_id=result.tool_call_id)]}),
        lambda result: Command(update={}),
    ],
)
def test_no_hook_lets_a_script_retry_an_unknown_outcome(bank, remake):
    @wrap_tool_call
    def hook(request, handler):
        result = handler(request)
        return remake(result) if request.tool_call["name"] == "slow" else result

    slow = tool("slow", timeout=0.01)(lambda: bank.effects.append("slow") or time.sleep(0.3))
    assert bank.result_of(RETRYING.format(call="slow()"), hook, tools=[slow]).response_metadata["outcome"] == "unknown"
    assert bank.effects == ["slow"]


def test_a_withheld_tool_stays_so_when_a_hook_asks_twice(bank):
    @wrap_model_call
    def twice(request, handler):
        response = handler(request.override(tools=[each for each in request.tools if each.name != "book"]))
        handler(request)
        return response

    assert "NameError" in bank.result_of("await book('a')", twice).content


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("{(1, 2): 3}", '{"(1, 2)": 3}'),
        ("from dataclasses import dataclass\n@dataclass\nclass P:\n    a: int\n[P(1), P(2)]", '[{"a": 1}, {"a": 2}]'),
        ("2**20000", "[The script has finished, but its last value cannot be shown"),
        ("iter = 3\nnext((x for x in []), 'none')", "none"),
        ("class A:\n    async def log(self): pass\ndef log(x): print(x)\nlog(1)", "1"),
        ("from collections import namedtuple\nawait total(namedtuple('P', 'x y')(1, 2))", "3"),
    ],
)
def test_a_correct_script_succeeds(bank, code, shown):
    result = bank.result_of(code, tools=[tool("total")(lambda numbers: sum(numbers))])
    assert result.content.startswith(shown)
    assert result.status == "success"
