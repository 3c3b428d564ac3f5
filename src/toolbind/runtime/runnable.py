"""`Runnable`: the methods that models, tools and graphs share, and the ways to combine them."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Generic, TypeVar

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, iterate, run
from toolbind.control import GraphSignal, RetryPolicy
from toolbind.runtime.context import RunnableConfig, current_scope, detached_scope, ensure_config, merge_configs

Input = TypeVar("Input")
Output = TypeVar("Output")
Config = RunnableConfig | None
Configs = RunnableConfig | Sequence[RunnableConfig] | None


class Runnable(Generic[Input, Output]):
    """Something to invoke. Your subclass overrides `invoke`; ours override `_invoke` and `_iterate`."""

    async def _invoke(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> Any:
        if type(self).invoke is Runnable.invoke:
            raise NotImplementedError(f"{type(self).__name__} must define invoke().")
        return await driver.call(self.invoke, input, config, **kwargs)

    async def _iterate(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> AsyncGenerator[Any, None]:
        yield await driver.invoke(self, input, config, **kwargs)

    async def _transform(self, driver: Driver, chunks: AsyncIterator[Any], config: Config) -> AsyncGenerator[Any, None]:
        """Stream as a later step of a sequence. Most steps need their whole input first."""
        whole = None
        async for chunk in chunks:
            whole = chunk if whole is None or not hasattr(whole, "__add__") else whole + chunk
        async with aclosing(self._iterate(driver, whole, config)) as stream:
            async for item in stream:
                yield item

    def invoke(self, input: Input, config: Config = None, **kwargs: Any) -> Output:
        return run(self._invoke(SYNC, input, config, **kwargs))  # type: ignore[no-any-return]

    async def ainvoke(self, input: Input, config: Config = None, **kwargs: Any) -> Output:
        return await self._invoke(ASYNC, input, config, **kwargs)  # type: ignore[no-any-return]

    def stream(self, input: Input, config: Config = None, **kwargs: Any) -> Iterator[Any]:
        return iterate(self._iterate(SYNC, input, config, **kwargs))

    def astream(self, input: Input, config: Config = None, **kwargs: Any) -> AsyncGenerator[Any, None]:
        return self._iterate(ASYNC, input, config, **kwargs)

    def batch(self, inputs: Sequence[Input], config: Configs = None, **kwargs: Any) -> list[Output]:
        """Invoke on all inputs at once, up to `max_concurrency`. `return_exceptions=True` lists errors as results."""
        return run(self._batch(SYNC, list(inputs), config, **kwargs))  # type: ignore[no-any-return]

    async def abatch(self, inputs: Sequence[Input], config: Configs = None, **kwargs: Any) -> list[Output]:
        return await self._batch(ASYNC, list(inputs), config, **kwargs)

    async def _batch(
        self, driver: Driver, inputs: list[Any], config: Configs, return_exceptions: bool = False, **kwargs: Any
    ) -> list[Any]:
        configs: list[Config] = list(config) if isinstance(config, Sequence) else [config] * len(inputs)
        if len(configs) != len(inputs):
            raise ValueError(f"batch got {len(inputs)} inputs but {len(configs)} configs.")

        async def one(index: int) -> Any:
            try:
                return await driver.invoke(self, inputs[index], configs[index], **kwargs)
            except Exception as error:
                if return_exceptions and not isinstance(error, GraphSignal):
                    return error
                raise

        limit = configs[0].get("max_concurrency") if configs and configs[0] else None
        return await driver.map(one, range(len(inputs)), limit)

    def __or__(self, other: Any) -> Runnable[Input, Any]:
        return RunnableSequence(self, other)

    def __ror__(self, other: Any) -> Runnable[Any, Output]:
        return RunnableSequence(other, self)

    def get_name(self) -> str:
        return getattr(self, "name", None) or type(self).__name__

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """Lets tools, models and graphs be fields of a pydantic model."""
        from pydantic_core import core_schema

        return core_schema.is_instance_schema(cls)

    def pipe(self, *others: Any) -> Runnable[Input, Any]:
        return RunnableSequence(self, *others)

    def bind(self, **kwargs: Any) -> Runnable[Input, Output]:
        """The same runnable, called with these keyword arguments."""
        return RunnableBinding(self, kwargs)

    def with_config(self, config: Config = None, **entries: Any) -> Runnable[Input, Output]:
        return RunnableBinding(self, {}, merge_configs(config, entries))  # type: ignore[arg-type]

    def with_retry(
        self,
        *,
        retry_if_exception_type: tuple[type[Exception], ...] = (Exception,),
        wait_exponential_jitter: bool = True,
        stop_after_attempt: int = 3,
    ) -> Runnable[Input, Output]:
        pause = 1.0 if wait_exponential_jitter else 0.0
        policy = RetryPolicy(pause, max_attempts=stop_after_attempt, retry_on=retry_if_exception_type)
        return _Attempts([self] * stop_after_attempt, policy)

    def with_fallbacks(
        self, fallbacks: Sequence[Runnable[Any, Any]], *, exceptions_to_handle: Any = (Exception,)
    ) -> Runnable[Input, Output]:
        return _Attempts([self, *fallbacks], RetryPolicy(0.0, retry_on=exceptions_to_handle))


def to_runnable(value: Any) -> Runnable[Any, Any]:
    if isinstance(value, Runnable):
        return value
    if isinstance(value, Mapping):
        return RunnableParallel(value)
    if hasattr(value, "invoke"):
        return RunnableLambda(value.invoke, getattr(value, "ainvoke", None))
    if callable(value):
        return RunnableLambda(value)
    raise TypeError(f"Expected a runnable, a function or a dict of them, not {type(value).__name__}.")


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # Many built-ins have no signature
        return {}


class RunnableLambda(Runnable[Input, Output]):
    """A function as a runnable. It gets the config if it has a parameter named `config`."""

    def __init__(
        self, func: Callable[..., Any], afunc: Callable[..., Any] | None = None, name: str | None = None
    ) -> None:
        self.func, self.afunc = func, afunc
        self.name = name or getattr(func, "__name__", None)

    async def _invoke(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> Any:
        function = self.afunc if driver.is_async and self.afunc else self.func
        if "config" in list(parameters_of(function))[1:]:
            kwargs["config"] = ensure_config(config)
        token = current_scope.set(current_scope.get() or detached_scope(config))  # What it invokes inherits the config
        try:
            result = await driver.call(function, input, **kwargs)
        finally:
            current_scope.reset(token)
        return await driver.invoke(result, input, config) if isinstance(result, Runnable) else result


class RunnablePassthrough(Runnable[Input, Input]):
    """Gives its input back, as one entry of a dict of steps."""

    async def _invoke(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> Any:
        return input

    @staticmethod
    def assign(**steps: Any) -> Runnable[Any, Any]:
        """Adds these steps' outputs to a dict input."""
        both: Runnable[Any, Any] = RunnableParallel(given=RunnablePassthrough(), added=steps)
        return both | (lambda parts: {**parts["given"], **parts["added"]})


class RunnableSequence(Runnable[Input, Output]):
    """`a | b`: each step's output is the next one's input."""

    def __init__(self, *steps: Any) -> None:
        self.steps: list[Runnable[Any, Any]] = []
        for step in map(to_runnable, steps):
            self.steps += step.steps if isinstance(step, RunnableSequence) else [step]

    async def _invoke(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> Any:
        for step in self.steps:
            input, kwargs = await driver.invoke(step, input, config, **kwargs), {}
        return input

    async def _iterate(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> AsyncGenerator[Any, None]:
        streams = [self.steps[0]._iterate(driver, input, config, **kwargs)]
        for step in self.steps[1:]:
            streams.append(step._transform(driver, streams[-1], config))
        try:
            async for item in streams[-1]:
                yield item
        finally:
            for stream in reversed(streams):
                await stream.aclose()


class RunnableParallel(Runnable[Input, dict[str, Any]]):
    """A dict of runnables that all get the same input."""

    def __init__(self, steps: Mapping[str, Any] | None = None, **named: Any) -> None:
        self.steps = {key: to_runnable(step) for key, step in {**(steps or {}), **named}.items()}

    async def _invoke(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> Any:
        results = await driver.map(lambda step: driver.invoke(step, input, config), list(self.steps.values()))
        return dict(zip(self.steps, results, strict=True))


class RunnableBinding(Runnable[Input, Output]):
    """A runnable with fixed keyword arguments or config. Other attributes are those of the one it wraps."""

    def __init__(self, bound: Runnable[Input, Output], kwargs: dict[str, Any], config: Config = None) -> None:
        self.bound, self.kwargs, self.config = bound, kwargs, config

    def _configured(self, config: Config) -> Config:
        return merge_configs(self.config, config) if self.config else config

    async def _invoke(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> Any:
        return await driver.invoke(self.bound, input, self._configured(config), **{**self.kwargs, **kwargs})

    def _iterate(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> AsyncGenerator[Any, None]:
        return self.bound._iterate(driver, input, self._configured(config), **{**self.kwargs, **kwargs})

    def _transform(self, driver: Driver, chunks: AsyncIterator[Any], config: Config) -> AsyncGenerator[Any, None]:
        if self.kwargs:
            return super()._transform(driver, chunks, config)
        return self.bound._transform(driver, chunks, self._configured(config))

    def bind(self, **kwargs: Any) -> Runnable[Input, Output]:
        return RunnableBinding(self.bound, {**self.kwargs, **kwargs}, self.config)

    def with_config(self, config: Config = None, **entries: Any) -> Runnable[Input, Output]:
        added = merge_configs(config, entries)  # type: ignore[arg-type]
        return RunnableBinding(self.bound, self.kwargs, merge_configs(self.config, added))

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Input, Output]:
        inner = self.bound.bind_tools(tools, **options)  # type: ignore[attr-defined]
        if isinstance(inner, RunnableBinding):
            return RunnableBinding(inner.bound, {**self.kwargs, **inner.kwargs}, self.config)
        return RunnableBinding(inner, self.kwargs, self.config)

    def __getattr__(self, name: str) -> Any:
        if name == "bound" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.bound, name)

    def __repr__(self) -> str:
        return f"RunnableBinding({self.bound!r}, {', '.join(self.kwargs)})"


class _Attempts(Runnable[Input, Output]):
    """Tries runnables in turn until one succeeds. A stream is retried only before its first chunk."""

    def __init__(self, attempts: Sequence[Runnable[Any, Any]], policy: RetryPolicy) -> None:
        if not attempts:
            raise ValueError("stop_after_attempt must be at least 1.")
        self.attempts, self.policy = attempts, policy

    async def _recover(self, driver: Driver, errors: list[Exception]) -> None:
        if not self.policy.covers(errors[-1]):
            raise errors[-1]
        if len(errors) == len(self.attempts):
            raise errors[-1 if self.attempts[-1] is self.attempts[0] else 0]  # Of fallbacks, the first choice's error
        await driver.sleep(self.policy.delay(len(errors)))

    async def _invoke(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> Any:
        errors: list[Exception] = []
        for attempt in self.attempts:
            try:
                return await driver.invoke(attempt, input, config, **kwargs)
            except Exception as error:
                errors.append(error)
            await self._recover(driver, errors)
        raise AssertionError("The last failure is raised")

    async def _iterate(self, driver: Driver, input: Any, config: Config, **kwargs: Any) -> AsyncGenerator[Any, None]:
        errors: list[Exception] = []
        for attempt in self.attempts:
            started = False
            try:
                async with aclosing(attempt._iterate(driver, input, config, **kwargs)) as stream:
                    async for item in stream:
                        started = True
                        yield item
                return
            except Exception as error:
                if started:
                    raise
                errors.append(error)
            await self._recover(driver, errors)

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Input, Output]:
        bound = {each: each.bind_tools(tools, **options) for each in set(self.attempts)}  # type: ignore[attr-defined]
        return _Attempts([bound[each] for each in self.attempts], self.policy)
