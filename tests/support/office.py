"""Small agents and graphs whose tools note each effect, for the tests of recovery."""

from typing import Any, TypedDict

from toolbind import START, Command, InMemorySaver, ScriptedModel, StateGraph, create_agent, tool

THREAD = {"configurable": {"thread_id": "1"}}


class State(TypedDict, total=False):
    out: Any


def effect(ran, name="pay", **options):
    def body(who: str):
        ran.append(who)
        return f"paid {who}"

    return tool(name, description="Has an effect.", **options)(body)


def clerk(ran, approval=False, **options):
    """Pays whoever is named first in its input, and answers with the result."""

    def plan(messages):
        if messages[-1].type == "tool":
            return messages[-1].text
        return {"name": "pay", "args": {"who": messages[-1].text.split()[0]}}

    return create_agent(ScriptedModel(plan), [effect(ran, approval=approval)], **options)


def answer(state):
    return state["messages"][-1].text


def results(state):
    return [message.text for message in state["messages"] if message.type == "tool"]


def around(node, saver=None, schema=State, name="work", **options):
    return StateGraph(schema).add_node(name, node, **options).add_edge(START, name).compile(saver or InMemorySaver())


def approve(paused):
    return Command(resume={question.id: True for question in paused["__interrupt__"]})
