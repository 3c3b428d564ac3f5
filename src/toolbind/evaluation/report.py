"""A run's answers as figures, and the figures as text."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from toolbind.evaluation.cases import Case
from toolbind.evaluation.running import Answer, Candidate
from toolbind.util.printable import printable

Summary = dict[str, Any]

_Z = 1.959964  # For 95%
_LISTED = 10


def summarize(candidate: Candidate, cases: Sequence[Case], answers: Sequence[Answer]) -> Summary:
    pairs = list(zip(cases, answers, strict=True))
    results = [
        {"id": case.id, "category": case.category, "right": not (fault := answer.fault(case)), "fault": fault}
        | asdict(answer)
        for case, answer in pairs
    ]
    categories = {
        name: _score([result for result in results if result["category"] == name])
        for name in dict.fromkeys(case.category for case in cases)
    }
    confusions = Counter(pair for case, answer in pairs if not answer.error for pair in _confusions(case, answer))
    return {
        "model": candidate.name,
        "mode": candidate.model.tool_mode,
        **_score(results),
        "categories": categories,
        "category_mean": statistics.fmean(score["accuracy"] for score in categories.values()),
        "confusions": [{"expected": a, "called": b, "count": count} for (a, b), count in confusions.most_common()],
        "errors": sum(bool(answer.error) for answer in answers),
        "repaired": sum(bool(answer.repairs) for answer in answers),
        "input_tokens": sum(answer.input_tokens for answer in answers),
        "output_tokens": sum(answer.output_tokens for answer in answers),
        "seconds": sum(answer.seconds for answer in answers),
        "median_seconds": statistics.median(answer.seconds for answer in answers),
        "results": results,
    }


def _score(results: list[dict[str, Any]]) -> dict[str, Any]:
    """With Wilson's interval, which stays honest for few cases and near 0 or 100%."""
    right, total = sum(result["right"] for result in results), len(results)
    centre = (right + _Z**2 / 2) / (total + _Z**2)
    spread = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4) / (total + _Z**2)
    interval = [round(max(0.0, centre - spread), 4), round(min(1.0, centre + spread), 4)]
    return {"right": right, "total": total, "accuracy": right / total, "interval": interval}


def _confusions(case: Case, answer: Answer) -> Iterator[tuple[str | None, str | None]]:
    """Each tool that was due and not called, with one that was called in its place. `None` is no call."""
    wanted = {name for name, _ in case.expected}
    made = {call["name"] for call in answer.calls + answer.invalid_calls}
    missing, extra = sorted(wanted - made), sorted(made - wanted)
    for index in range(max(len(missing), len(extra))):
        yield missing[index % len(missing)] if missing else None, extra[index % len(extra)] if extra else None


def render(summaries: Sequence[Summary]) -> str:
    """A column for each model and mode, and then what each got wrong."""
    columns = [dict(_rows(summary)) for summary in summaries]
    table = [[_one_line(cell) for cell in (label, *(each[label] for each in columns))] for label in columns[0]]
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    for summary in summaries:
        title = f"{summary['model']} ({summary['mode']})"
        confused = [
            f"{each['count']} x {each['expected'] or 'no call'} -> {each['called'] or 'no call'}"
            for each in summary["confusions"]
        ]
        lines += _section(f"Confused by {title}, expected -> called:", confused)
        wrong = [f"{result['id']}: {result['fault']}" for result in summary["results"] if not result["right"]]
        lines += _section(f"Wrong with {title}:", wrong)
    return "\n".join(lines)


def _rows(summary: Summary) -> Iterator[tuple[str, str]]:
    yield "Model", summary["model"]
    yield "Mode", summary["mode"]
    yield "Accuracy", _share(summary)
    yield "95% interval", "{:.0%} to {:.0%}".format(*summary["interval"])
    if len(summary["categories"]) > 1:
        for name, score in summary["categories"].items():
            yield f"  {name or '(no category)'}", _share(score)
        yield "Mean of categories", f"{summary['category_mean']:.1%}"
    yield "Replies repaired", str(summary["repaired"])
    yield "Failed requests", str(summary["errors"])
    yield "Tokens in, out", f"{summary['input_tokens']:,}, {summary['output_tokens']:,}"
    yield "Time, median", f"{summary['seconds']:.1f} s, {summary['median_seconds']:.2f} s"


def _share(score: dict[str, Any]) -> str:
    return f"{score['accuracy']:.1%} ({score['right']}/{score['total']})"


def _section(title: str, items: list[str]) -> list[str]:
    more = [f"  and {len(items) - _LISTED} more, which --json lists"] if len(items) > _LISTED else []
    return ["", _one_line(title), *(f"  {_one_line(item)}" for item in items[:_LISTED]), *more] if items else []


def _one_line(text: str) -> str:
    return printable(text[:300]).replace("\n", " ")
