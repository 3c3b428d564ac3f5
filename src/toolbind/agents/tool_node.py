"""`ToolNode`: schedules the calls of the model's latest reply, and merges their outcomes into one update.

What happens to each call is in `tools/call.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, get_args, get_type_hints

from toolbind.agents.routing import messages_in
from toolbind.agents.tool_hooks import ToolHooks
from toolbind.agents.tool_updates import as_update, with_result
from toolbind.agents.wrapping import Hook, Wrapper, to_wrapper
from toolbind.concurrency.drivers import Driver
from toolbind.control import Command, GraphInterrupt, GraphSignal, Interrupt, ParentCommand
from toolbind.engine.task import Task
from toolbind.messages.calls import AnyCall
from toolbind.messages.pairing import last_round
from toolbind.messages.tool_results import refusal
from toolbind.runtime.approvals import group_reviews
from toolbind.runtime.config import Config, merge_configs
from toolbind.runtime.runnable import Runnable
from toolbind.runtime.scope import Scope, ensure_config, scope_for
from toolbind.tools.call import run_call
from toolbind.tools.convert import ToolLike, check_tool_list, refuse_repeated_names, to_tool
from toolbind.tools.keys import call_label
from toolbind.tools.results import Outcome, items_of
from toolbind.tools.scope import CallScope, Pipeline
from toolbind.tools.skips import skipped
from toolbind.tools.toolset import Review, ToolRunner, ToolSet
from toolbind.util.functions import parameters_of
from toolbind.util.ignored import warn_of_keywords
from toolbind.util.values import as_list

MAX_CALLS = 128

ErrorHandler: TypeAlias = bool | str | type[Exception] | Sequence[type[Exception]] | Callable[..., object]


class ToolNode(Runnable[Any, Any], ToolRunner):
    """Calls run side by side, and their results keep the calls' order.

    Calls that may need approval come second, and see the state with their siblings' updates.
    A faulty call becomes an error result. An exception in a tool ends the run, unless `handle_tool_errors` takes it:
    `True`, a message, exception types, or a function from the exception to a message.
    """

    def __init__(
        self,
        tools: Sequence[ToolLike],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: ErrorHandler = False,
        messages_key: str = "messages",
        wrap_tool_call: Hook | None = None,
        awrap_tool_call: Hook | None = None,
        max_calls: int = MAX_CALLS,
    ) -> None:
        self.tools = [to_tool(each) for each in check_tool_list(tools)]
        refuse_repeated_names(each.name for each in self.tools)
        self.tools_by_name = {each.name: each for each in self.tools}
        self.name = name
        self.tags = tags
        self.handle_tool_errors = handle_tool_errors
        self.messages_key = messages_key
        self.max_calls = max_calls
        # An agent sets these four on its own copy of the node
        self.wrappers: list[Wrapper] = list(filter(None, [to_wrapper(wrap_tool_call, awrap_tool_call)]))
        self.reviews: dict[str, Review] = {}
        self.streams_each_result = False
        self.__watched__: set[str] = set()

    def __toolset__(self) -> ToolSet:
        return ToolSet(self.tools, self.tools_by_name, self.reviews, self.__watched__)

    async def __invoke__(self, driver: Driver, input: object, config: Config, **kwargs: object) -> Any:
        if kwargs:
            warn_of_keywords(kwargs, "a ToolNode reads only its input, its config and the graph around it")
        if self.tags:
            config = merge_configs(config, {"tags": self.tags})
        calls = _calls_in(input, self.messages_key)
        hooks = ToolHooks(self.wrappers) if self.wrappers else None
        pipeline = Pipeline(self.__toolset__(), hooks, partial(_explain, self.handle_tool_errors))

        scope = scope_for(config)
        run_all = partial(_run_all, driver, scope, pipeline, calls[: self.max_calls], input, config, self.messages_key)
        if isinstance(scope.task, Task) and scope.task.node.source is self:  # No code of the program's stands between
            outcomes = await run_all()
        else:
            outcomes = await scope.as_child(run_all)
        for call in calls[self.max_calls :]:
            outcomes.append(skipped(call, refusal(call, f"a reply can have at most {self.max_calls} calls")))
        return as_update(outcomes, input, self.messages_key, one_by_one=self.streams_each_result)


def _calls_in(input: Any, messages_key: str) -> list[AnyCall]:
    """The input is a state, or the calls themselves, as a `Send` carries them."""
    items = as_list(input)
    if items and isinstance(items[-1], dict) and items[-1].get("type") == "tool_call":
        return items
    latest = last_round(messages_in(input, messages_key))
    if latest.reply is None:
        raise ValueError("ToolNode needs a message from the model, and the state has none.")
    return latest.open_calls()


async def _run_all(
    driver: Driver,
    outer: Scope,
    pipeline: Pipeline,
    calls: list[AnyCall],
    state: object,
    config: Config,
    messages_key: str,
) -> list[Outcome]:
    """An exception or a pause is raised only once the calls beside it have finished, so that those are on record."""
    paths = [outer.claim(call_label(call["name"], call["args"])) for call in calls]  # In the model's order
    limit = (config or {}).get("max_concurrency") or outer.task.config.get("max_concurrency")
    config = ensure_config(config) if config else outer.config
    outcomes: dict[int, Outcome] = {}
    errors: dict[int, Exception] = {}

    async def run_one(seen_state: object, index: int) -> None:
        scope = CallScope(outer, paths[index], config, pipeline, seen_state)
        try:
            outcome = await run_call(driver, calls[index], scope)
            outcomes[index] = with_result(outcome, calls[index], messages_key)
        except Exception as error:
            errors[index] = error

    guarded = [index for index, call in enumerate(calls) if pipeline.toolset.may_need_approval(call["name"])]
    unguarded = [index for index in range(len(calls)) if index not in guarded]
    await driver.map(partial(run_one, state), unguarded, limit)
    if guarded and all(isinstance(error, GraphSignal) for error in errors.values()):
        updated = _state_after(outer, state, [outcomes[index] for index in sorted(outcomes)])
        await driver.map(partial(run_one, updated), guarded, limit)

    if errors:
        raise _first_or_joint([errors[index] for index in sorted(errors)])
    return [outcomes[index] for index in range(len(calls))]


def _state_after(scope: Scope, state: object, outcomes: list[Outcome]) -> object:
    items = [item for outcome in outcomes for item in items_of(outcome)]
    commands = [item for item in items if isinstance(item, Command) and item.graph is None]
    if commands and isinstance(scope.task, Task) and isinstance(scope.task.target, str):
        return scope.task.state_after(commands)
    return state


def _first_or_joint(errors: list[Exception]) -> Exception:
    """The first real error, or else one pause with all the questions, or else all the commands for the parent graph."""
    questions: dict[str, Interrupt] = {}  # By id, since several calls may wait for one answer
    handoffs = []
    for error in errors:
        if isinstance(error, ParentCommand):
            handoffs.append(error)
        elif isinstance(error, GraphInterrupt):
            questions |= {question.id: question for question in error.interrupts}
        else:
            return error
    if len(handoffs) == len(errors):
        return ParentCommand.joining(handoffs)
    return GraphInterrupt(group_reviews(list(questions.values())))


def _explain(handler: Any, error: Exception) -> str | None:
    """What to tell the model about an exception, or `None` if it is not to be handled."""
    if isinstance(handler, str):
        return handler
    if isinstance(handler, type) and issubclass(handler, Exception):
        is_handled = isinstance(error, handler)
    elif isinstance(handler, tuple | list):
        is_handled = isinstance(error, tuple(handler))
    elif callable(handler):
        return str(handler(error)) if _takes(handler, error) else None
    else:
        is_handled = bool(handler)
    return f"Error: {error!r}" if is_handled else None


def _takes(handler: Callable[..., object], error: Exception) -> bool:
    """The type of a handler's first parameter says which exceptions it takes."""
    with suppress(NameError, TypeError):
        first_parameter = next(iter(parameters_of(handler)), "")
        hint = get_type_hints(handler).get(first_parameter, Exception)
        return isinstance(error, get_args(hint) or hint)
    return True
