"""Runs a job through a real agent, whose tools only hand out the case's canned results."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing

from toolbind.agents.create import create_agent
from toolbind.errors import ToolException
from toolbind.evaluation.cases import Case
from toolbind.evaluation.jobs import CannedResult
from toolbind.evaluation.scoring import Call, fits
from toolbind.messages.types import AIMessage
from toolbind.models.base import BaseChatModel
from toolbind.tools.function import StructuredTool
from toolbind.util.values import JsonObject

MAX_REPLIES = 12
NO_RESULT = "There is no result for these arguments."


async def replies_in_run(model: BaseChatModel, case: Case, calls: list[Call]) -> AsyncIterator[AIMessage]:
    """The model's replies, up to its answer or to `MAX_REPLIES`. Each call that reaches a tool is added to `calls`."""
    assert case.job is not None
    tools = [_canned_tool(function, case, case.job.results, calls) for function in case.tools.by_name.values()]
    agent = create_agent(model, tools)
    count = 0
    async with aclosing(agent.astream({"messages": case.messages}, stream_mode="updates")) as updates:
        async for update in updates:
            if "model" not in update:
                continue
            yield update["model"]["messages"][-1]
            count += 1
            if count == MAX_REPLIES:
                return


def _canned_tool(function: JsonObject, case: Case, results: list[CannedResult], calls: list[Call]) -> StructuredTool:
    async def hand_out(**args: object) -> object:
        call = Call(name=function["name"], args=args)
        calls.append(call)
        for result in results:
            if not fits(case, result.call, call):
                continue
            if result.is_error:
                raise ToolException(result.value)
            return result.value
        raise ToolException(NO_RESULT)

    return StructuredTool(
        name=function["name"],
        description=function.get("description", ""),
        args_schema=function["parameters"],
        coroutine=hand_out,
        handle_tool_error=True,
    )
