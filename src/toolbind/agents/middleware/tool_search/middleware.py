"""`ToolSearchMiddleware`: which tools a request shows, and the tool that finds the others.

Providers cache a prompt by its start, and the tools come first in it. So the search tool's text never changes, and
found tools are only ever appended, in the order in which they were found.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, get_args

from toolbind.agents.middleware.base import (
    AgentMiddleware,
    AgentState,
    Hooks,
    ModelRequest,
    ModelResponse,
    Update,
    require_tool,
    tool_names,
)
from toolbind.agents.middleware.built_in_tool import (
    BuiltInTool,
    call_scope,
    note_withheld,
    redirect_calls,
    tools_by_name,
)
from toolbind.agents.middleware.code_mode.functions import ShownTools, functions_in
from toolbind.agents.middleware.tool_search.dispatch import DISPATCHER, DISPATCHER_NAME, unwrap_calls, wrap_calls
from toolbind.agents.middleware.tool_search.found import describe_found
from toolbind.agents.middleware.tool_search.native import providers_search_tool
from toolbind.agents.middleware.tool_search.retrieval import BM25ToolRetriever, SearchHit, ToolRetriever
from toolbind.agents.tool_hooks import ToolCallRequest
from toolbind.agents.wrapping import Handler
from toolbind.concurrency.drivers import Driver
from toolbind.control import Command
from toolbind.engine.state import Values
from toolbind.errors import GraphDefinitionError
from toolbind.messages.types import AIMessage, Content, ToolMessage
from toolbind.replies.tool_names import letters_of
from toolbind.runtime.context import Runtime
from toolbind.runtime.scope import get_config, get_runtime
from toolbind.tools.base import BaseTool
from toolbind.tools.convert import ToolLike, to_tool
from toolbind.tools.injection import ToolRuntime
from toolbind.tools.toolset import ToolSet
from toolbind.util.ignored import warn_ignored

Loading: TypeAlias = Literal["bind", "dispatch", "native"]
Catalogue: TypeAlias = Callable[[Any, Runtime], object]  # From the state and the runtime to tools. It may be async
Hidden: TypeAlias = dict[str, BaseTool]  # By name

DESCRIPTION = "Find more tools. You have many that are not listed, so search before you say that you cannot do a thing."
_QUERY = {"type": "string", "description": "What the tool should do, in a few words, or its name."}
_FOUND = "_found_tools"
_WITHHELD = "_withheld_from_search"


def _in_order_found(earlier: list[str], names: list[str]) -> list[str]:
    return list(dict.fromkeys([*earlier, *names]))


class _State(AgentState):
    _found_tools: NotRequired[Annotated[list[str], _in_order_found]]
    _withheld_from_search: NotRequired[list[str]]


class ToolSearchMiddleware(AgentMiddleware):
    """Hides tools from the model until it finds them with `tool_search(query)`. They then stay for the thread.

    Hidden are the `searchable_tools`, and those with `extras={"defer_loading": True}`. If there are none, all are.
    `loading` says how the model calls a found tool. With "bind" it joins the request's tools. With "dispatch" it is
    called through `call_tool`. With "native" the provider searches, where it can. `None` is for code mode.
    `search_first` also searches for the text of each new input, which spares a small model that step.
    """

    state_schema = _State

    def __init__(
        self,
        *,
        retriever: ToolRetriever | None = None,
        searchable_tools: Sequence[str | ToolLike] | Catalogue | None = None,
        loading: Loading | None = "bind",
        format_results: Callable[[Sequence[SearchHit], Loading | None], Content] | None = None,
        search_tool_name: str = "tool_search",
        search_tool_description: str | None = None,
        search_first: bool = False,
    ) -> None:
        if search_first and loading != "bind":
            raise ValueError(
                "search_first needs loading='bind', since only that shows tools without a search's result."
            )
        if loading is not None and loading not in get_args(Loading):
            raise ValueError(f"loading must be 'bind', 'dispatch', 'native' or None, not {loading!r}.")
        if retriever is not None and not (hasattr(retriever, "retrieve") or hasattr(retriever, "aretrieve")):
            raise TypeError(f"A retriever needs retrieve(query, tools, runtime), which {retriever!r:.80} lacks.")
        if retriever is not None and loading == "native":
            warn_ignored("retriever=", "with loading='native', it serves only the models whose provider cannot search")
        self.retriever = retriever or BM25ToolRetriever()
        self.loading = loading
        self.format_results = format_results
        self.search_first = search_first
        self.__catalogue = None
        self.__names = None
        if isinstance(searchable_tools, BaseTool):
            raise TypeError("Pass searchable_tools as a list, such as [my_tool].")
        if callable(searchable_tools):
            self.__catalogue = searchable_tools
        elif searchable_tools is not None:
            self.__names = tool_names("searchable_tools", searchable_tools)
        description = search_tool_description or DESCRIPTION
        self.__search_tool = BuiltInTool.from_body(search_tool_name, description, {"query": _QUERY}, self.__search)
        self.tools = [self.__search_tool]

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        for name in self.__names or ():
            require_tool(toolset, "searchable_tools", name)
        if self.loading == "dispatch" and DISPATCHER_NAME in toolset.by_name:
            raise GraphDefinitionError(f"loading='dispatch' needs the name {DISPATCHER_NAME!r}. Rename your tool.")
        hooks = Hooks(hide_tools=partial(self.__hide, toolset))
        if self.__catalogue:
            hooks = hooks._replace(wrap_tool_call=self.__supply)
        if self.search_first:
            hooks = hooks._replace(before_agent=partial(self.__search_for_input, toolset))
        return hooks

    # Which tools are hidden

    async def __hidden(self, driver: Driver, toolset: ToolSet, state: Values) -> Hidden:
        if self.__catalogue:
            listed = map(to_tool, await driver.call(self.__catalogue, state, get_runtime()))
            return {tool.name: tool for tool in listed}
        tools = [tool for tool in toolset.tools if isinstance(tool, BaseTool) and not isinstance(tool, BuiltInTool)]
        names = set(self.__names or ())
        chosen = [tool for tool in tools if tool.name in names or _is_deferred(tool)]
        if not chosen and self.__names is None:
            chosen = tools
        return {tool.name: tool for tool in chosen}

    async def __supply(self, inner: Handler, driver: Driver, request: ToolCallRequest) -> object:
        """A catalogue may have tools that the agent was not given."""
        if request.tool is None:
            hidden = await self.__hidden(driver, call_scope().pipeline.toolset, request.state)
            request = request.override(tool=hidden.get(request.tool_call["name"]))
        return await inner(driver, request)

    # The request

    async def __hide(self, toolset: ToolSet, inner: Handler, driver: Driver, request: ModelRequest) -> object:
        offered = tools_by_name(request)
        if self.__search_tool.name not in offered:  # A hook has made its own choice of tools
            return await inner(driver, request)
        hidden = await self.__hidden(driver, toolset, request.state)
        withheld = (hidden.keys() & toolset.by_name.keys()) - offered.keys()
        allowed = {name: offered.get(name, hidden[name]) for name in hidden if name not in withheld}
        shown = [_at_once(each) for each in request.tools if not (isinstance(each, BaseTool) and each.name in hidden)]
        note_withheld(request, _WITHHELD, sorted(withheld))

        response: ModelResponse
        if self.loading == "dispatch":
            tools = ShownTools([*_with_namesakes(shown, allowed), DISPATCHER], allowed)
            response = await _dispatch(inner, driver, request, tools, hidden)
            redirect_calls(response, allowed, f"Pass its name and arguments to {DISPATCHER_NAME}.")
            return response
        response = await inner(driver, request.override(tools=self.__with_loaded(shown, allowed, request, toolset)))
        if self.loading is not None:
            redirect_calls(response, allowed, f"First find it with {self.__search_tool.name}.")
        return response

    def __with_loaded(
        self, shown: list[object], hidden: Hidden, request: ModelRequest, toolset: ToolSet
    ) -> list[object]:
        functions = functions_in(toolset)
        if self.loading == "native" and hidden and not functions:
            providers_own = providers_search_tool(request.model)
            if providers_own:
                shown.remove(tools_by_name(request)[self.__search_tool.name])
                return [providers_own, *shown, *(_with_deferral(tool, True) for tool in hidden.values())]
        found = [name for name in request.state.get(_FOUND, ()) if name in hidden]
        if self.loading is None:  # But for those that a script cannot call
            found = [name for name in found if functions and not functions.has(name)]
        if isinstance(request.tool_choice, str) and request.tool_choice in hidden:
            found = _in_order_found(found, [request.tool_choice])
        return ShownTools(_with_namesakes([*shown, *(_at_once(hidden[name]) for name in found)], hidden), hidden)

    # The search

    async def __search(self, driver: Driver, runtime: ToolRuntime, query: str) -> Command:
        toolset = call_scope().pipeline.toolset
        hidden = await self.__hidden(driver, toolset, runtime.state)
        for name in runtime.state.get(_WITHHELD, ()):
            hidden.pop(name, None)
        hits = await self.__retrieve(driver, query, hidden, runtime)
        names = [hit.tool.name for hit in hits]
        content = self.__format(hits, toolset)
        result = ToolMessage(content, tool_call_id=runtime.tool_call_id, artifact=names)
        return Command(update={"messages": [result], _FOUND: names})

    async def __search_for_input(self, toolset: ToolSet, driver: Driver, state: Values, runtime: Runtime) -> Update:
        new_messages = takewhile(lambda message: message.type != "ai", reversed(state["messages"]))
        query = " ".join(message.text for message in new_messages if message.type == "human").strip()
        if not query:
            return None
        as_for_a_tool = ToolRuntime(
            state=state,
            context=runtime.context,
            config=get_config(),
            store=runtime.store,
            tools=toolset.for_direct_use(),
        )
        hits = await self.__retrieve(driver, query, await self.__hidden(driver, toolset, state), as_for_a_tool)
        return {_FOUND: [hit.tool.name for hit in hits]}

    async def __retrieve(self, driver: Driver, query: str, hidden: Hidden, runtime: ToolRuntime) -> list[SearchHit]:
        retrieve = driver.choose(getattr(self.retriever, "retrieve", None), getattr(self.retriever, "aretrieve", None))
        assert retrieve is not None
        return _checked(await driver.call(retrieve, query, list(hidden.values()), runtime), hidden)

    def __format(self, hits: list[SearchHit], toolset: ToolSet) -> Content:
        loading = "bind" if self.loading == "native" else self.loading
        if self.format_results:
            return self.format_results(hits, loading)
        return describe_found([hit.tool for hit in hits], loading, functions_in(toolset))


async def _dispatch(
    inner: Handler, driver: Driver, request: ModelRequest, tools: ShownTools, hidden: Hidden
) -> ModelResponse:
    messages = [wrap_calls(message, hidden) for message in request.messages]
    response: ModelResponse = await inner(driver, request.override(tools=tools, messages=messages))
    names = [*tools.hidden, *(each.name for each in tools if isinstance(each, BaseTool))]
    result = [unwrap_calls(each, names) if isinstance(each, AIMessage) else each for each in response.result]
    return ModelResponse(result, response.structured_response)


def _with_namesakes(shown: list[object], hidden: Hidden) -> list[object]:
    """A call to a hidden `get-user` would be repaired into one to a shown `get_user`, so the two are shown together."""
    names = {each.name for each in shown if isinstance(each, BaseTool)}
    spellings = set(map(letters_of, names))
    return [*shown, *(_at_once(hidden[name]) for name in hidden if name not in names and letters_of(name) in spellings)]


def _is_deferred(tool: object) -> bool:
    return isinstance(tool, BaseTool) and bool(tool.extras and tool.extras.get("defer_loading"))


def _at_once(tool: BaseTool) -> object:
    """Without the mark by which a provider would hide it again."""
    return _with_deferral(tool, False) if _is_deferred(tool) else tool


def _with_deferral(tool: BaseTool, is_deferred: bool) -> BaseTool:
    extras = {key: value for key, value in (tool.extras or {}).items() if key != "defer_loading"}
    if is_deferred:
        extras["defer_loading"] = True
    return tool.model_copy(update={"extras": extras})


def _checked(hits: object, hidden: Mapping[str, BaseTool]) -> list[SearchHit]:
    """A retriever with an index of its own may know tools that this run must not see."""
    if not isinstance(hits, Sequence) or not all(hasattr(hit, "tool") for hit in hits):
        raise TypeError(f"A retriever must return a list of SearchHit, not {hits!r:.80}.")
    scores = {hit.tool.name: hit.score for hit in hits if hit.tool.name in hidden}
    return [SearchHit(hidden[name], score) for name, score in scores.items()]
