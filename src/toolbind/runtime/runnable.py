"""`Runnable`: the methods that models, tools and graphs share, and the ways to combine them.

Users subclass `Runnable`, tools, models and middleware, and give their helpers any name that starts with one
underscore. So these classes have no such names of their own. What toolbind's subclasses override is a dunder method,
such as `__invoke__`, and the rest of their logic lives outside the class.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeAlias, cast, overload

from typing_extensions import TypeVar

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, iterate, run
from toolbind.control import GraphSignal, RetryPolicy
from toolbind.runtime.adapter import adapter, is_langchains
from toolbind.runtime.config import Config, RunnableConfig, merge_configs
from toolbind.runtime.invocations import Invocation, as_step, gathered, observable, step_of
from toolbind.runtime.observe import is_watched
from toolbind.runtime.scope import current_scope, ensure_config, scope_for
from toolbind.util.functions import parameters_of
from toolbind.util.ignored import warn_of_keywords

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

    from toolbind.runtime.events import StreamEvent

Input = TypeVar("Input", default=Any)
Output = TypeVar("Output", default=Any)
Other = TypeVar("Other")
Configs: TypeAlias = RunnableConfig | Sequence[RunnableConfig] | None
Stream: TypeAlias = AsyncGenerator[Any, None]

_OF_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")  # To ask for a schema is to replace these


class Invocable(Protocol):
    """A runnable of ours, or of another library."""

    @property
    def invoke(self) -> Callable[..., Any]: ...


RunnableLike: TypeAlias = Invocable | Callable[..., object] | Mapping[str, object]


class Runnable(Generic[Input, Output]):
    """Something to invoke. Your subclass overrides `invoke`.

    Ours override `__invoke__` and `__stream__`, which take a `Driver` and so serve sync and async callers alike.
    """

    async def __invoke__(self, driver: Driver, input: Input, config: Config, **kwargs: Any) -> Output:
        if type(self).invoke is Runnable.invoke:
            raise NotImplementedError(f"{type(self).__name__} must define invoke().")
        output: Output = await driver.call(self.invoke, input, config, **kwargs)
        return output

    async def __stream__(self, driver: Driver, input: Input, config: Config, **kwargs: Any) -> Stream:
        yield await driver.invoke(self, input, config, **kwargs)

    async def __transform__(self, driver: Driver, chunks: AsyncIterator[Any], config: Config) -> Stream:
        """Stream as a later step of a sequence. Most steps need their whole input first."""
        whole: Any = await gathered(chunks)
        async with aclosing(self.__stream__(driver, whole, config)) as stream:
            async for item in stream:
                yield item

    def invoke(self, input: Input, config: Config = None, **kwargs: Any) -> Output:
        return run(self.__invoke__(SYNC, input, config, **kwargs))

    async def ainvoke(self, input: Input, config: Config = None, **kwargs: Any) -> Output:
        return await self.__invoke__(ASYNC, input, config, **kwargs)

    def stream(self, input: Input, config: Config = None, **kwargs: Any) -> Iterator[Output]:
        return iterate(self.__stream__(SYNC, input, config, **kwargs))

    def astream(self, input: Input, config: Config = None, **kwargs: Any) -> AsyncGenerator[Output, None]:
        return self.__stream__(ASYNC, input, config, **kwargs)

    def astream_events(
        self, input: Input, config: Config = None, *, version: Literal["v2"] = "v2", **kwargs: Any
    ) -> AsyncGenerator[StreamEvent, None]:
        """The start, chunks and end of this and of all that it calls. `include_…` and `exclude_…` filter them."""
        from toolbind.runtime.events import Filters, stream_events

        filters = cast("Filters", {name: kwargs.pop(name) for name in Filters.__optional_keys__ & kwargs.keys()})
        return stream_events(lambda: self.astream(input, config, **kwargs), version, filters)

    def __call__(self, input: object, config: RunnableConfig = None) -> object:  # type: ignore[assignment]
        """For LangChain and LangGraph, which take a callable as a step or a node, and run what it returns.

        LangGraph passes the config only to a parameter with exactly this annotation.
        """
        if config is None:
            raise TypeError(f"{type(self).__name__} is not a function. Use its .invoke(…).")
        return adapter("wrappers").to_langchain(self)

    def batch(self, inputs: Sequence[Input], config: Configs = None, **kwargs: Any) -> list[Output]:
        """Invoke on all inputs at once, up to `max_concurrency`. `return_exceptions=True` lists errors as results."""
        return run(_batch(SYNC, self, list(inputs), config, **kwargs))

    async def abatch(self, inputs: Sequence[Input], config: Configs = None, **kwargs: Any) -> list[Output]:
        return await _batch(ASYNC, self, list(inputs), config, **kwargs)

    @overload
    def __or__(self, other: Runnable[Any, Other]) -> Runnable[Input, Other]: ...
    @overload
    def __or__(self, other: RunnableLike) -> Runnable[Input, Any]: ...
    def __or__(self, other: RunnableLike) -> Runnable[Input, Any]:
        return RunnableSequence(self, other)

    def __ror__(self, other: RunnableLike) -> Runnable[Any, Output]:
        return RunnableSequence(other, self)

    def get_name(self) -> str:
        return getattr(self, "name", None) or type(self).__name__

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> CoreSchema:
        """Lets tools, models and graphs be fields of a pydantic model."""
        from pydantic_core import core_schema

        return core_schema.is_instance_schema(cls)

    def pipe(self, *others: RunnableLike) -> Runnable[Input, Any]:
        return RunnableSequence(self, *others)

    def bind(self, **kwargs: object) -> Runnable[Input, Output]:
        """The same runnable, called with these keyword arguments."""
        return RunnableBinding(self, kwargs)

    def with_config(self, config: Config = None, **entries: object) -> Runnable[Input, Output]:
        return RunnableBinding(self, {}, merge_configs(config, entries))

    def with_retry(
        self,
        *,
        retry_if_exception_type: tuple[type[Exception], ...] = (Exception,),
        wait_exponential_jitter: bool = True,
        stop_after_attempt: int = 3,
    ) -> Runnable[Input, Output]:
        first_pause = 1.0 if wait_exponential_jitter else 0.0
        policy = RetryPolicy(first_pause, max_attempts=stop_after_attempt, retry_on=retry_if_exception_type)
        return RunnableAttempts([self] * stop_after_attempt, policy)

    def with_fallbacks(
        self,
        fallbacks: Sequence[RunnableLike],
        *,
        exceptions_to_handle: Sequence[type[Exception]] = (Exception,),
        exception_key: str | None = None,
    ) -> Runnable[Input, Output]:
        """With `exception_key`, the input is a dict, and a fallback finds the latest error in it under that key."""
        attempts = [self, *map(to_runnable, fallbacks)]
        return RunnableAttempts(attempts, RetryPolicy(0.0, retry_on=exceptions_to_handle), exception_key)


def to_runnable(value: object) -> Runnable:
    if isinstance(value, Runnable):
        return value
    if isinstance(value, Mapping):
        return RunnableParallel(value)
    if hasattr(value, "invoke") and is_langchains(value):
        adopted: Runnable = adapter("adoption").from_langchain(value)
        return adopted
    if hasattr(value, "invoke"):
        return RunnableLambda(value.invoke, getattr(value, "ainvoke", None))
    if callable(value):
        return RunnableLambda(value)
    raise TypeError(f"Expected a runnable, a function or a dict of them, not {type(value).__name__}.")


def overrides_invoke(runnable: Runnable) -> bool:
    """Whether a subclass has replaced `invoke`. If not, calling `__invoke__` does the same at less cost."""
    return type(runnable).invoke is not Runnable.invoke


def unbound(value: object) -> object:
    """What `bind` or `with_config` has wrapped."""
    while isinstance(value, RunnableBinding):
        value = value.bound
    return value


async def _batch(
    driver: Driver,
    runnable: Runnable,
    inputs: Sequence[object],
    config: Configs,
    return_exceptions: bool = False,
    **kwargs: object,
) -> list[Any]:
    configs: Sequence[Config] = config if isinstance(config, Sequence) else [config] * len(inputs)
    if len(configs) != len(inputs):
        raise ValueError(f"batch got {len(inputs)} inputs but {len(configs)} configs.")

    signals: list[GraphSignal] = []

    async def invoke_one(index: int) -> object:
        try:
            return await driver.invoke(runnable, inputs[index], configs[index], **kwargs)
        except GraphSignal as signal:
            signals.append(signal)  # The other inputs go on. The node around them joins their signals with this one
            return None
        except Exception as error:
            if return_exceptions:
                return error
            raise

    limit = _concurrency_limit(configs[0] if configs else None, runnable)
    outputs = await driver.map(invoke_one, range(len(inputs)), limit)
    if signals:
        raise signals[0]
    return outputs


def _concurrency_limit(config: Config, runnable: Runnable) -> int | None:
    """The call's own `max_concurrency`, or else that from `with_config`, or else that of the surrounding run."""
    scope = current_scope.get()
    inherited = scope and (scope.config or scope.task.config)
    for source in (config, getattr(runnable, "config", None), inherited):
        if isinstance(source, dict) and source.get("max_concurrency"):
            return cast(int, source["max_concurrency"])
    return None


class RunnableLambda(Runnable[Input, Output]):
    """A function as a runnable. It gets the config if it has a parameter named `config`."""

    def __init__(
        self, func: Callable[..., Any], afunc: Callable[..., Awaitable[Any]] | None = None, name: str | None = None
    ) -> None:
        self.func = func
        self.afunc = afunc
        self.name = name or getattr(func, "__name__", None)

    def get_name(self) -> str:
        if self.name == "<lambda>":
            return type(self).__name__
        return super().get_name()

    @observable("chain")
    async def __invoke__(self, driver: Driver, input: Input, config: Config, **kwargs: Any) -> Output:
        function = driver.choose(self.func, self.afunc)
        scope = scope_for(config)
        if "config" in list(parameters_of(function))[1:]:
            kwargs["config"] = scope.tie(ensure_config(config))
        token = current_scope.set(scope)  # What it invokes inherits the config
        try:
            result = await driver.call(function, input, **kwargs)
        finally:
            current_scope.reset(token)
        if isinstance(result, Runnable):
            result = await driver.invoke(result, input, config)
        return cast(Output, result)


class RunnablePassthrough(Runnable[Input, Input]):
    """Gives its input back, as one entry of a dict of steps."""

    @observable("chain")
    async def __invoke__(self, driver: Driver, input: Input, config: Config, **kwargs: object) -> Input:
        if kwargs:
            warn_of_keywords(kwargs, "RunnablePassthrough only gives its input back")
        return input

    @staticmethod
    def assign(**steps: RunnableLike) -> Runnable[Mapping[str, object], dict[str, Any]]:
        """Adds these steps' outputs to a dict input."""
        both: Runnable = RunnableParallel(given=RunnablePassthrough(), added=steps)
        return both | (lambda parts: {**parts["given"], **parts["added"]})


class RunnableSequence(Runnable[Input, Output]):
    """`a | b`: each step's output is the next one's input."""

    def __init__(self, *steps: RunnableLike) -> None:
        self.steps: list[Runnable] = []
        for step in map(to_runnable, steps):
            if isinstance(step, RunnableSequence):
                self.steps += step.steps
            else:
                self.steps.append(step)

    @observable("chain")
    async def __invoke__(self, driver: Driver, input: Input, config: Config, **kwargs: object) -> Output:
        value: Any = input
        for number, step in enumerate(self.steps, 1):
            with as_step(number):
                value = await driver.invoke(step, value, config, **kwargs)
            kwargs = {}  # They are for the first step
        return cast(Output, value)

    def __stream__(self, driver: Driver, input: Input, config: Config, **kwargs: object) -> Stream:
        if not is_watched(config):
            return self.__piped(driver, input, config, kwargs, None)
        whole = step_of(self, driver, input, config)
        return whole.over(lambda: self.__piped(driver, input, whole.config, kwargs, whole))

    async def __piped(
        self, driver: Driver, input: Input, config: Config, kwargs: dict[str, object], whole: Invocation | None
    ) -> Stream:
        streams: list[Stream] = []
        for number, step in enumerate(self.steps, 1):
            with as_step(number):
                if streams:
                    stream = step.__transform__(driver, streams[-1], config)
                else:
                    stream = step.__stream__(driver, input, config, **kwargs)
            # Each step pulls on the one before, and is not its parent for that
            streams.append(whole.as_parent_of(stream, f"seq:step:{number}") if whole else stream)
        try:
            async for item in streams[-1]:
                yield item
        finally:
            for stream in reversed(streams):
                await stream.aclose()


class RunnableParallel(Runnable[Input, dict[str, Any]]):
    """A dict of runnables that all get the same input."""

    def __init__(self, steps: Mapping[str, object] | None = None, **named: RunnableLike) -> None:
        self.steps = {key: to_runnable(step) for key, step in {**(steps or {}), **named}.items()}

    @observable("chain")
    async def __invoke__(self, driver: Driver, input: Input, config: Config, **kwargs: object) -> dict[str, Any]:
        if kwargs:
            warn_of_keywords(kwargs, "parallel steps get only the input and the config. Bind it to the step it is for")
        limit = _concurrency_limit(config, self)
        results = await driver.map(lambda step: driver.invoke(step, input, config), list(self.steps.values()), limit)
        return dict(zip(self.steps, results, strict=True))


class RunnableBinding(Runnable[Input, Output]):
    """A runnable with fixed keyword arguments or config. Other attributes are those of the one it wraps."""

    def __init__(self, bound: Runnable[Input, Output], kwargs: dict[str, Any], config: Config = None) -> None:
        self.bound = bound
        self.kwargs = kwargs
        self.config = config

    def _merged(self, config: Config) -> Config:
        if not self.config:
            return config
        return merge_configs(self.config, config)

    async def __invoke__(self, driver: Driver, input: Input, config: Config, **kwargs: object) -> Output:
        output: Output = await driver.invoke(self.bound, input, self._merged(config), **{**self.kwargs, **kwargs})
        return output

    def __stream__(self, driver: Driver, input: Input, config: Config, **kwargs: object) -> Stream:
        return self.bound.__stream__(driver, input, self._merged(config), **{**self.kwargs, **kwargs})

    def __transform__(self, driver: Driver, chunks: AsyncIterator[Any], config: Config) -> Stream:
        if self.kwargs:
            return super().__transform__(driver, chunks, config)
        return self.bound.__transform__(driver, chunks, self._merged(config))

    def bind(self, **kwargs: object) -> Runnable[Input, Output]:
        return RunnableBinding(self.bound, {**self.kwargs, **kwargs}, self.config)

    def with_config(self, config: Config = None, **entries: object) -> Runnable[Input, Output]:
        added = merge_configs(config, entries)
        return RunnableBinding(self.bound, self.kwargs, merge_configs(self.config, added))

    def bind_tools(self, tools: Sequence[object], **options: object) -> Runnable[Input, Output]:
        inner = self.bound.bind_tools(tools, **options)  # type: ignore[attr-defined]
        if isinstance(inner, RunnableBinding):
            return RunnableBinding(inner.bound, {**self.kwargs, **inner.kwargs}, self.config)
        return RunnableBinding(inner, self.kwargs, self.config)

    def with_structured_output(self, *args: object, **options: object) -> Runnable[Input, Any]:
        """The config stays. As in LangChain, the bound keywords do not, since they may rule out the schema."""
        structured: Runnable[Input, Any] = self.bound.with_structured_output(*args, **options)  # type: ignore[attr-defined]
        dropped = [name for name in self.kwargs if name not in _OF_TOOLS and name not in options]
        warn_of_keywords(dropped, "with_structured_output drops what was bound before it. Call bind after it")
        if self.config:
            return structured.with_config(self.config)
        return structured

    def __getattr__(self, name: str) -> Any:
        if name == "bound" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.bound, name)

    def __repr__(self) -> str:
        return f"RunnableBinding({self.bound!r}, {', '.join(self.kwargs)})"


class RunnableAttempts(Runnable[Input, Output]):
    """Tries runnables in turn until one succeeds. A stream is retried only before its first chunk."""

    def __init__(self, attempts: Sequence[Runnable], policy: RetryPolicy, exception_key: str | None = None) -> None:
        if not attempts:
            raise ValueError("stop_after_attempt must be at least 1.")
        self.attempts = attempts
        self.policy = policy
        self.exception_key = exception_key

    def _input_after(self, errors: list[Exception], input: object) -> object:
        if self.exception_key is None:
            return input
        if not isinstance(input, Mapping):
            raise ValueError(f"With exception_key, the input must be a dict, not {type(input).__name__}.")
        if not errors:
            return input
        return {**input, self.exception_key: errors[-1]}

    async def _wait_or_give_up(self, driver: Driver, errors: list[Exception]) -> None:
        if not self.policy.covers(errors[-1]):
            raise errors[-1]
        if len(errors) < len(self.attempts):
            await driver.sleep(self.policy.delay(len(errors)))
        elif self.attempts[-1] is self.attempts[0]:
            raise errors[-1]
        else:
            raise errors[0]  # Of fallbacks, the first choice's error says the most

    async def __invoke__(self, driver: Driver, input: Input, config: Config, **kwargs: object) -> Output:
        errors: list[Exception] = []
        while True:
            given = self._input_after(errors, input)
            try:
                return cast(Output, await driver.invoke(self.attempts[len(errors)], given, config, **kwargs))
            except Exception as error:
                errors.append(error)
            await self._wait_or_give_up(driver, errors)

    async def __stream__(self, driver: Driver, input: Input, config: Config, **kwargs: object) -> Stream:
        errors: list[Exception] = []
        for attempt in self.attempts:
            given = self._input_after(errors, input)
            started = False
            try:
                async with aclosing(attempt.__stream__(driver, given, config, **kwargs)) as stream:
                    async for item in stream:
                        started = True
                        yield item
                return
            except Exception as error:
                if started:
                    raise
                errors.append(error)
            await self._wait_or_give_up(driver, errors)

    def bind_tools(self, tools: Sequence[object], **options: object) -> Runnable[Input, Output]:
        bound = {each: each.bind_tools(tools, **options) for each in set(self.attempts)}  # type: ignore[attr-defined]
        return RunnableAttempts([bound[each] for each in self.attempts], self.policy, self.exception_key)
