"""Turns a run's results into verdicts and Markdown tables."""

from dataclasses import dataclass

from overhead import rows
from overhead.rows import CONTESTANTS, GROWTH, PEERS, RACES
from overhead.verdicts import estimate

SCALES = {"ms": 1e3, "µs": 1e6, "MB": 1}
NAMES = {
    "langchain": "LangChain",
    "langgraph": "LangGraph",
    "openai_agents": "OpenAI Agents",
    "pydantic_ai": "Pydantic AI",
    "floor_httpx2": "Bare httpx2",
    "floor_stdlib": "Bare stdlib",
    "floor_cached": "Bare stdlib, cached",
}
PACKAGES = (
    "toolbind agno langchain langchain-openai langgraph langgraph-checkpoint-sqlite openai-agents pydantic-ai-slim "
    "smolagents openai httpx2 pydantic"
)


@dataclass(frozen=True)
class Line:
    """One figure for each contestant. Less is better."""

    label: str
    unit: str
    figures: dict
    target: float | None
    samples: dict

    @property
    def peer(self):
        """The best of those that took every round. One that dropped out had lost to them, side by side."""
        rounds = len(self.samples["toolbind"])
        finalists = (name for name in self.figures if name in PEERS and len(self.samples[name]) == rounds)
        return min(finalists, key=lambda name: self.estimate(name).median, default=None)

    def ratio(self):
        return self.estimate().median if self.peer else None

    def estimate(self, peer=None):
        return estimate(self.samples[peer or self.peer], self.samples["toolbind"])

    def figure(self, name):
        return f"{number(self.figures[name])} {self.unit}" if name in self.figures else "–"


def lines(results):
    for row, race in RACES.items():
        if found := results["rows"].get(row):
            cpu = {name: sample["cpu"] * SCALES[race.unit] / race.per for name, sample in found.items()}
            yield Line(
                race.label + (": CPU" if race.memory_target else ""), race.unit, cpu, race.target, all_of(found, "cpu")
            )
            if race.memory_target:
                memory = {name: sample["peak_mb"] for name, sample in found.items()}
                yield Line(f"{race.label}: peak memory", "MB", memory, race.memory_target, all_of(found, "peak_mb"))


def all_of(found, key):
    return {name: sample["all"][key] for name, sample in found.items()}


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def times(ratio):
    """Rounded down, so that a near miss never reads as its target."""
    return "–" if ratio is None else f"{int(ratio * 10) / 10:.1f}×"


def bounds(found):
    return "–" if found.low is None else f"{times(found.low)[:-1]} to {times(found.high)}"


def judged(found, target, at_most=False):
    """The bounds, the target and the verdict."""
    if target is None:
        return [bounds(found), "–", "–"]
    return [bounds(found), f"{'≤' if at_most else '≥'} {target:g}×", found.verdict(target, at_most=at_most)]


def verdict(is_met):
    return "met" if is_met else "**missed**"


def title(name):
    return NAMES.get(name, name)


def table(heading, body):
    """A Markdown table, padded so that it also reads well in a terminal."""
    if not body:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(heading, *body, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in [heading, rule, *body])
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def targets(results):
    body = [
        [
            line.label,
            line.figure("toolbind"),
            f"{title(line.peer)} {line.figure(line.peer)}" if line.peer else "–",
            times(line.ratio()),
            *(judged(line.estimate(), line.target) if line.peer else ["–"] * 3),
        ]
        for line in lines(results)
    ]
    return table(["Work", "toolbind", "Best peer", "Ratio", "Bounds", "Target", "Result"], body)


def compared(results, pairs):
    for row, pair in pairs.items():
        found = results["rows"].get(row)
        if not found:
            continue
        scale = SCALES[pair.unit] / pair.per
        shown = {name: f"{number(sample[pair.figure] * scale)} {pair.unit}" for name, sample in found.items()}
        ours, base = (found[name]["all"][pair.figure] for name in ("ours", "base"))
        ratio = estimate(base, ours) if pair.times_better else estimate(ours, base)
        if "rotation" in row:
            shown["ours"] += f", in {found['ours']['added_mb']:.0f} MB"
        yield pair, shown, ratio


def threads(results):
    body = []
    for pair, shown, ratio in compared(results, rows.THREADS):
        figures = [shown["ours"], shown.get("beside", "–"), f"{pair.base_label}: {shown['base']}"]
        relation = f"{times(ratio.median)} {'better' if pair.times_better else 'as much'}"
        body.append([pair.label, *figures, relation, *judged(ratio, pair.target, at_most=not pair.times_better)])
    return table(["Work", "toolbind", "LangGraph", "Against", "Ratio", "Bounds", "Target", "Result"], body)


def features(results):
    body = [
        [pair.label, shown["ours"], times(ratio.median), shown.get("beside", "–")]
        for pair, shown, ratio in compared(results, rows.FEATURES)
    ]
    return table(["Work", "toolbind", "Against a plain turn", "LangChain"], body)


def everyone(results):
    """The agent rows in full. The engine rows have two contestants, which `targets` already shows."""
    found = [line for line in lines(results) if line.figures.keys() - {"toolbind", "langgraph"}]
    names = [name for name in CONTESTANTS if any(name in line.figures for line in found)]
    body = [
        [f"{line.label}, {line.unit}", *(number(line.figures[name]) if name in line.figures else "–" for name in names)]
        for line in found
    ]
    return table(["Work", *map(title, names)], body)


def growth(results):
    body = []
    for row, check in GROWTH.items():
        if found := results["rows"].get(row):
            small, large = found["small"], found["large"]
            grown = cpu_growth(small, large)
            limit = 10 * rows.GROWTH_ALLOWANCE
            if check.floor:
                limit = rows.FLOOR_ALLOWANCE * cpu_growth(found["floor_small"], found["floor_large"]).median
            # Under a megabyte, resident memory shows the allocator's spare room and not the job.
            memory_limit = max(small["added_mb"], 1) * 10 * rows.GROWTH_ALLOWANCE
            result = grown.verdict(limit, at_most=True) if large["added_mb"] <= memory_limit else verdict(False)
            body.append([check.label, *change(small, large), bounds(grown), f"{limit:.1f}×", result])
            if check.floor:
                floor = change(found["floor_small"], found["floor_large"])
                body.append([f"The same: {title(check.floor).lower()}", *floor, "–", "–", "–"])
    return table(["Ten times the size", "Added memory", "CPU", "CPU growth", "Bounds", "Limit", "Result"], body)


def cpu_growth(small, large):
    return estimate(large["all"]["cpu"], small["all"]["cpu"])


def change(small, large):
    return (
        f"{number(small['added_mb'])} → {number(large['added_mb'])} MB",
        f"{number(small['cpu'] * 1e3)} → {number(large['cpu'] * 1e3)} ms",
        f"{cpu_growth(small, large).median:.1f}×",
    )


def soak(results):
    held = results["rows"].get("soak", {}).get("toolbind")
    body = []
    kinds = ("Sockets", "sockets", 0), ("Threads", "threads", 0), ("Memory, MB", "mb", rows.SOAK_ALLOWANCE_MB)
    for label, key, allowance in kinds if held else ():
        early, late = held[f"early_{key}"], held[f"late_{key}"]
        body.append([label, f"{round(early, 1):g}", f"{round(late, 1):g}", verdict(late <= early + allowance)])
    return table(["Held", f"After {rows.SOAK_RUNS // 10:,} runs", f"After {rows.SOAK_RUNS:,}", "Result"], body)


def footprint(results):
    if not (found := results["rows"].get("footprint")):
        return ""
    install = results["installs"]["toolbind"]
    figures = [
        ("`import toolbind`", found["import"] * 1e3, rows.IMPORT_LIMIT_MS, "ms"),
        ("`toolbind --help`", found["help"] * 1e3, rows.HELP_LIMIT_MS, "ms"),
        (f"The base install, {len(install['versions'])} packages", install["mb"], rows.INSTALL_LIMIT_MB, "MB"),
    ]
    body = [
        [label, f"{number(value)} {unit}", f"{limit} {unit}", verdict(value <= limit)]
        for label, value, limit, unit in figures
    ]
    return table(["Footprint", "toolbind", "Limit", "Result"], body)


def setup(results):
    versions = {name: version for found in results["installs"].values() for name, version in found["versions"].items()}
    listed = ", ".join(f"{name} {versions[name]}" for name in PACKAGES.split() if name in versions)
    rounds = f" Measured with `--rounds {results['rounds']}`." if results["rounds"] else ""
    return f"Hardware: {results['machine']}.{rounds}\n\nVersions: {listed}."


def sections(results):
    """Each part of the report, under the name of its markers in docs/performance.md."""
    return {
        part.__name__: part(results) for part in (targets, threads, features, everyone, growth, soak, footprint, setup)
    }
