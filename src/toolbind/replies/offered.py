"""The tools that a model was offered, and which of them a noisy name means."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cached_property
from typing import Any

from toolbind.errors import did_you_mean
from toolbind.messages.cache import Key
from toolbind.tools.convert import ToolSchemas

_NAMES_TOLD = 50
# What templates put around a name. Any other namespace may mean another tool, and anything more may be an argument.
_NOISY_NAME = (
    r"""(?:[\s"'`*\u200b]|<[^<>=]*>|\[TOOL_CALLS\]|(?:assistant|function)(?=<)|commentary )*+"""
    r"""(?:<?(?:to|name|function)=["']?)?(?:(?:functions?|tools?|default_api|call)[.:/]+|functions_+)*+([\w.\\-]+)"""
    r"""(?::\d+)?(?:[\s"'`*/>():,\u200b]|</?[\w|｜▁]+>?(?:commentary|analysis)?|\[ARGS\]|json)*+"""
)


class Offered:
    def __init__(self, tools: ToolSchemas) -> None:
        # A provider's own tool, such as its shell, is called by name too, but has no schema here
        self.schemas: dict[str, dict[str, Any]] = {
            str(each.get("name") or each.get("type")): {} for each in tools if "function" not in each
        }
        self.schemas.update((name, each.get("parameters") or {}) for name, each in tools.by_name.items())

    def resolve(self, name: str) -> str | None:
        """The one tool whose name differs from this only by markup, case or separators. A misspelling is no match."""
        if name in self.schemas:
            return name
        if len(name) > 200 or not (found := re.fullmatch(_NOISY_NAME, name)):
            return None
        core = found[1]
        if core in self.schemas:
            return core
        once = core[: (core + core).find(core, 1)]  # Some servers repeat the name with every fragment
        matches = self._by_letters.get(_letters(name)) or self._by_letters.get(_letters(once)) or []
        return matches[0] if len(matches) == 1 else None

    def has_name_starting(self, prefix: str) -> bool:
        place = bisect_left(self._sorted, prefix)
        return place < len(self._sorted) and self._sorted[place].startswith(prefix)

    def named_in(self, markup: str) -> str | None:
        """The tool that a call which cannot be read seems to be for."""
        return next(filter(None, map(self.resolve, re.findall(r"[\w.-]+", markup[:200]))), None)

    def no_such_tool(self, name: str, *, with_hint: bool) -> str:
        names = list(self.schemas)
        listed = ", ".join(names[:_NAMES_TOLD]) + (", …" if len(names) > _NAMES_TOLD else "")
        problem = f"there is no tool named {name[:80]!r}" if name else "it names no tool"
        return f"{problem}.{did_you_mean(name, names) if with_hint else ''} The tools are: {listed}"

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.schemas)

    @cached_property
    def _by_letters(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.schemas:
            names.setdefault(_letters(name), []).append(name)
        return names


_OFFERED: Key[Offered] = Key("offered")


def offered(tools: ToolSchemas) -> Offered:
    return tools.cache.get(_OFFERED) or tools.cache.set(_OFFERED, Offered(tools))


def _letters(name: str) -> str:
    return re.sub(r"[_.\\-]", "", name).casefold()
