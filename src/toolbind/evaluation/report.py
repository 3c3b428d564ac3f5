"""A run's answers as figures, and the figures as text. A `Summary` is also what `toolbind eval --json` prints."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import cycle, islice
from typing import TypedDict, cast

from toolbind.evaluation.cases import Case
from toolbind.evaluation.running import Answer, Candidate
from toolbind.util.printable import printable

_Z_95 = 1.959964  # How many standard deviations hold 95% of a normal distribution
_MAX_LISTED = 10
_MAX_LINE_LENGTH = 300


class Result(TypedDict):
    """How one case went. It also has each field of the `Answer`."""

    id: str
    category: str
    right: bool
    fault: str | None


class Score(TypedDict):
    right: int
    total: int
    accuracy: float
    interval: list[float]


class Confusion(TypedDict):
    """How often one tool was called where another was due. `None` is no call."""

    expected: str | None
    called: str | None
    count: int


class Summary(Score):
    model: str
    mode: str
    categories: dict[str, Score]
    category_mean: float
    confusions: list[Confusion]
    errors: int
    repaired: int
    input_tokens: int
    output_tokens: int
    seconds: float
    median_seconds: float
    results: list[Result]


def summarize(candidate: Candidate, cases: Sequence[Case], answers: Sequence[Answer]) -> Summary:
    results = [_result(case, answer) for case, answer in zip(cases, answers, strict=True)]
    by_category: dict[str, list[Result]] = {}
    for result in results:
        by_category.setdefault(result["category"], []).append(result)
    categories = {name: _score(members) for name, members in by_category.items()}
    return {
        "model": candidate.name,
        "mode": candidate.model.tool_mode,
        **_score(results),
        "categories": categories,
        "category_mean": statistics.fmean(score["accuracy"] for score in categories.values()),
        "confusions": _count_confusions(cases, answers),
        "errors": sum(bool(answer.error) for answer in answers),
        "repaired": sum(bool(answer.repairs) for answer in answers),
        "input_tokens": sum(answer.input_tokens for answer in answers),
        "output_tokens": sum(answer.output_tokens for answer in answers),
        "seconds": sum(answer.seconds for answer in answers),
        "median_seconds": statistics.median(answer.seconds for answer in answers),
        "results": results,
    }


def _result(case: Case, answer: Answer) -> Result:
    fault = answer.fault(case)
    return cast(Result, {"id": case.id, "category": case.category, "right": not fault, "fault": fault} | asdict(answer))


def _score(results: list[Result]) -> Score:
    right = sum(result["right"] for result in results)
    total = len(results)
    return Score(right=right, total=total, accuracy=right / total, interval=_wilson_interval(right, total))


def _wilson_interval(right: int, total: int) -> list[float]:
    """Unlike the normal approximation, it stays honest for few cases and near 0 or 100%."""
    z_squared = _Z_95**2
    centre = (right + z_squared / 2) / (total + z_squared)
    spread = _Z_95 * math.sqrt(right * (total - right) / total + z_squared / 4) / (total + z_squared)
    low = max(0.0, centre - spread)
    high = min(1.0, centre + spread)
    return [round(low, 4), round(high, 4)]


def _count_confusions(cases: Sequence[Case], answers: Sequence[Answer]) -> list[Confusion]:
    counts: Counter[tuple[str | None, str | None]] = Counter()
    for case, answer in zip(cases, answers, strict=True):
        is_finished_job = case.job is not None and not answer.fault(case)  # Its other calls were allowed
        if not answer.error and not is_finished_job:
            counts.update(_confused_pairs(case, answer))
    return [Confusion(expected=due, called=called, count=count) for (due, called), count in counts.most_common()]


def _confused_pairs(case: Case, answer: Answer) -> Iterator[tuple[str | None, str | None]]:
    """Each tool that was due and not called, with one that was called in its place. The shorter side is repeated."""
    wanted = {call.name for call in case.expected}
    made = {call["name"] for call in answer.calls} | {call["name"] for call in answer.invalid_calls}
    missing: Sequence[str | None] = sorted(wanted - made)
    extra = sorted(made - wanted, key=str)
    pairs = zip(cycle(missing or [None]), cycle(extra or [None]))
    return islice(pairs, max(len(missing), len(extra)))


def render(summaries: Sequence[Summary]) -> str:
    """A column for each model and mode, and then what each got wrong."""
    lines = _table(summaries)
    for summary in summaries:
        title = f"{summary['model']} ({summary['mode']})"
        confused = [_describe_confusion(confusion) for confusion in summary["confusions"]]
        wrong = [f"{result['id']}: {result['fault']}" for result in summary["results"] if not result["right"]]
        lines += _section(f"Confused by {title}, expected -> called:", confused)
        lines += _section(f"Wrong with {title}:", wrong)
    return "\n".join(lines)


def _table(summaries: Sequence[Summary]) -> list[str]:
    columns = [_column(summary) for summary in summaries]
    rows = []
    for label in columns[0]:
        cells = [label] + [column[label] for column in columns]
        rows.append([_one_line(cell) for cell in cells])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _column(summary: Summary) -> dict[str, str]:
    """A summary's cells, by the label of their row."""
    low, high = summary["interval"]
    cells = {
        "Model": summary["model"],
        "Mode": summary["mode"],
        "Accuracy": _describe_score(summary),
        "95% interval": f"{low:.0%} to {high:.0%}",
    }
    if len(summary["categories"]) > 1:
        for name, score in summary["categories"].items():
            cells[f"  {name or '(no category)'}"] = _describe_score(score)
        cells["Mean of categories"] = f"{summary['category_mean']:.1%}"
    cells["Replies repaired"] = str(summary["repaired"])
    cells["Failed requests"] = str(summary["errors"])
    cells["Tokens in, out"] = f"{summary['input_tokens']:,}, {summary['output_tokens']:,}"
    cells["Time, median"] = f"{summary['seconds']:.1f} s, {summary['median_seconds']:.2f} s"
    return cells


def _describe_score(score: Score) -> str:
    return f"{score['accuracy']:.1%} ({score['right']}/{score['total']})"


def _describe_confusion(confusion: Confusion) -> str:
    return f"{confusion['count']} x {confusion['expected'] or 'no call'} -> {confusion['called'] or 'no call'}"


def _section(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    lines = ["", _one_line(title)]
    lines += [f"  {_one_line(item)}" for item in items[:_MAX_LISTED]]
    if len(items) > _MAX_LISTED:
        lines.append(f"  and {len(items) - _MAX_LISTED} more, which --json lists")
    return lines


def _one_line(text: str) -> str:
    return printable(text[:_MAX_LINE_LENGTH]).replace("\n", " ")
