"""Try a model with a few small requests, and say what works. It spends tokens."""

from __future__ import annotations

import argparse
import re
import warnings
from typing import TYPE_CHECKING

from toolbind.cli import terminal
from toolbind.cli.options import add_tool_mode_option

if TYPE_CHECKING:
    from toolbind.models.base import BaseChatModel
    from toolbind.runtime.observe import Exchange

MAX_TOKENS = 4000  # Room for a reasoning model, and a bound on the bill


def configure(parser: argparse.ArgumentParser) -> None:
    about = "provider:name (default: TOOLBIND_MODEL, or the embedded model)"
    parser.add_argument("model", nargs="?", metavar="MODEL", help=about)
    add_tool_mode_option(parser)


def main(args: argparse.Namespace) -> int:
    from toolbind.evaluation.checkup import Checkup
    from toolbind.models.providers.presets import init_chat_model
    from toolbind.runtime.observe import capture

    # Most programs set temperature=0, so the check shows what becomes of that
    model = init_chat_model(args.model, tool_mode=args.tool_mode or "auto", temperature=0, max_tokens=MAX_TOKENS)
    name = getattr(model, "model", args.model)
    terminal.note(f"Checking {name} with five small tasks. This spends tokens: usually a few thousand in all.")

    all_work = True
    with capture() as exchanges, warnings.catch_warnings(record=True, action="always") as caught:
        for finding in Checkup(model).findings():
            all_work &= finding.works
            terminal.write("ok  " if finding.works else "FAIL", "green" if finding.works else "red", end="  ")
            terminal.write(f"{finding.name:<18} {finding.detail}")
    terminal.write("")
    notes = [str(warning.message) for warning in caught if warning.category is UserWarning]
    for label, value in _summary(model, exchanges, notes).items():
        terminal.write(f"{label + ':':<17}{value}")
    for note in notes:
        terminal.write(f"Note: {note}")
    return 0 if all_work else terminal.FAILED


def _summary(model: BaseChatModel, exchanges: list[Exchange], notes: list[str]) -> dict[str, str]:
    profile = model.profile
    # The profile also lists options that the check never set
    warned_of = re.findall(r"\w+", " ".join(note.partition("The server said")[0] for note in notes))
    dropped = [name for name in profile["refused_options"] if name in warned_of]
    usages = [exchange.usage for exchange in exchanges if exchange.usage]
    tokens_in = sum(usage["input_tokens"] for usage in usages)
    tokens_out = sum(usage["output_tokens"] for usage in usages)
    return {
        "API": profile["api"],
        "Tool mode": _tool_mode_of(model, exchanges),
        "Dropped options": ", ".join(dropped) or "none",
        "Spent": f"{len(exchanges)} requests, {tokens_in:,} tokens in, {tokens_out:,} out",
    }


def _tool_mode_of(model: BaseChatModel, exchanges: list[Exchange]) -> str:
    if model.tool_mode != "auto":
        return model.tool_mode
    if any(each.message and "thought" in each.message.response_metadata for each in exchanges):
        return "stepwise, in which this model chains calls best"
    if not model.profile["tool_calling"]:
        return "prompted, since the model has no native tool calling here"
    return "native"
