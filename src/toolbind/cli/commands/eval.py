"""Measure which tools a model picks for your prompts, or whether it finishes your jobs, without running a tool."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from toolbind import __version__
from toolbind.cli import terminal
from toolbind.cli.options import positive
from toolbind.errors import ToolbindError

if TYPE_CHECKING:
    from toolbind.evaluation.cases import Case
    from toolbind.evaluation.report import Summary
    from toolbind.evaluation.running import Answer, AnswerLog, Candidate
    from toolbind.models.backend import Options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a Python file of tools; not needed if the cases bring their own")
    add("cases", metavar="CASES", help="prompts and their expected calls, as JSON Lines or YAML")
    add("-m", "--model", action="append", help="provider:name; repeat to compare (default: TOOLBIND_MODEL, or local:)")
    add("--mode", "--tool-mode", action="append", help="auto, native, prompted, stepwise or react; repeat to compare")
    add("--base-url", metavar="URL", help="the address of the models' server")
    add("--temperature", type=float, help="(default: the model's own)")
    add("--max-tokens", type=positive, metavar="N", help="the longest reply (default: the model's own)")
    add("--sample", type=positive, metavar="N", help="ask only N cases, spread evenly over the categories")
    add("--seed", type=int, default=0, help="chooses the sample (default: 0)")
    add("-j", "--jobs", type=positive, default=1, metavar="N", help="requests at once (default: 1)")
    add("--answers", type=Path, metavar="PATH", help="keep the answers in this file, and reuse those that it has")
    add("--fresh", action="store_true", help="ask everything again, in place of resuming")
    add("--json", action="store_true", help="print the report as JSON, with every case")
    add("--min-accuracy", type=_share, metavar="SHARE", help="exit with 1 below this, such as 0.9 or 90%%")


def _share(text: str) -> float:
    """From 0 to 1. A number above 1 is a percentage, with or without its sign."""
    refusal = argparse.ArgumentTypeError(f"{text!r} is not a share such as 0.9 or 90%")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise refusal from None
    if not 0 <= number <= 100:
        raise refusal
    if text.endswith("%") or number > 1:
        return number / 100
    return number


def main(args: argparse.Namespace) -> int:
    from toolbind.evaluation.report import render

    with redirect_stdout(sys.stderr):  # The file may print as it loads
        cases = _load_cases(args)
    summaries = _evaluate(_candidates(args), cases, args)
    failures = _failures(summaries, args.min_accuracy or 0)
    if args.json:
        terminal.write(json.dumps({"passed": not failures, "runs": summaries}, indent=2))
    else:
        terminal.write(render(summaries))
    for failure in failures:
        terminal.note(failure, "red")
    return terminal.FAILED if failures else 0


def _load_cases(args: argparse.Namespace) -> list[Case]:
    from toolbind.evaluation.cases import load_cases, sample

    if args.cases.endswith(".py"):
        raise ToolbindError("The file of cases comes last, as in: toolbind eval tools.py cases.yaml")
    tools = []
    if args.file:
        from toolbind.cli.loading import load_tools

        tools = load_tools(args.file)
    cases = load_cases(args.cases, tools)
    if args.sample:
        return sample(cases, args.sample, args.seed)
    return cases


def _candidates(args: argparse.Namespace) -> list[Candidate]:
    """Each model in each mode."""
    default_model = os.environ.get("TOOLBIND_MODEL") or "local:"
    names = _split_commas(args.model or [default_model])
    modes = _split_commas(args.mode or ["auto"])
    options = {"base_url": args.base_url, "temperature": args.temperature, "max_tokens": args.max_tokens}
    fields = {name: value for name, value in options.items() if value is not None}
    return [_candidate(name, mode, fields) for name in names for mode in modes]


def _split_commas(values: list[str]) -> list[str]:
    """The values of an option that may be repeated or hold a list, each of them once."""
    parts = ",".join(values).split(",")
    return list(dict.fromkeys(part.strip() for part in parts))


def _candidate(name: str, mode: str, fields: Options) -> Candidate:
    from toolbind.evaluation.running import Candidate
    from toolbind.models.providers.http import HttpModel
    from toolbind.models.providers.presets import init_chat_model

    try:
        model = init_chat_model(name, model_provider=None, tool_mode=mode, **fields)
    except (ValueError, TypeError) as error:
        raise ToolbindError(str(error)) from None
    base_url = model.base_url if isinstance(model, HttpModel) else None
    return Candidate(name, model, settings=repr((__version__, fields, base_url)))


def _evaluate(candidates: list[Candidate], cases: list[Case], args: argparse.Namespace) -> list[Summary]:
    from toolbind.evaluation.report import summarize
    from toolbind.evaluation.running import answer_all

    log = _open_log(candidates, args)
    summaries = []
    try:
        for candidate in candidates:
            resumed = sum(candidate.key(case) in log.answers for case in cases)
            progress = _Progress(len(cases), resumed)
            progress.announce(candidate)
            answers = answer_all(candidate, cases, log, args.jobs, progress.count)
            summaries.append(summarize(candidate, cases, answers))
    except BaseException:
        if log.answers:
            terminal.note("\nThe answers so far are kept. Run the same command to resume.")
        raise
    finally:
        is_complete = len(summaries) == len(candidates) and not any(summary["errors"] for summary in summaries)
        if not args.answers and (is_complete or not log.answers):
            log.path.unlink(missing_ok=True)  # So that the next run measures anew
    return summaries


def _open_log(candidates: list[Candidate], args: argparse.Namespace) -> AnswerLog:
    from toolbind.evaluation.running import AnswerLog

    path = args.answers or _default_log_path(candidates, Path(args.cases))
    try:
        return AnswerLog(path, fresh=args.fresh)
    except OSError as error:
        raise ToolbindError(f"Cannot keep answers in {path}: {error.strerror}. Name a file with --answers.") from None


def _default_log_path(candidates: list[Candidate], cases_file: Path) -> Path:
    """A file in the cache that the same command finds again."""
    from toolbind.models.local.cache import cache_root
    from toolbind.util.values import digest

    models = [(each.name, each.model.tool_mode, each.settings) for each in candidates]
    name = digest(repr([cases_file.resolve(), models]))
    return cache_root() / "eval" / f"{name}.jsonl"


def _failures(summaries: list[Summary], min_accuracy: float) -> list[str]:
    """The reasons to exit with 1."""
    with_errors = []
    too_low = []
    for summary in summaries:
        title = f"{summary['model']} ({summary['mode']})"
        if summary["errors"]:
            with_errors.append(f"{title}: {summary['errors']} of its requests failed.")
        if summary["accuracy"] < min_accuracy:
            too_low.append(f"{title}: {summary['accuracy']:.1%} is below the minimum of {min_accuracy:.1%}.")
    return with_errors + too_low


class _Progress:
    """One line that is redrawn on a terminal, and a line for each tenth in a log."""

    def __init__(self, total: int, resumed: int) -> None:
        self.total = total
        self.resumed = resumed  # Cases that the log has answers to. They take no time
        self.done = 0
        self.right = 0
        self.started_at = time.monotonic()

    def announce(self, candidate: Candidate) -> None:
        line = f"{candidate.name} ({candidate.model.tool_mode}): {self.total} cases"
        if self.resumed:
            line += f", resuming with {self.resumed} answered"
        terminal.note(line)

    def count(self, case: Case, answer: Answer) -> None:
        self.done += 1
        if answer.fault(case) is None:
            self.right += 1
        line = f"  {self.done}/{self.total}, {self.right} right"
        if self.resumed < self.done < self.total:
            line += f", about {self._time_left()} left"
        is_last = self.done == self.total
        tenth = max(1, self.total // 10)
        if sys.stderr.isatty():
            print(f"\r{line:<60}", end="\n" if is_last else "", file=sys.stderr, flush=True)
        elif is_last or self.done % tenth == 0:
            terminal.note(line)

    def _time_left(self) -> str:
        seconds_each = (time.monotonic() - self.started_at) / (self.done - self.resumed)
        seconds = seconds_each * (self.total - self.done)
        if seconds > 90:
            return f"{seconds / 60:.0f} min"
        return f"{seconds:.0f} s"
