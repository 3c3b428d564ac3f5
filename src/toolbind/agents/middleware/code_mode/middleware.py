"""`CodeModeMiddleware`: offers `run_code` in the place of the agent's tools."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from typing import NotRequired

from toolbind.agents.middleware.base import (
    AgentMiddleware,
    AgentState,
    Hooks,
    ModelRequest,
    ModelResponse,
    require_positive,
    require_tool,
    tool_names,
)
from toolbind.agents.middleware.built_in_tool import call_scope, note_withheld, redirect_calls, tools_by_name
from toolbind.agents.middleware.code_mode.functions import Functions, ScriptTool, ShownTools
from toolbind.agents.middleware.code_mode.sandbox import Limits
from toolbind.agents.middleware.code_mode.script import Script
from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.agents.wrapping import Handler
from toolbind.concurrency.drivers import Driver
from toolbind.errors import ToolException
from toolbind.messages.cache import Latest
from toolbind.messages.types import ToolMessage
from toolbind.runtime.scope import Scope
from toolbind.tools.base import BaseTool
from toolbind.tools.convert import ToolLike
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.results import make_whole, remove_edit_note, results_of
from toolbind.tools.toolset import ToolSet
from toolbind.util.values import to_json

INSTRUCTIONS = """\
Run a Python script that calls your other tools as async functions. You see only what it prints and the value of its \
last line, so filter and count in the script.
Await each call at the top level, or several at once with `await asyncio.gather(…)`. A call that fails raises \
RuntimeError. Each script starts afresh. You can import asyncio, json, re, math, statistics, datetime, time, random, \
collections and itertools. There are no files, network or other packages, and no `del`, `yield` or \
`return_exceptions`. Pass a lambda as `key=`, not a method."""
MAX_CODE_CHARS = 200_000

_CODE = {"type": "string", "description": "The script, without Markdown fences."}
_WITHHELD = "_withheld_from_scripts"

_script_scope: ContextVar[Scope | None] = ContextVar("toolbind_script", default=None)


class _State(AgentState):
    _withheld_from_scripts: NotRequired[list[str]]


class CodeModeMiddleware(AgentMiddleware):
    """The model writes a Python script, in which each tool is an async function. It needs the extra `code`.

    Each call from a script passes hooks, validation, approval and the journal, as the model's own calls do. The tools
    in `exclude` stay ordinary tools. `max_seconds` limits a script's own computing, not the time of its calls.
    """

    state_schema = _State

    def __init__(
        self,
        *,
        exclude: Sequence[str | ToolLike] = (),
        max_seconds: float = 30,
        max_memory: int = 256 * 2**20,
        max_calls: int = 200,
        max_output_chars: int = 20_000,
    ) -> None:
        require_positive(
            max_seconds=max_seconds, max_memory=max_memory, max_calls=max_calls, max_output_chars=max_output_chars
        )
        self.__limits = Limits(max_seconds, int(max_memory), int(max_calls), int(max_output_chars))
        self.__tool = ScriptTool.from_body("run_code", INSTRUCTIONS, {"code": _CODE}, self.__run)
        self.__tool.exclude = tool_names("exclude", exclude)
        self.__tool.max_result_chars = int(max_output_chars)
        self.tools = [self.__tool]

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        for name in self.__tool.exclude:
            require_tool(toolset, "exclude", name)
        return Hooks(rewrite_tools=partial(self.__offer, toolset, Latest()), read_result=_as_data)

    async def __offer(
        self, toolset: ToolSet, latest: Latest[BaseTool], inner: Handler, driver: Driver, request: ModelRequest
    ) -> object:
        offered = tools_by_name(request)
        if self.__tool.name not in offered:  # A hook has made its own choice of tools
            return await inner(driver, request)
        functions = Functions(toolset, self.__tool)
        in_scripts = [tool for name, tool in offered.items() if functions.has(name)]
        script_tool = _with_stubs(offered[self.__tool.name], functions, in_scripts, latest)
        tools = []
        for each in request.tools:
            if not isinstance(each, BaseTool):
                tools.append(each)
            elif each.name == script_tool.name:
                tools.append(script_tool)
            elif not functions.has(each.name) or each.name == request.tool_choice:
                tools.append(each)

        allowed = {tool.name for tool in in_scripts}
        if isinstance(request.tools, ShownTools):
            allowed.update(name for name in request.tools.hidden if functions.has(name))
        note_withheld(request, _WITHHELD, [name for name in functions.tool_names if name not in allowed])
        response: ModelResponse = await inner(driver, request.override(tools=tools))
        redirect_calls(response, allowed, f"Await it in a script, with {script_tool.name}.")
        return response

    async def __run(self, driver: Driver, runtime: ToolRuntime, code: str) -> str:
        if len(code) > MAX_CODE_CHARS:
            raise ToolException(f"Error: a script can have at most {MAX_CODE_CHARS:,} characters. Nothing ran.")
        scope = call_scope()
        withheld = runtime.state.get(_WITHHELD, ())
        every_function = Functions(scope.pipeline.toolset, self.__tool).by_function_name()
        functions = {name: tool for name, tool in every_function.items() if tool.name not in withheld}
        token = _script_scope.set(scope)
        try:
            return await Script(driver, runtime, functions, self.__limits).run(code)
        finally:
            _script_scope.reset(token)


def _with_stubs(
    script_tool: BaseTool, functions: Functions, tools: list[BaseTool], latest: Latest[BaseTool]
) -> BaseTool:
    objects: list[object] = [script_tool, *tools]
    texts: list[object] = [[tool.name, tool.description] for tool in (script_tool, *tools)]
    known = latest.get(objects, texts)
    if known:
        return known
    description = f"{script_tool.description}\n\n{functions.announce(tools)}".rstrip()
    return latest.set(objects, texts, script_tool.model_copy(update={"description": description}))


async def _as_data(inner: Handler, driver: Driver, request: ToolCallRequest) -> object:
    """A script gets a result whole, and an MCP server's in its structured form. Other hooks see just what it gets."""
    scope = call_scope()
    if isinstance(request.tool, ScriptTool) and scope.last_outcome is not None:
        return scope.last_outcome  # A hook that tries a failed script again would repeat the calls that had succeeded
    is_for_script = scope.outer is _script_scope.get()
    outcome = await inner(driver, request)
    if is_for_script and request.tool is not None:
        for result in results_of(outcome):
            make_whole(result)
            remove_edit_note(result)
            _use_structured_content(request.tool, result)
    return outcome


def _use_structured_content(tool: BaseTool, result: ToolMessage) -> None:
    if tool.__result_schema__ and isinstance(result.artifact, dict) and "structured_content" in result.artifact:
        result.content = to_json(result.artifact["structured_content"])
