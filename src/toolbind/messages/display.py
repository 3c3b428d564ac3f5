"""A message as `pretty_print` shows it."""

from __future__ import annotations

from collections.abc import Sequence

from toolbind.messages.calls import AnyCall

WIDTH = 80


def pretty(
    kind: str,
    name: str | None,
    content: object,
    calls: Sequence[AnyCall] | None = None,
    invalid_calls: Sequence[AnyCall] = (),
    *,
    bold: bool = False,
) -> str:
    """`calls` is `None` for a kind of message that cannot have any."""
    title = f" {kind.title()} Message "
    text = title.center(WIDTH, "=")
    if bold:
        text = text.replace(title, f"\033[1m{title}\033[0m")
    if name is not None:
        text += f"\nName: {name}"
    text += f"\n\n{content}"
    if calls is None:
        return text
    lines = [text.strip()]
    if calls:
        lines += ["Tool Calls:", *map(_pretty_call, calls)]
    if invalid_calls:
        lines += ["Invalid Tool Calls:", *map(_pretty_call, invalid_calls)]
    return "\n".join(lines)


def _pretty_call(call: AnyCall) -> str:
    lines = [f"  {call['name']} ({call['id']})", f" Call ID: {call['id']}"]
    if call.get("error"):
        lines.append(f"  Error: {call.get('error')}")
    lines.append("  Args:")
    args = call["args"]
    if isinstance(args, dict):
        lines += [f"    {key}: {value}" for key, value in args.items()]
    elif args:
        lines.append(f"    {args}")
    return "\n".join(lines)
