"""Who competes, on what, and the targets."""

from dataclasses import dataclass

AGENT_PEERS = ("agno", "langchain", "openai_agents", "pydantic_ai", "smolagents")
PEERS = (*AGENT_PEERS, "langgraph")
FLOORS = ("floor_httpx2", "floor_stdlib", "floor_cached")
CONTESTANTS = ("toolbind", *PEERS, *FLOORS)

# Ten times the work may cost this much more than its due, which leaves room for noise and for processor caches.
GROWTH_ALLOWANCE = 1.5
FLOOR_ALLOWANCE = 1.2  # For work that is not linear, over the bare loop's own growth
SOAK_RUNS = 10_000
SOAK_ALLOWANCE_MB = 2
IMPORT_LIMIT_MS = 20
HELP_LIMIT_MS = 250
INSTALL_LIMIT_MB = 30
CLOSE_CALL_ROUNDS = 21  # For a row near its target. Six of them may then be spoilt by noise


@dataclass(frozen=True)
class Race:
    """toolbind against the fastest peer. The figure is CPU time in `unit`, divided by `per`."""

    label: str
    job: str
    size: int
    unit: str
    per: int
    target: float | None
    rounds: int = 9
    fresh: bool = False  # Each sample needs a new process.
    heavy: bool = False  # Only the two fastest peers go on after the first round. Not for peers that are close.
    memory_target: float | None = None
    way: str = "plain"  # To the mock

    @property
    def contestants(self):
        if self.job.startswith("graph."):
            return ("toolbind", "langgraph")
        return ("toolbind", *AGENT_PEERS, *(FLOORS if self.way == "plain" else ()))


@dataclass(frozen=True)
class Growth:
    """toolbind at `size` and at ten times that. A job that is not linear names the floor that shows what it needs."""

    label: str
    job: str
    size: int
    rounds: int = 9
    fresh: bool = False
    floor: str | None = None


@dataclass(frozen=True)
class Comparison:
    """A figure of toolbind's against a `base`, which is a contestant on a job of some size.

    With `times_better`, the ratio is the base's over toolbind's, and `target` is the least. Otherwise it is toolbind's
    over the base's, and `target` is the most. `beside` does the same job, to be seen.
    """

    label: str
    job: str
    size: int
    base: tuple[str, str, int]
    base_label: str
    target: float | None
    times_better: bool = False
    contestant: str = "toolbind"
    beside: str | None = "langgraph"
    figure: str = "cpu"
    unit: str = "ms"
    per: int = 1
    rounds: int = 11


def against_release(label, job, size, target):
    return Comparison(label, job, size, ("released", job, size), "the first release", target, times_better=True)


def on_disk(label, job):
    """Linear growth would be four times."""
    return Comparison(label, job, 800, ("toolbind", job, 200), "200 steps", 4.4, figure="mb", unit="MB", rounds=5)


def feature(label, contestant, job, size, beside=None):
    base = ("toolbind", "agent.turns", 10)
    options = {"contestant": contestant, "beside": beside, "unit": "µs", "per": 10}
    return Comparison(label, job, size, base, "10 tools, nothing on", None, **options)


RACES = {
    "cold": Race(
        "Process start to a finished one-tool run", "agent.cold", 0, "ms", 1, 7, CLOSE_CALL_ROUNDS, fresh=True
    ),
    "cold_tls": Race("Process start, over TLS", "agent.cold", 0, "ms", 1, None, fresh=True, way="tls"),
    "turn10": Race("A model turn, 10 tools, 10 turns, sync", "agent.turns", 10, "µs", 10, 8, CLOSE_CALL_ROUNDS),
    "turn10_tls": Race("A model turn, over TLS", "agent.turns", 10, "µs", 10, None, way="tls"),
    "turn10_proxy": Race("A model turn, over TLS through a proxy", "agent.turns", 10, "µs", 10, None, way="proxy"),
    "turn10_async": Race("A model turn, 10 tools, 10 turns, async", "agent.turns_async", 10, "µs", 10, 2),
    "turn200": Race("A model turn in a 200-turn run", "agent.turns", 200, "µs", 200, 10, rounds=11, heavy=True),
    "text": Race("A streamed chunk of text", "agent.text", 2000, "µs", 2000, 3, heavy=True),
    "text_paced": Race("The same, with chunks 2 ms apart", "agent.paced_text", 500, "µs", 500, 3, rounds=11),
    "args": Race("A streamed chunk of arguments", "agent.arguments", 2000, "µs", 2000, 3, heavy=True),
    "concurrent": Race(
        "500 concurrent runs", "agent.concurrent", 500, "ms", 1, 3.5, rounds=5, fresh=True, heavy=True, memory_target=2
    ),
    "step": Race("A graph step, no saver", "graph.steps", 200, "µs", 200, 10, CLOSE_CALL_ROUNDS),
    "step_memory": Race("A graph step, in memory", "graph.steps_in_memory", 200, "µs", 200, 10, CLOSE_CALL_ROUNDS),
    "step_sqlite": Race("A graph step, on SQLite", "graph.steps_on_sqlite", 200, "µs", 200, 4),
    "sends": Race("1,000 Sends", "graph.sends", 1000, "ms", 1, 10),
}
GROWTH = {
    "grow_turns": Growth("200 → 2,000 turns", "agent.turns", 200, rounds=15, floor="floor_cached"),
    "grow_sends": Growth("1,000 → 10,000 Sends", "graph.sends", 1000),
    "grow_concurrent": Growth("500 → 5,000 concurrent runs", "agent.concurrent", 500, rounds=5, fresh=True),
    "grow_tools": Growth("100 → 1,000 tools, defined and run", "agent.many_tools", 100, fresh=True),
    "grow_argument": Growth("A streamed argument of 0.5 → 5 MB", "agent.long_argument", 500_000),
    "grow_reopen": Growth("Reopening 2,000 → 20,000 messages", "graph.reopen", 2000),
}
THREADS = {
    "long_turn": Comparison(
        "A turn on a stored thread of 5,000 turns",
        "thread.turn",
        5000,
        ("toolbind", "thread.turn", 500),
        "500 turns",
        3,
    ),
    "rotation": Comparison(
        "A turn with 1,000 threads in rotation",
        "thread.rotation",
        1000,
        ("toolbind", "thread.rotation", 10),
        "10 threads",
        2,
    ),
    "tight_rotation": Comparison(
        "The same, with `cache_mb=256`",
        "thread.tight_rotation",
        1000,
        ("toolbind", "thread.rotation", 10),
        "10 threads",
        None,
        beside=None,
        rounds=5,
    ),
    "opening": against_release("Opening a thread of 5,000 turns", "thread.opening", 5000, 5),
    "first_turn": against_release("Opening it, and taking a turn", "thread.first_turn", 5000, None),
    "history": against_release("`get_state_history(limit=10)` on it", "thread.history", 5000, 5),
    "records": against_release("A step beside a dict of 10,000 records", "thread.step_beside_records", 10_000, 10),
    "records_peer": Comparison(
        "The same, against LangGraph",
        "thread.step_beside_records",
        10_000,
        ("langgraph", "thread.step_beside_records", 10_000),
        "LangGraph",
        1,
        times_better=True,
        beside=None,
        rounds=CLOSE_CALL_ROUNDS,
    ),
    "disk_drop": on_disk("On disk, 800 steps: a growing dict drops a key", "thread.dropping_a_key"),
    "disk_subgraph": on_disk("On disk, 800 steps: it passes through a subgraph", "thread.through_a_subgraph"),
}
FEATURES = {
    "callbacks": feature(
        "A turn with a callback handler", "toolbind_callbacks", "agent.turns", 10, "langchain_callbacks"
    ),
    "all_tools": feature(
        "A turn with 1,000 tools, all sent", "toolbind", "agent.turns_among_many_tools", 1000, "langchain"
    ),
    "search": feature(
        "A turn with tool search over 1,000 tools", "toolbind_search", "agent.turns_among_many_tools", 1000
    ),
}
COMPARISONS = THREADS | FEATURES
GROUPS = {
    "agents": [name for name, race in RACES.items() if race.job.startswith("agent.")],
    "engine": [name for name, race in RACES.items() if race.job.startswith("graph.")],
    "growth": [*GROWTH, "soak"],
    "threads": list(THREADS),
    "features": list(FEATURES),
}
ROWS = (*RACES, *COMPARISONS, *GROWTH, "soak", "footprint")
