"""Measure which tools a model picks for your prompts, without running any."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from toolbind.cli import terminal
from toolbind.cli.target import positive
from toolbind.errors import ToolbindError

if TYPE_CHECKING:
    from toolbind.evaluation.cases import Case
    from toolbind.evaluation.report import Summary
    from toolbind.evaluation.running import Answer, AnswerLog, Candidate


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a Python file of tools; not needed if the cases bring their own")
    add("cases", metavar="CASES", help="prompts and their expected calls, as JSON Lines or YAML")
    add("-m", "--model", action="append", help="provider:name; repeat to compare (default: TOOLBIND_MODEL, or local:)")
    add("--mode", "--tool-mode", action="append", help="auto, native, prompted or react; repeat to compare")
    add("--base-url", metavar="URL", help="the address of the models' server")
    add("--temperature", type=float, help="(default: the model's own)")
    add("--sample", type=positive, metavar="N", help="ask only N cases, spread evenly over the categories")
    add("--seed", type=int, default=0, help="chooses the sample (default: 0)")
    add("-j", "--jobs", type=positive, default=1, metavar="N", help="requests at once (default: 1)")
    add("--answers", type=Path, metavar="PATH", help="keep the answers in this file, and reuse those that it has")
    add("--fresh", action="store_true", help="ask everything again, in place of resuming")
    add("--json", action="store_true", help="print the report as JSON, with every case")
    add("--min-accuracy", type=_share, metavar="SHARE", help="exit with 1 below this, such as 0.9 or 90%%")


def main(args: argparse.Namespace) -> int:
    from toolbind.evaluation.report import render

    with redirect_stdout(sys.stderr):  # The file may print as it loads
        cases = _cases(args)
    summaries = _evaluate(list(_candidates(args)), cases, args)
    failures = [f"{_title(each)}: {each['errors']} of its requests failed." for each in summaries if each["errors"]]
    failures += [
        f"{_title(each)}: {each['accuracy']:.1%} is below the minimum of {args.min_accuracy:.1%}."
        for each in summaries
        if each["accuracy"] < (args.min_accuracy or 0)
    ]
    terminal.write(
        json.dumps({"passed": not failures, "runs": summaries}, indent=2) if args.json else render(summaries)
    )
    for failure in failures:
        terminal.note(failure, "red")
    return terminal.FAILED if failures else 0


def _cases(args: argparse.Namespace) -> list[Case]:
    from toolbind.cli.loading import load_tools
    from toolbind.evaluation.cases import load_cases, sample

    if args.cases.endswith(".py"):
        raise ToolbindError("The file of cases comes last, as in: toolbind eval tools.py cases.yaml")
    cases = load_cases(args.cases, load_tools(args.file) if args.file else ())
    return sample(cases, args.sample, args.seed) if args.sample else cases


def _candidates(args: argparse.Namespace) -> Iterator[Candidate]:
    from toolbind import __version__
    from toolbind.evaluation.running import Candidate
    from toolbind.models.providers.presets import init_chat_model

    fields = {name: value for name in ("base_url", "temperature") if (value := getattr(args, name)) is not None}
    for name in _listed(args.model or [os.environ.get("TOOLBIND_MODEL") or "local:"]):
        for mode in _listed(args.mode or ["auto"]):
            try:
                model = init_chat_model(name, tool_mode=mode, **fields)
            except (ValueError, TypeError) as error:
                raise ToolbindError(str(error)) from None
            yield Candidate(name, model, repr((__version__, fields, getattr(model, "base_url", None))))


def _evaluate(candidates: list[Candidate], cases: list[Case], args: argparse.Namespace) -> list[Summary]:
    from toolbind.evaluation.report import summarize
    from toolbind.evaluation.running import answer_all

    log = _open_log(candidates, args)
    summaries = []
    try:
        for candidate in candidates:
            progress = _Progress(candidate, len(cases), sum(candidate.key(case) in log.answers for case in cases))
            summaries.append(summarize(candidate, cases, answer_all(candidate, cases, log, args.jobs, progress.count)))
    except BaseException:
        if log.answers:
            terminal.note("\nThe answers so far are kept. Run the same command to resume.")
        raise
    finally:
        is_done = len(summaries) == len(candidates) and not any(summary["errors"] for summary in summaries)
        if not args.answers and (is_done or not log.answers):
            log.path.unlink(missing_ok=True)  # So that the next run measures anew
    return summaries


def _open_log(candidates: list[Candidate], args: argparse.Namespace) -> AnswerLog:
    from toolbind.evaluation.running import AnswerLog
    from toolbind.util.values import digest

    run = repr([Path(args.cases).resolve(), [(each.name, each.model.tool_mode, each.settings) for each in candidates]])
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolbind"
    path = args.answers or Path(os.environ.get("TOOLBIND_CACHE") or home).expanduser() / "eval" / f"{digest(run)}.jsonl"
    try:
        return AnswerLog(path, fresh=args.fresh)
    except OSError as error:
        raise ToolbindError(f"Cannot keep answers in {path}: {error.strerror}. Name a file with --answers.") from None


class _Progress:
    """One line that is redrawn on a terminal, and a line for each tenth in a log."""

    def __init__(self, candidate: Candidate, total: int, kept: int) -> None:
        self.total, self.kept = total, kept
        self.done = self.right = 0
        self.started = time.monotonic()
        resumed = f", resuming with {kept} answered" if kept else ""
        terminal.note(f"{candidate.name} ({candidate.model.tool_mode}): {total} cases{resumed}")

    def count(self, case: Case, answer: Answer) -> None:
        self.done += 1
        self.right += answer.fault(case) is None
        line = f"  {self.done}/{self.total}, {self.right} right"
        if self.kept < self.done < self.total:
            seconds = (time.monotonic() - self.started) / (self.done - self.kept) * (self.total - self.done)
            line += f", about {seconds / 60:.0f} min left" if seconds > 90 else f", about {seconds:.0f} s left"
        if sys.stderr.isatty():
            print(f"\r{line:<60}", end="\n" if self.done == self.total else "", file=sys.stderr, flush=True)
        elif self.done % max(1, self.total // 10) == 0 or self.done == self.total:
            terminal.note(line)


def _title(summary: Summary) -> str:
    return f"{summary['model']} ({summary['mode']})"


def _listed(values: list[str]) -> list[str]:
    return list(dict.fromkeys(part.strip() for value in values for part in value.split(",")))


def _share(text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = -1
    if not 0 <= number <= 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share such as 0.9 or 90%")
    return number / 100 if text.endswith("%") or number > 1 else number
