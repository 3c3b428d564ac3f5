"""Seeded random graphs that can be built with toolbind or with LangGraph, and a script of operations on them."""

import asyncio
import operator
import random
from dataclasses import dataclass, field, replace
from pprint import pformat
from typing import Annotated, TypedDict


def larger(left, right):
    return max(left, right)


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    total: Annotated[int, operator.add]
    peak: Annotated[int, larger]
    last: str


@dataclass
class NodeSpec:
    name: str
    writes: list
    asks: int = 0
    defer: bool = False
    goto: list = field(default_factory=list)
    route: list = field(default_factory=list)
    sends: list = field(default_factory=list)
    edges: list = field(default_factory=list)
    subgraph: "GraphSpec | None" = None
    to_parent: str | None = None


@dataclass
class GraphSpec:
    nodes: list
    entries: list
    joins: list
    before: list
    after: list


def random_spec(rng, prefix="", outer=()):
    names = [f"{prefix}{letter}" for letter in rng.sample("abcdefgh", rng.randint(2, 3 if prefix else 6))]
    nodes = []
    for index, name in enumerate(names):
        later = names[index + 1 :]

        def some(chance, pool=later):
            return rng.sample(pool, rng.randint(1, min(2, len(pool)))) if pool and rng.random() < chance else []

        keys = [
            key
            for key, chance in (("log", 0.85), ("total", 0.5), ("peak", 0.3), ("last", 0.15))
            if rng.random() < chance
        ]
        node = NodeSpec(
            name, keys, edges=some(0.55), route=some(0.25, names), sends=some(0.15), defer=rng.random() < 0.1
        )
        if not prefix and rng.random() < 0.15:
            node.subgraph = random_spec(rng, f"{name}_", later)
        else:
            node.asks, node.goto = rng.choices([0, 1, 2], [17, 2, 1])[0], some(0.2)
        nodes.append(node)
    if outer and rng.random() < 0.3 and not any(node.sends for node in nodes):  # Or tasks would race to leave
        nodes[-1].to_parent = rng.choice(outer)
    joins = [(rng.sample(names[:-1], 2), names[-1])] if len(names) > 2 and rng.random() < 0.4 else []
    before, after = ([rng.choice(names)] if not prefix and rng.random() < 0.15 else [] for _ in range(2))
    return GraphSpec(nodes, names[: rng.randint(1, 2)], joins, before, after)


def build(lib, spec, checkpointer=None, of_subgraphs=None):
    graph = lib.StateGraph(State)
    for node in spec.nodes:
        action = build(lib, node.subgraph, of_subgraphs) if node.subgraph else _action(lib, node)
        graph.add_node(node.name, action, defer=node.defer)
        for end in node.edges:
            graph.add_edge(node.name, end)
        if node.route or node.sends:
            graph.add_conditional_edges(node.name, _router(lib, node))
    for name in spec.entries:
        graph.add_edge("__start__", name)
    for sources, target in spec.joins:
        graph.add_edge(sources, target)
    return graph.compile(checkpointer, interrupt_before=spec.before, interrupt_after=spec.after)


def _action(lib, node):
    def act(state):
        answers = [lib.interrupt(f"{node.name}?{number}") for number in range(node.asks)]
        seen = len(state.get("log", []))
        values = {
            "log": [f"{node.name}{seen}{''.join(answers)}"],
            "total": seen + 1,
            "peak": seen % 5,
            "last": node.name,
        }
        update = {key: values[key] for key in node.writes} or None
        if node.to_parent:
            return lib.Command(graph=lib.Command.PARENT, update=update, goto=node.to_parent)
        return lib.Command(update=update, goto=node.goto) if node.goto else update

    return act


def _router(lib, node):
    def route(state):
        size = len(state.get("log", []))
        chosen = [node.route[size % len(node.route)]] if node.route and size < 6 else ["__end__"]
        return chosen + [lib.Send(name, {"log": ["sent"] * count}) for name in node.sends for count in (2, 1)]

    return route


def observe(lib, seed, stream=lambda graph, *args, **options: graph.stream(*args, **options)):
    """All that a program can see while it drives one random graph through pauses, an edit, a new turn and a replay."""
    rng = random.Random(seed)
    graph = build(lib, random_spec(rng), lib.InMemorySaver())
    config = {"configurable": {"thread_id": "t"}, "recursion_limit": rng.choice([4, 9, 9, 9])}
    seen = []

    def drive(input, at=config):
        events = []
        try:
            events.extend(stream(graph, input, at, stream_mode=["values", "updates"]))
        except Exception as error:
            seen.append(("error", type(error).__name__))
            return False
        seen.append(("events", _in_steps(events)))
        seen.append(("state", _snapshot(graph.get_state(config))))
        return True

    def finish(input, at=config):
        for round in range(8):
            if not drive(input, at):
                return False
            state, at = graph.get_state(config), config
            asked = [each for task in state.tasks if task.result is None for each in task.interrupts]
            if not (state.next or asked):
                return True
            input = lib.Command(resume={each.id: f"<{each.value}:{round}>" for each in asked}) if asked else None
        return False

    if finish({"log": ["in"]}):
        history = list(graph.get_state_history(config))
        seen.append(("history", [_snapshot(each, past=True) for each in history]))
        old, name = rng.choice(history[:-1]), rng.choice(sorted(set(graph.nodes) - {"__start__"}))
        match rng.choice(["turn", "replay", "edit"]):
            case "turn":
                done = finish({"log": lib.Overwrite(["again"]), "total": 1})
            case "replay":
                done = finish(None, {**config, **old.config})
            case "edit":
                done = finish(None, {**config, **graph.update_state(old.config, {"log": ["edit"]}, as_node=name)})
        if done:
            seen.append(("history", [_snapshot(each)[:3] for each in graph.get_state_history(config)]))
    return seen


def observe_events(lib, seed):
    """The events of one random graph's first run. Runs side by side start in any order, so they are sorted."""
    graph = build(lib, random_spec(random.Random(seed)), lib.InMemorySaver())
    config = {"configurable": {"thread_id": "t"}, "recursion_limit": 9, "tags": ["mine"]}

    async def collect():
        return [event async for event in graph.astream_events({"log": ["in"]}, config, version="v2")]

    try:
        events = asyncio.run(collect())
    except Exception as error:
        return type(error).__name__
    if any(event["event"] == "on_chain_error" for event in events):  # What runs beside a pause or a handoff is a race
        events = [event for event in events if not event["parent_ids"] and event["event"] != "on_chain_stream"]
    names = {event["run_id"]: event["name"] for event in events}
    runs = {run_id: [] for run_id in names}
    for event in events:
        place = [names[parent] for parent in event["parent_ids"]]
        step = event["metadata"].get("langgraph_step")
        runs[event["run_id"]].append(
            pformat((event["event"], event["name"], place, event["tags"], step, event["data"]))
        )
    return sorted([run[0], *sorted(run[1:-1]), run[-1]] for run in runs.values())


def observe_subgraph_replay(lib, seed):
    """A random graph as the subgraph of a fixed one, replayed or edited from one of its checkpoints."""
    rng = random.Random(seed)
    spec = replace(random_spec(rng, "in_"), joins=[])
    outer = [
        NodeSpec("a", ["log"], edges=["sub"]),
        NodeSpec("sub", [], edges=["b"], subgraph=spec),
        NodeSpec("b", ["log"]),
    ]
    # Only with a state of its own does LangGraph go on from the subgraph's checkpoint, and not from its start
    graph = build(lib, GraphSpec(outer, ["a"], [], [], []), lib.InMemorySaver(), of_subgraphs=True)
    config = {"configurable": {"thread_id": "t"}, "recursion_limit": 9}

    def finish(input, at, mark):
        state = graph.invoke(input, at)
        while "__interrupt__" in state:
            state = graph.invoke(lib.Command(resume={each.id: mark for each in state["__interrupt__"]}), config)
        return state

    try:
        first = finish({"log": ["in"]}, config, "1")
        history = list(graph.get_state_history({"configurable": {"thread_id": "t", "checkpoint_ns": "sub"}}))
        old = rng.choice(history[1:-1]).config
        if rng.random() < 0.5:
            old = graph.update_state(old, {"log": ["edit"]}, as_node=rng.choice(spec.nodes).name)
        again = finish(None, {**config, **old}, "2")
    except Exception as error:
        return type(error).__name__
    return first, again, [_snapshot(each)[:3] for each in graph.get_state_history(config)]


def _in_steps(events):
    """Tasks of one step finish in any order, so their updates and questions are compared as sets."""
    steps, updates, asked = [], [], set()
    for mode, data in events:
        if "__interrupt__" in data:
            asked.update([each.value for each in data["__interrupt__"]] or ["breakpoint"])
        elif mode == "updates":
            updates.append(repr(data))
        else:
            steps.append((sorted(updates), data))
            updates = []
    return steps, sorted(updates), sorted(asked)


def _snapshot(state, past=False):
    # LangGraph's history can list a join's target one step early, as a task that never ran. That is left out.
    tasks = [(task.name, task.path, task.result) for task in state.tasks if not (past and task.result is None)]
    asked = sorted(each.value for task in state.tasks if task.result is None for each in task.interrupts)
    return state.values, state.metadata["step"], state.metadata["source"], tasks, asked
