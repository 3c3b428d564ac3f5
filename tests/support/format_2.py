"""The program that wrote tests/fixtures/format-2.db. Never write that file again.

Its thread has each kind of drop and of reference, and waits for an answer inside a subgraph.
"""

import sys
from typing import TypedDict

from toolbind import START, Send, SqliteSaver, StateGraph, interrupt

THREAD = {"configurable": {"thread_id": "stock"}}


class Stock(TypedDict, total=False):
    prices: dict
    queue: list
    members: set
    total: int


def stock(first=0):
    numbers = range(first, 200)
    return {
        "prices": {f"item {number}": number for number in numbers},
        "queue": [f"order {number}" for number in numbers],
        "members": {f"member {number}" for number in numbers},
    }


def review(state):
    return {"total": sum(state["prices"].values()) + interrupt("What is the fee?")}


def shop(saver):
    office = StateGraph(Stock).add_node(review).add_edge(START, "review").compile()
    builder = StateGraph(Stock).add_node("drop", lambda state: stock(first=10)).add_node("office", office)
    builder.add_edge(START, "drop")
    builder.add_conditional_edges("drop", lambda state: Send("office", {"prices": state["prices"] | {"bag": 1}}))
    return builder.compile(saver)


if __name__ == "__main__":
    with SqliteSaver(sys.argv[1]) as opened:
        shop(opened).invoke(stock(), THREAD)
