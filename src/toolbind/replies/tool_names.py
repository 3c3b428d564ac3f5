"""The tools that a model was offered, and which of them a name in its reply means."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cached_property

from toolbind.errors import did_you_mean
from toolbind.messages.cache import Key
from toolbind.tools.convert import ToolSchemas
from toolbind.util.values import JsonObject

# What chat templates put before a tool's name. Any other namespace may mean another tool.
PYTHON_NAMESPACES = ("functions", "default_api")  # As in `[functions.get_time()]`
_NAMESPACES = (*PYTHON_NAMESPACES, "function", "tools", "tool", "call")

# A name with the leftovers of a template around it. Nothing more is allowed, since that could be an argument.
_NAME_IN_MARKUP = (
    r"""(?:[\s"'`*\u200b]|<[^<>=]*>|\[TOOL_CALLS\]|(?:assistant|function)(?=<)|commentary )*+"""  # Opening markup
    r"""(?:<?(?:to|name|function)=["']?)?"""  # The attribute whose value is the name
    rf"(?:(?:{'|'.join(_NAMESPACES)})[.:/]+|functions_+)*+"
    r"(?P<name>[\w.\\-]+)"
    r"(?::\d+)?"  # The call's number
    r"""(?:[\s"'`*/>():,\u200b]|</?[\w|｜▁]+>?(?:commentary|analysis)?|\[ARGS\]|json)*+"""  # Closing markup
)
_LONGEST_NAME = 200
_MAX_NAMES_LISTED = 50


class OfferedTools:
    def __init__(self, tools: ToolSchemas) -> None:
        self.schemas: dict[str, JsonObject] = {}
        for tool in tools:
            # A provider's own tool, such as its shell, is called by name too, but has no schema here
            if "function" not in tool:
                self.schemas[str(tool.get("name") or tool.get("type"))] = {}
        for name, function in tools.by_name.items():
            self.schemas[name] = function.get("parameters") or {}

    def resolve(self, written: str) -> str | None:
        """The one tool whose name differs from this only by markup, case or separators. A misspelling is no match."""
        if written in self.schemas:
            return written
        if len(written) > _LONGEST_NAME:
            return None
        found = re.fullmatch(_NAME_IN_MARKUP, written)
        if found is None:
            return None
        name = found["name"]
        if name in self.schemas:
            return name
        matches = self._names_by_letters.get(letters_of(written))
        if not matches:
            matches = self._names_by_letters.get(letters_of(_without_repeats(name)), [])
        if len(matches) == 1:
            return matches[0]
        return None

    def has_name_starting(self, prefix: str) -> bool:
        names = self._sorted_names
        place = bisect_left(names, prefix)
        return place < len(names) and names[place].startswith(prefix)

    def first_named_in(self, markup: str) -> str | None:
        """The tool that a call which cannot be read seems to be for."""
        for word in re.findall(r"[\w.-]+", markup[:_LONGEST_NAME]):
            name = self.resolve(word)
            if name:
                return name
        return None

    def unknown_name_error(self, name: str, *, with_hint: bool) -> str:
        """What the model is told when `name` means no tool."""
        names = list(self.schemas)
        if name:
            problem = f"there is no tool named {name[:80]!r}."
        else:
            problem = "it names no tool."
        if with_hint:
            problem += did_you_mean(name, names)
        listed = ", ".join(names[:_MAX_NAMES_LISTED])
        if len(names) > _MAX_NAMES_LISTED:
            listed += ", …"
        return f"{problem} The tools are: {listed}"

    @cached_property
    def _sorted_names(self) -> list[str]:
        return sorted(self.schemas)

    @cached_property
    def _names_by_letters(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.schemas:
            names.setdefault(letters_of(name), []).append(name)
        return names


_OFFERED: Key[OfferedTools] = Key("offered")


def offered_tools(tools: ToolSchemas) -> OfferedTools:
    offered = tools.cache.get(_OFFERED)
    if offered is None:
        offered = tools.cache.set(_OFFERED, OfferedTools(tools))
    return offered


def letters_of(name: str) -> str:
    """Tool search asks this of every tool for each request, and `re.sub` would take several times as long."""
    return name.replace("_", "").replace("-", "").replace(".", "").replace("\\", "").casefold()


def _without_repeats(name: str) -> str:
    """`get_time` for `get_timeget_time`: some servers repeat the name with every fragment of a stream."""
    period = (name + name).find(name, 1)
    return name[:period]
