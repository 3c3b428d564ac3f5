"""Middleware that tries a failed model call or tool call again, or tries another model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias, TypedDict, Unpack

from toolbind.agents.middleware.base import AgentMiddleware, Hooks, ModelRequest, require_tool, tool_names
from toolbind.agents.model_node import ModelLike, to_model
from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.agents.wrapping import Handler
from toolbind.concurrency.drivers import Driver
from toolbind.control import RetryPolicy, is_transient
from toolbind.errors import ModelError
from toolbind.messages.tool_results import error_result
from toolbind.messages.types import AIMessage
from toolbind.tools.call import NEVER_HANDLED
from toolbind.tools.convert import ToolLike
from toolbind.tools.toolset import ToolSet

Errors: TypeAlias = type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool]
OnFailure: TypeAlias = Literal["continue", "error", "return_message", "raise"] | Callable[[Exception], object]


class _RetryOptions(TypedDict, total=False):
    max_retries: int
    retry_on: Errors
    on_failure: OnFailure
    backoff_factor: float
    initial_delay: float
    max_delay: float
    jitter: bool


def _may_pass(error: Exception) -> bool:
    """Anything but a request that the provider would refuse again, such as one with a bad key."""
    return not isinstance(error, ModelError) or is_transient(error)


def _covers(errors: Errors, error: Exception) -> bool:
    return not isinstance(error, NEVER_HANDLED) and RetryPolicy(retry_on=errors).covers(error)


class _Retry(AgentMiddleware):
    def __init__(
        self,
        *,
        max_retries: int = 2,
        retry_on: Errors = _may_pass,
        on_failure: OnFailure = "continue",
        backoff_factor: float = 2.0,
        initial_delay: float = 1.0,
        max_delay: float = 60.0,
        jitter: bool = True,
    ) -> None:
        if min(max_retries, backoff_factor, initial_delay, max_delay) < 0:
            raise ValueError("max_retries, backoff_factor, initial_delay and max_delay cannot be negative.")
        if not callable(on_failure) and on_failure not in ("continue", "error", "return_message", "raise"):
            raise ValueError(f"on_failure must be 'continue', 'error' or a function, not {on_failure!r}.")
        self.max_retries = max_retries
        self.retry_on = retry_on
        self.on_failure = on_failure
        self.backoff_factor = backoff_factor
        self.initial_delay = initial_delay
        self.max_delay = max_delay
        self.jitter = jitter


async def _with_retries(
    retry: _Retry, inner: Handler, driver: Driver, request: object, as_response: Callable[[str], object]
) -> object:
    """`as_response` makes the step's response from the text that tells of the last failure."""
    failures = 0
    while True:
        try:
            return await inner(driver, request)
        except Exception as error:
            if not _covers(retry.retry_on, error):
                raise
            failures += 1
            if failures <= retry.max_retries:
                await driver.sleep(_delay(retry, failures, error))
            elif callable(retry.on_failure):
                return as_response(str(await driver.call(retry.on_failure, error)))
            elif retry.on_failure in ("error", "raise"):
                raise
            else:
                return as_response(f"Error: gave up after attempt {failures}. {type(error).__name__}: {error}")


def _delay(retry: _Retry, failures: int, error: Exception) -> float:
    policy = RetryPolicy(retry.initial_delay, retry.backoff_factor or 1, retry.max_delay, jitter=retry.jitter)
    delay = policy.delay(failures)
    if isinstance(error, ModelError) and error.retry_after:
        delay = max(delay, error.retry_after)
    return min(delay, retry.max_delay)


class ModelRetryMiddleware(_Retry):
    """After the last attempt, `on_failure` "continue" ends the run with the error as its reply, and "error" raises.

    A function from the exception to text words the reply. An exception outside `retry_on` is raised at once.
    """

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        return Hooks(wrap_model_call=partial(_with_retries, self, as_response=AIMessage))


class ToolRetryMiddleware(_Retry):
    """Like `ModelRetryMiddleware`, for an exception in one of `tools`, or in any. The model gets an error result.

    An approval is good for one attempt, unless the tool is idempotent.
    """

    def __init__(self, *, tools: Sequence[str | ToolLike] | None = None, **options: Unpack[_RetryOptions]) -> None:
        super().__init__(**options)
        self.__tool_names = None if tools is None else tool_names("the tools", tools)

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        for name in self.__tool_names or ():
            require_tool(toolset, "tools", name)
        return Hooks(wrap_tool_call=self.__retry)

    async def __retry(self, inner: Handler, driver: Driver, request: ToolCallRequest) -> object:
        if self.__tool_names is not None and request.tool_call["name"] not in self.__tool_names:
            return await inner(driver, request)
        return await _with_retries(self, inner, driver, request, partial(error_result, request.tool_call))


class ModelFallbackMiddleware(AgentMiddleware):
    """When the agent's model fails, asks these in order. If all fail, the last error is raised."""

    def __init__(
        self, first_model: ModelLike, *additional_models: ModelLike, fallback_on: Errors = (Exception,)
    ) -> None:
        self.models = [to_model(each) for each in (first_model, *additional_models)]
        self.fallback_on = fallback_on

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        return Hooks(wrap_model_call=self.__fall_back)

    async def __fall_back(self, inner: Handler, driver: Driver, request: ModelRequest) -> object:
        untried = list(self.models)
        notes: list[str] = []
        while True:
            try:
                return await inner(driver, request)
            except Exception as error:
                if not (untried and _covers(self.fallback_on, error)):
                    for note in notes:
                        error.add_note(note)
                    raise
                notes.append(f"Before it, model {len(notes) + 1} failed with {type(error).__name__}: {error}")
                request = request.override(model=untried.pop(0))
