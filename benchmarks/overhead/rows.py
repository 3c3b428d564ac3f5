"""Who competes, on what, and the targets."""

from dataclasses import dataclass

AGENT_PEERS = ("agno", "langchain", "openai_agents", "pydantic_ai", "smolagents")
PEERS = (*AGENT_PEERS, "langgraph")
FLOORS = ("floor_httpx2", "floor_stdlib", "floor_cached")
CONTESTANTS = ("toolbind", *PEERS, *FLOORS)

# Ten times the work may cost this much more than its due, which leaves room for noise and for processor caches.
GROWTH_ALLOWANCE = 1.5
SOAK_RUNS = 10_000
SOAK_ALLOWANCE_MB = 2
IMPORT_LIMIT_MS = 20
HELP_LIMIT_MS = 250
INSTALL_LIMIT_MB = 30


@dataclass(frozen=True)
class Race:
    """toolbind against the fastest peer. The figure is CPU time in `unit`, divided by `per`."""

    label: str
    job: str
    size: int
    unit: str
    per: int
    target: float
    rounds: int = 7
    fresh: bool = False  # Each sample needs a new process.
    heavy: bool = False  # Only the two fastest peers go on after the first round.
    memory_target: float | None = None

    @property
    def contestants(self):
        return ("toolbind", "langgraph") if self.job.startswith("graph.") else ("toolbind", *AGENT_PEERS, *FLOORS)


@dataclass(frozen=True)
class Growth:
    """toolbind at `size` and at ten times that. A job that is not linear names the floor that shows what it needs."""

    label: str
    job: str
    size: int
    rounds: int = 3
    fresh: bool = False
    floor: str | None = None


RACES = {
    "cold": Race("Process start to a finished one-tool run", "agent.cold", 0, "ms", 1, 3.5, rounds=5, fresh=True),
    "turn10": Race("A model turn, 10 tools, 10 turns, sync", "agent.turns", 10, "µs", 10, 3.5),
    "turn10_async": Race("A model turn, 10 tools, 10 turns, async", "agent.turns_async", 10, "µs", 10, 2),
    "turn200": Race("A model turn in a 200-turn run", "agent.turns", 200, "µs", 200, 10, rounds=5, heavy=True),
    "text": Race("A streamed chunk of text", "agent.text", 2000, "µs", 2000, 3, heavy=True),
    "text_paced": Race("The same, with chunks 2 ms apart", "agent.paced_text", 500, "µs", 500, 3, rounds=3, heavy=True),
    "args": Race("A streamed chunk of arguments", "agent.arguments", 2000, "µs", 2000, 3, heavy=True),
    "concurrent": Race(
        "500 concurrent runs", "agent.concurrent", 500, "ms", 1, 3.5, rounds=3, fresh=True, heavy=True, memory_target=2
    ),
    "step": Race("A graph step, no saver", "graph.steps", 200, "µs", 200, 10),
    "step_memory": Race("A graph step, in memory", "graph.steps_in_memory", 200, "µs", 200, 10),
    "step_sqlite": Race("A graph step, on SQLite", "graph.steps_on_sqlite", 200, "µs", 200, 4),
    "sends": Race("1,000 Sends", "graph.sends", 1000, "ms", 1, 10),
}
GROWTH = {
    "grow_turns": Growth("200 → 2,000 turns", "agent.turns", 200, rounds=1, floor="floor_cached"),
    "grow_sends": Growth("1,000 → 10,000 Sends", "graph.sends", 1000),
    "grow_concurrent": Growth("500 → 5,000 concurrent runs", "agent.concurrent", 500, rounds=1, fresh=True),
    "grow_tools": Growth("100 → 1,000 tools, defined and run", "agent.many_tools", 100, fresh=True),
    "grow_argument": Growth("A streamed argument of 0.5 → 5 MB", "agent.long_argument", 500_000),
    "grow_reopen": Growth("Reopening 2,000 → 20,000 messages", "graph.reopen", 2000),
}
GROUPS = {
    "agents": [name for name, race in RACES.items() if race.job.startswith("agent.")],
    "engine": [name for name, race in RACES.items() if race.job.startswith("graph.")],
    "growth": [*GROWTH, "soak"],
}
ROWS = (*RACES, *GROWTH, "soak", "footprint")
