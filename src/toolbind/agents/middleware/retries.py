"""Middleware that tries a failed model call or tool call again, or tries another model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from toolbind.agents.middleware.base import AgentMiddleware, ModelRequest
from toolbind.agents.middleware.limits import require_tool
from toolbind.agents.model_node import to_model
from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.agents.tool_node import ToolNode
from toolbind.agents.wrapping import Step
from toolbind.concurrency.drivers import Driver
from toolbind.control import RetryPolicy, is_transient
from toolbind.errors import ModelError
from toolbind.messages.tool_results import error_result
from toolbind.messages.types import AIMessage
from toolbind.tools.call import NEVER_HANDLED

Errors: TypeAlias = type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool]
OnFailure: TypeAlias = Literal["continue", "error", "return_message", "raise"] | Callable[[Exception], Any]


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
        self.max_retries, self.retry_on, self.on_failure, self.max_delay = max_retries, retry_on, on_failure, max_delay
        self._backoff = RetryPolicy(initial_delay, backoff_factor or 1, max_delay, jitter=jitter)

    async def _persist(self, inner: Step, driver: Driver, request: Any, give_up: Callable[[str], Any]) -> Any:
        failures = 0
        while True:
            try:
                return await inner(driver, request)
            except Exception as error:
                if not _covers(self.retry_on, error):
                    raise
                if (failures := failures + 1) <= self.max_retries:
                    asked_for = error.retry_after if isinstance(error, ModelError) else None
                    await driver.sleep(min(max(self._backoff.delay(failures), asked_for or 0), self.max_delay))
                elif callable(self.on_failure):
                    return give_up(str(await driver.call(self.on_failure, error)))
                elif self.on_failure in ("error", "raise"):
                    raise
                else:
                    return give_up(f"Error: gave up after attempt {failures}. {type(error).__name__}: {error}")


class ModelRetryMiddleware(_Retry):
    """After the last attempt, `on_failure` "continue" ends the run with the error as its reply, and "error" raises.

    A function from the exception to text words the reply. An exception outside `retry_on` is raised at once.
    """

    async def _wrap_model_call(self, inner: Step, driver: Driver, request: ModelRequest) -> Any:
        return await self._persist(inner, driver, request, AIMessage)


class ToolRetryMiddleware(_Retry):
    """Like `ModelRetryMiddleware`, for an exception in one of `tools`, or in any. The model gets an error result.

    An approval is good for one attempt, unless the tool is idempotent.
    """

    def __init__(self, *, tools: Sequence[Any] | None = None, **options: Unpack[_RetryOptions]) -> None:
        super().__init__(**options)
        if isinstance(tools, str):
            raise TypeError(f"Pass the tools as a list, such as [{tools!r}].")
        names = [getattr(each, "name", None) or getattr(each, "__name__", each) for each in tools or ()]
        self._names = None if tools is None else names

    def _attach(self, tool_node: ToolNode) -> None:
        for name in self._names or ():
            require_tool(tool_node, "tools", name)

    async def _wrap_tool_call(self, inner: Step, driver: Driver, request: ToolCallRequest) -> Any:
        if self._names is not None and request.tool_call["name"] not in self._names:
            return await inner(driver, request)
        return await self._persist(inner, driver, request, lambda text: error_result(request.tool_call, text))


class ModelFallbackMiddleware(AgentMiddleware):
    """When the agent's model fails, asks these in order. If all fail, the last error is raised."""

    def __init__(self, first_model: Any, *additional_models: Any, fallback_on: Errors = (Exception,)) -> None:
        self.models, self.fallback_on = [to_model(each) for each in (first_model, *additional_models)], fallback_on

    async def _wrap_model_call(self, inner: Step, driver: Driver, request: ModelRequest) -> Any:
        spare, earlier = list(self.models), list[str]()
        while True:
            try:
                return await inner(driver, request)
            except Exception as error:
                if not (spare and _covers(self.fallback_on, error)):
                    for note in earlier:
                        error.add_note(note)
                    raise
                earlier.append(f"Before it, model {len(earlier) + 1} failed with {type(error).__name__}: {error}")
                request = request.override(model=spare.pop(0))
