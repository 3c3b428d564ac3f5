"""`BaseTool`: validate, guard, inject, run."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

from toolbind.concurrency.drivers import Driver
from toolbind.errors import (
    ApprovalRequiredError,
    ToolArgumentsError,
    ToolDefinitionError,
    ToolException,
    ToolTimeoutError,
)
from toolbind.messages.calls import ToolCall
from toolbind.messages.tool_results import error_result, refusal, unknown_outcome
from toolbind.messages.types import ToolMessage
from toolbind.runtime.config import Config
from toolbind.runtime.observe import ToolRun, observed
from toolbind.runtime.runnable import Runnable
from toolbind.runtime.scope import Scope, current_scope, detached_scope, ensure_config
from toolbind.tools.guard import CallScope, Guard, declined
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.results import MAX_RESULT_CHARS, note_edit, to_result
from toolbind.tools.schema import Schema
from toolbind.tools.signature import Signature, read_signature
from toolbind.util.fields import Fields
from toolbind.util.functions import parameters_of
from toolbind.util.values import clone


class _GivenOrInferred:
    """`args_schema`: what the tool was given, or else a pydantic class made from its signature when it is asked for."""

    def __get__(self, tool: BaseTool | None, owner: type | None = None) -> Any:
        if tool is None:
            return None
        return tool._signature.as_model(tool.name) if tool._given_schema is None else tool._given_schema

    def __set__(self, tool: BaseTool, schema: Any) -> None:
        vars(tool)["args_schema"] = schema


class _SchemaDict(dict[str, Any]):
    def model_json_schema(self) -> Schema:
        """LangChain has a pydantic class here, and programs call this on it."""
        return dict(self)


class BaseTool(Fields, Runnable[Any, Any]):
    """Something that a model can call. Use `@tool`, or subclass this and write `_run` or `_arun`.

    `approval` and `preview` may be functions. Each parameter of theirs is filled by name: one of the tool's own
    arguments, or `args` (all of them), `state` or `runtime`. If one raises `ToolException`, that is the result.
    """

    name: str
    description: str = ""
    args_schema: Any = _GivenOrInferred()
    return_direct: bool = False
    response_format: Literal["content", "content_and_artifact"] = "content"
    handle_tool_error: bool | str | Callable[[ToolException], Any] | None = False
    handle_validation_error: bool | str | Callable[[ToolArgumentsError], Any] | None = False
    approval: bool | Callable[..., Any] = False
    preview: Callable[..., Any] | None = None
    idempotent: bool = False
    timeout: float | None = None
    max_result_chars: int | None = MAX_RESULT_CHARS
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None
    extras: dict[str, Any] | None = None

    __repr_fields__: ClassVar[tuple[str, ...]] = ("name", "description")

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        if not isinstance(self.name, str) or not self.name.strip():
            raise ToolDefinitionError(f"A tool needs a name, not {self.name!r}.")
        if not (isinstance(self.approval, bool) or callable(self.approval)):
            raise ToolDefinitionError(f"approval for {self.name!r} must be True, False or a function.")
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise ToolDefinitionError(f"timeout for {self.name!r} must be a positive number of seconds.")

    def _body(self, prefer_async: bool) -> Callable[..., Any]:
        names = ("_arun", "_run") if prefer_async else ("_run", "_arun")
        body: Callable[..., Any] | None = getattr(self, names[0], None) or getattr(self, names[1], None)
        if body is None:
            raise ToolDefinitionError(f"The tool {self.name!r} has nothing to run: define _run or _arun.")
        return body

    @property
    def _given_schema(self) -> Any:
        return vars(self).get("args_schema")

    def _read_signature(self) -> Signature:
        body = self._body(False)
        takes_manager = "run_manager" in parameters_of(body)  # LangChain's callback slot, not an argument
        return read_signature(partial(body, run_manager=None) if takes_manager else body, self._given_schema)

    @cached_property
    def _signature(self) -> Signature:
        try:
            return self._read_signature()
        except ToolDefinitionError:
            raise
        except Exception as error:
            reason = str(error).partition("\n")[0].partition(" Set `arbitrary")[0]
            raise ToolDefinitionError(
                f"The parameters of the tool {self.name!r} cannot be described in JSON Schema: {reason} "
                "Use types that JSON can carry, or hide the parameter with Annotated[…, InjectedToolArg]."
            ) from error

    @property
    def tool_call_schema(self) -> Schema:
        """The JSON Schema of the arguments, as the model reads it."""
        return _SchemaDict(clone(self._signature.schema))

    @property
    def args(self) -> dict[str, Any]:
        """Each argument's schema."""
        return self.tool_call_schema.get("properties", {})  # type: ignore[no-any-return]

    def get_input_schema(self, config: Config = None) -> Any:
        return self.args_schema

    def run(self, tool_input: Any) -> Any:
        return self.invoke(tool_input)

    async def arun(self, tool_input: Any) -> Any:
        return await self.ainvoke(tool_input)

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> Any:
        """A tool call gives a `ToolMessage`. Plain arguments give the plain value, and their errors are raised."""
        if not self._is_call(input):
            return await self._apply(driver, input, config)
        call: ToolCall = {"name": self.name, "args": input["args"], "id": input.get("id")}
        guard = Guard(self, call, current_scope.get())
        if (known := guard.known_outcome()) is not None:
            return known
        try:
            values, given = self._validate(call["args"])
        except ToolArgumentsError as error:
            result = refusal(call, f"invalid arguments for {self.name}: {error}")
            result.content = _handled(self.handle_validation_error, error, str(result.content))
            return result
        runtime = runtime_for(guard.scope, config, guard.call["id"], guard.key)
        runtime.attempt = guard.attempt
        try:
            decision, values = await guard.approve(driver, values, runtime)
        except ToolException as error:  # The predicate or the preview turned the call down, so nobody is asked
            await guard.record(driver, "done", result=(result := self._error_result(call, error)))
            return result
        if decision["type"] in ("reject", "respond"):
            await guard.record(driver, "done", result=(result := declined(call, decision)))
            return result
        arguments = self._with_injected(values, given, runtime)
        await guard.record(driver, "started", attempt=guard.attempt)
        try:
            value = await self._perform(driver, arguments, guard, runtime)
            result = to_result(value, call, has_artifact=self.response_format != "content", limit=self.max_result_chars)
        except ToolException as error:
            result = self._error_result(call, error)
        except Exception as error:
            await guard.record_exception(driver, error)
            raise
        if decision["type"] == "edit":
            note_edit(result, decision["args"])
        await guard.record(driver, "done", result=result)
        return result

    def _error_result(self, call: ToolCall, error: ToolException) -> ToolMessage:
        text = _handled(self.handle_tool_error, error, str(error) or "The tool failed.")
        return unknown_outcome(call, text) if error.outcome_unknown else error_result(call, text)

    async def _apply(self, driver: Driver, args: Any, config: Config) -> Any:
        if not isinstance(args, dict):
            names = list(self.args)
            args = dict(args) if hasattr(args, "model_dump") else {names[0]: args} if names else {}
        guard = Guard(self, {"name": self.name, "args": args, "id": None}, current_scope.get())
        try:
            values, given = self._validate(args)
        except ToolArgumentsError as error:
            if not self.handle_validation_error:
                raise ToolArgumentsError(f"Invalid arguments for {self.name!r}: {error}") from None
            return _handled(self.handle_validation_error, error, str(error))
        runtime = runtime_for(guard.scope, config, guard.call["id"], guard.key)
        if await self._needs_approval(driver, values, runtime):
            raise ApprovalRequiredError(
                f"The tool {self.name!r} needs approval, so it did not run. "
                "Invoke it with the whole tool call, in a graph or an agent that has a checkpointer."
            )
        try:
            value = await self._perform(driver, self._with_injected(values, given, runtime), guard, runtime)
        except ToolException as error:
            if not self.handle_tool_error:
                raise
            return _handled(self.handle_tool_error, error, str(error))
        return value if self.response_format == "content" else value[0]

    def _is_call(self, input: Any) -> bool:
        if not isinstance(input, dict) or "args" not in input:
            return False
        is_untyped_call = input.keys() == {"name", "args", "id"} and input["name"] == self.name
        return input.get("type") == "tool_call" or is_untyped_call

    def _validate(self, args: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The model's arguments as Python values, and any injected ones that the program gave by hand."""
        if not isinstance(args, dict):
            raise ToolArgumentsError("arguments: expected an object")
        signature = self._signature
        given = {name: args[name] for name in signature.injected if name in args}
        return signature.validate({k: v for k, v in args.items() if k not in given} if given else args), given

    def _with_injected(self, values: dict[str, Any], given: dict[str, Any], runtime: ToolRuntime) -> dict[str, Any]:
        arguments = {**values, **given}
        for name, injector in self._signature.injected.items():
            if name not in given and (value := injector(runtime)) is not None:
                arguments[name] = value
            elif name not in given and name not in self._signature.injected_defaults:
                if runtime.state is None or type(getattr(injector, "__self__", None)).__name__ != "InjectedState":
                    raise ValueError(
                        f"The tool {self.name!r} needs a value for its injected parameter {name!r}. "
                        "Run it in a graph that has one, or add it to the arguments yourself."
                    )
                arguments[name] = None
        return arguments

    async def _perform(self, driver: Driver, arguments: dict[str, Any], guard: Guard, runtime: ToolRuntime) -> Any:
        activity = ToolRun(name=self.name, args=guard.call["args"], call_id=guard.call["id"]) if observed() else None
        positional = [arguments.pop(name, default) for name, default in self._signature.positional.items()]
        body = partial(self._body(driver.is_async), *positional, **arguments)
        token = current_scope.set(
            Scope(guard.scope.task, guard.path, runtime.config) if guard.scope else detached_scope(runtime.config)
        )
        try:
            if activity is None:
                return await (driver.call(body) if self.timeout is None else self._in_time(driver, body))
            with activity:
                activity.result = await (driver.call(body) if self.timeout is None else self._in_time(driver, body))
            return activity.result
        finally:
            current_scope.reset(token)

    async def _in_time(self, driver: Driver, body: Callable[[], Any]) -> Any:
        finished, value = await driver.within(self.timeout or 0, body)
        if not finished:
            raise ToolTimeoutError(
                f"Error: {self.name} timed out after {self.timeout:g} s. Its outcome is unknown: it may still finish."
            )
        return value

    async def _needs_approval(self, driver: Driver, values: dict[str, Any], runtime: ToolRuntime) -> bool:
        if isinstance(self.approval, bool):
            return self.approval
        return bool(await self._consult(driver, self.approval, values, runtime))

    async def _build_preview(self, driver: Driver, values: dict[str, Any], runtime: ToolRuntime) -> Any:
        return self.preview and await self._consult(driver, self.preview, values, runtime)

    async def _consult(
        self, driver: Driver, function: Callable[..., Any], values: dict[str, Any], runtime: ToolRuntime
    ) -> Any:
        shown, own = self._signature.schema.get("properties", {}), parameters_of(self._body(False)).values()
        defaults = {each.name: each.default for each in own if each.name in shown and each.default is not each.empty}
        values = {**dict.fromkeys(shown), **defaults, **values}
        offered = {"args": values, "state": runtime.state, "runtime": runtime, **values}
        parameters = parameters_of(function).values()
        arguments = {each.name: offered[each.name] for each in parameters if each.name in offered}
        if any(each.kind is each.VAR_KEYWORD for each in parameters):
            return await driver.call(function, **{**values, **arguments})
        unknown = [each.name for each in parameters if each.name not in offered and each.default is each.empty]
        if unknown:
            raise ToolDefinitionError(
                f"The approval or preview function of {self.name!r} has the parameter {unknown[0]!r}. "
                f"It can have: {', '.join(offered)}."
            )
        return await driver.call(function, **arguments)


def runtime_for(scope: Scope | None, config: Config, call_id: str | None, key: str) -> ToolRuntime:
    scope = scope or detached_scope(config)
    runtime = scope.task.runtime
    return ToolRuntime(
        state=scope.state if isinstance(scope, CallScope) else scope.task.state,
        context=runtime.context,
        config=ensure_config(config) if config else scope.config or scope.task.config,
        stream_writer=runtime.stream_writer,
        tool_call_id=call_id,
        store=runtime.store,
        tools=scope.tools if isinstance(scope, CallScope) else (),
        idempotency_key=key,
    )


def _handled(handler: Any, error: Exception, default: str) -> Any:
    return handler if isinstance(handler, str) else handler(error) if callable(handler) else default
