"""Hooks around an agent's model calls and tool calls, and the ready-made ones.

Any middleware is a subclass of `AgentMiddleware` (base.py) that overrides some of its hooks. To add a ready-made one,
give it a module here and a line in `toolbind/__init__.py` and `.pyi`. If it waits for anything, return its hooks from
`__hooks__`, as retries.py does: those take a `Driver`, and so are written once for sync and async runs.
"""
