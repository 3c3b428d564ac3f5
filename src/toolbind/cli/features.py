"""The options that turn on middleware for a file of tools: tool search, code mode, budgets and the like."""

from __future__ import annotations

import argparse
import math
import re
from typing import TYPE_CHECKING

import toolbind

if TYPE_CHECKING:
    from toolbind.agents.middleware.base import AgentMiddleware
    from toolbind.agents.usage.prices import Prices

_SWITCHES = {
    "--tool-search": "show only the tools that match the question, and let the model search for more",
    "--code-mode": "let the model call the tools from a Python script (needs the extra `code`)",
    "--page-results": "show the start of a long result, and let the model read on",
    "--todos": "let the model keep a list of steps",
    "--cost": "show each run's cost; also for a graph file",
    "--budget-ask": "at a budget, ask whether to go on, in place of ending with an answer",
}
_AMOUNTS = {
    "--clear-results": ("TOKENS", "blank older results in a request of more tokens than this"),
    "--budget-tokens": ("N", "the most tokens for a run"),
    "--budget-cost": ("DOLLARS", "the most money for a run (needs the extra `prices`)"),
    "--budget-seconds": ("N", "the most time for a run"),
}


def add_feature_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("many tools and long jobs").add_argument
    for flag, about in _SWITCHES.items():
        add(flag, action="store_true", help=about)
    for flag, (metavar, about) in _AMOUNTS.items():
        add(flag, type=_amount, metavar=metavar, help=about)
    add("--price", type=_price, metavar="IN,OUT", help="the model's dollars for a million tokens; implies --cost")


def given_features(args: argparse.Namespace) -> dict[str, str | bool]:
    """Each flag that was given, with its value."""
    values = {flag: getattr(args, flag[2:].replace("-", "_"), None) for flag in (*_SWITCHES, *_AMOUNTS)}
    given: dict[str, str | bool] = {flag: value is True or f"{value:.15g}" for flag, value in values.items() if value}
    if args.price:
        given["--price"] = ",".join(map(str, args.price))
    return given


def prices_in(args: argparse.Namespace) -> Prices | None:
    if not args.price:
        return None
    return {"*": {"input": args.price[0], "output": args.price[1]}}


def middleware_for(args: argparse.Namespace) -> list[AgentMiddleware]:
    middleware: list[AgentMiddleware] = []
    if args.tool_search and args.code_mode:
        middleware.append(toolbind.ToolSearchMiddleware(loading=None))
    elif args.tool_search:
        middleware.append(toolbind.ToolSearchMiddleware(search_first=True))
    if args.code_mode:
        middleware.append(toolbind.CodeModeMiddleware())
    if args.page_results:
        middleware.append(toolbind.LargeResultMiddleware())
    if args.todos:
        middleware.append(toolbind.TodoListMiddleware())
    if args.clear_results:
        edit = toolbind.ClearToolUsesEdit(trigger=int(args.clear_results))
        middleware.append(toolbind.ContextEditingMiddleware(edits=[edit]))
    if args.budget_tokens or args.budget_cost or args.budget_seconds:
        budget = toolbind.BudgetMiddleware(
            max_tokens=args.budget_tokens,
            max_cost=args.budget_cost,
            max_seconds=args.budget_seconds,
            exit_behavior="ask" if args.budget_ask else "end",
        )
        middleware.append(budget)
    elif args.budget_ask:
        raise toolbind.ToolbindError("--budget-ask needs --budget-tokens, --budget-cost or --budget-seconds.")
    return middleware


def _amount(text: str) -> float:
    try:
        amount = float(text)
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not a number above 0, such as 5000 or 0.25")
    return amount


def _price(text: str) -> list[float]:
    if not re.fullmatch(r"\d*\.?\d+, ?\d*\.?\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not the prices of input and output, such as 1.25,10")
    return [float(each) for each in text.split(",")]
