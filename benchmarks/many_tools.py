"""Tool search on the BFCL cases, and the bytes that search and code mode send. The docs have the method.

    .venv/bin/python benchmarks/many_tools.py ../shared/bfcl/cases.jsonl

The models here are scripts that make no mistake, so the figures say what a way of working costs, not how well a model
follows it.
"""

import argparse
import json
import os
import runpy
import statistics
import time
from pathlib import Path

from toolbind import (
    BM25ToolRetriever,
    CodeModeMiddleware,
    ScriptedModel,
    ToolSearchMiddleware,
    capture,
    create_agent,
    tool,
)

EXAMPLE = Path(__file__).parents[1] / "examples/code_mode.py"
SUM_OF_RETURNS = """\
import asyncio
ids = (await list_orders())["result"]
orders = await asyncio.gather(*[get_order(id) for id in ids])
returned = [order for order in orders if order["status"] == "returned"]
sum(line["quantity"] * line["cents_each"] for order in returned for line in order["lines"])
"""


def call(name, /, **args):
    return {"name": name, "args": args}


def bytes_of(exchanges):
    return sum(len(exchange.body) for exchange in exchanges)


# Tool search


def read_cases(path):
    """Each tool's first definition, and for each case that expects a call its question and its tools' names."""
    definitions = {}
    questions = []
    for line in Path(path).read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        for definition in case["tools"]:
            definitions.setdefault(definition["name"], definition)
        text = " ".join(message["content"] for message in case["messages"] if message["role"] == "user")
        if case["accept"]:
            questions.append((text, {name for wanted in case["accept"] for name in wanted}))
    return list(definitions.values()), questions


def our_tools(definitions):
    return [
        tool(each["name"], description=each["description"], args_schema=each["parameters"])(lambda **_: "ok")
        for each in definitions
    ]


def langchains_search(definitions):
    os.environ["LANGSMITH_TRACING"] = "false"
    from langchain.agents.middleware import BM25ToolRetriever
    from langchain_core.tools import StructuredTool

    tools = [
        StructuredTool(name=each["name"], description=each["description"], args_schema=each["parameters"], func=dict)
        for each in definitions
    ]
    return BM25ToolRetriever(k=5), tools


def measure_search(retriever, tools, questions):
    """The mean recall at 5, and the seconds of each search. The first one builds the index."""
    recalls = []
    seconds = []
    for text, expected in questions:
        started = time.perf_counter()
        hits = retriever.retrieve(text, tools, None)
        seconds.append(time.perf_counter() - started)
        recalls.append(len(expected & {hit.tool.name for hit in hits}) / len(expected))
    return statistics.mean(recalls), seconds


def bytes_of_one_call(tools, question, name, loading):
    """`loading` is "plain" for no search. The search's query is the whole question."""
    replies = [call(name), "Done."]
    middleware = []
    if loading != "plain":
        wanted = call("call_tool", name=name, arguments={}) if loading == "dispatch" else call(name)
        replies = [call("tool_search", query=question), wanted, "Done."]
        middleware = [ToolSearchMiddleware(loading=loading)]
    with capture() as exchanges:
        create_agent(ScriptedModel(replies), tools, middleware=middleware).invoke(question)
    return bytes_of(exchanges)


def report_search(path):
    definitions, questions = read_cases(path)
    tools = our_tools(definitions)
    print(f"{len(tools)} tools, {len(questions)} questions\n")
    print("| Retriever | Recall at 5 | A search: median | 99th percentile | The first, which builds the index |")
    print("|---|--:|--:|--:|--:|")
    for name, searcher in {
        "toolbind": (BM25ToolRetriever(), tools),
        "LangChain": langchains_search(definitions),
    }.items():
        recall, (first, *later) = measure_search(*searcher, questions)
        times = [statistics.median(later), statistics.quantiles(later, n=100)[-1], first]
        print(f"| {name} | {recall:.1%} | " + " | ".join(f"{1000 * each:.1f} ms" for each in times) + " |")

    one_call = [(text, *names) for text, names in questions if len(names) == 1][::20]
    print(f"\n| Tools | Bytes sent, mean of {len(one_call)} tasks | Largest share of plain binding |\n|---|--:|--:|")
    sent = {
        loading: [bytes_of_one_call(tools, text, name, loading) for text, name in one_call]
        for loading in ("plain", "bind", "dispatch")
    }
    for loading, sizes in sent.items():
        share = max(size / plain for size, plain in zip(sizes, sent["plain"], strict=True))
        print(f"| {loading} | {statistics.mean(sizes):,.0f} | {share:.1%} |")


# Code mode


def last_result(messages):
    return messages[-1].text


def reading_orders(at_once):
    """A model that lists the orders, reads `at_once` of them in each turn, and adds them up itself."""

    def reply(messages):
        results = [message for message in messages if message.type == "tool"]
        if not results:
            return call("list_orders")
        unread = results[0].text.split()[len(results) - 1 :]
        if unread:
            return [call("get_order", id=int(id)) for id in unread[:at_once]]
        orders = [json.loads(result.text) for result in results[1:]]
        lines = [line for order in orders if order["status"] == "returned" for line in order["lines"]]
        return str(sum(line["quantity"] * line["cents_each"] for line in lines))

    return reply


def code_mode_rows():
    """Each row's name, answer and requests."""
    example = runpy.run_path(str(EXAMPLE))
    everything = example["QUESTION"]
    one = "Which city is order 1007 for?"
    ways = [
        ("All 50, in a script", everything, [call("run_code", code=SUM_OF_RETURNS), last_result], True),
        ("All 50, as calls in one reply", everything, reading_orders(50), False),
        ("All 50, one call a turn", everything, reading_orders(1), False),
        ("One order, in a script", one, [call("run_code", code="(await get_order(1007))['city']"), last_result], True),
        ("One order, as a call", one, [call("get_order", id=1007), lambda m: json.loads(m[-1].text)["city"]], False),
    ]
    for name, question, replies, has_scripts in ways:
        yield name, *example["ask"](ScriptedModel(replies), question, [CodeModeMiddleware()] if has_scripts else [])


def report_code_mode():
    print("\n| Task | Requests | Bytes sent | Answer |\n|---|--:|--:|---|")
    for name, answer, exchanges in code_mode_rows():
        print(f"| {name} | {len(exchanges)} | {bytes_of(exchanges):,} | {answer} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", help="BFCL cases, one JSON object a line")
    report_search(parser.parse_args().cases)
    report_code_mode()
