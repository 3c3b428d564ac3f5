"""How a call is known again after a pause or a crash. This is stored format: under another key, it would run again.

A call is known by its task, by the name and arguments that the model wrote, and by how many equal calls came before
it in the same scope. Its id plays no part, because models reuse ids. Those make a path, and the key is a digest of
the task's id and the path:

    /LABEL#0                       the model's call: what came of it, after the hooks
    /LABEL#0/call:pay#0            an execution of the tool `pay` for that call: whether its body has run
    /LABEL#0/call:pay#0/LABEL#0    a call that this body made, and so on down

A call and its execution have a key each, because a hook may stand between them. It may run the tool twice or not at
all, or change the result. The execution's label leaves the arguments out, so a hook that adds the time to them does
not make the call look new. A program that hands a call straight to `tool.invoke` has no hooks, and there the first
key serves for both.
"""

from __future__ import annotations

import re

from toolbind.util.values import canonical_json, digest


def call_label(name: object, args: object) -> str:
    try:
        return digest(canonical_json([name, args]))
    except (TypeError, ValueError, RecursionError):  # JSON cannot hold the arguments, so only their order counts
        return digest(repr(name))


def execution_label(tool_name: str) -> str:
    return f"call:{tool_name}"


def tools_on(path: str) -> list[str]:
    """The names of the tools whose executions a path leads through."""
    return re.findall("/call:([^#]+)#", path)
