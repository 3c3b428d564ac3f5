"""`interrupt`: a question from a node or a tool to whoever runs the graph."""

from __future__ import annotations

from typing import Any

from toolbind.control import GraphInterrupt, Interrupt
from toolbind.runtime.scope import NoTask, require_scope

QUESTION = "?"  # The label under which a question claims its path


def interrupt(value: object, *, response_schema: Any = None) -> Any:
    """Pause the run with a question, and return the answer once it is resumed.

    On resume the node or tool starts again from its first line, and its questions get their answers in order.
    """
    scope = require_scope("interrupt()")
    if isinstance(scope.task, NoTask):
        raise RuntimeError("interrupt() needs a graph to pause.")
    interrupt_id = scope.key_of(scope.claim(QUESTION))
    ledger = scope.task.ledger
    is_in_tool = bool(scope.path)
    if ledger is not None and ledger.is_answered(interrupt_id, may_use_spare=not is_in_tool):
        return _validated(ledger.answer(interrupt_id), response_schema)
    scope.children.is_pause_on_its_way = True
    raise GraphInterrupt([Interrupt(value, interrupt_id, _as_json_schema(response_schema))])


def _as_json_schema(schema: Any) -> object:
    if isinstance(schema, dict | None):
        return schema
    from pydantic import TypeAdapter

    return TypeAdapter(schema).json_schema()


def _validated(answer: object, schema: Any) -> object:
    if isinstance(schema, dict | None):
        return answer  # The engine checked it against the JSON Schema when it arrived
    from pydantic import TypeAdapter

    return TypeAdapter(schema).validate_python(answer)
