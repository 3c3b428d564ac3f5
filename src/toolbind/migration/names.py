"""Which of LangChain's and LangGraph's names each move takes to toolbind, and which can stay beside it."""

from __future__ import annotations

import re
from enum import Enum

import toolbind
import toolbind.langchain


class Move(Enum):
    """The value is the module that the imports point at afterwards."""

    WHOLE = "toolbind"
    ENGINE = "toolbind.langchain"


TOOLBIND_NAMES = frozenset(dir(toolbind))
_ADAPTER_NAMES = frozenset(dir(toolbind.langchain))

# Elsewhere, as in langgraph_sdk, the same name can mean another thing
COVERED_PACKAGES = re.compile(
    r"(langgraph|langchain(_(core|classic|community|openai|anthropic|google_genai|ollama|mcp_adapters))?)(\.|$)"
)
# toolbind has these names too, but for something else
_NAMESAKES = re.compile(
    r"langchain(_classic)?\.agents.*\.create_react_agent|langchain.*\.stor(es|age)\..*|.*\.(Jira|exa_search|capture)"
    r"|langchain.*\.(task|entrypoint|Item)|langchain_core\.exceptions\.(?!ContextOverflowError).*"
)
_OTHER_NAMES = {"Pregel": "CompiledStateGraph", "CompiledGraph": "CompiledStateGraph"}

_ENGINE = re.compile(
    r"langgraph(\.|$)|langchain\.agents(\.|$)|langchain\.tools\.tool_node\."
    r"|langchain\.tools\.(ToolRuntime|InjectedState|InjectedStore|ToolNode|\*)$"
    r"|langchain_classic\.agents\.(.*\.)?(AgentExecutor|initialize_agent)$"
)
# What a deep path of the engine only passes on from langchain-core
_PASSED_ON = re.compile(r".*\.(\w*Message|BaseTool|tool|InjectedToolCallId|InjectedToolArg|RunnableConfig|ToolCall)")
# Types and constants of the engine, which run no code
_INERT = re.compile(
    r"langgraph\.(typing|_internal\._typing|warnings|version|prebuilt\.interrupt)\.\w+"
    r"|langgraph\..*\.(All|Durability|RunnableLike|Messages|Prompt|StateSchema(Type)?|StructuredResponse(Schema)?"
    r"|Checkpoint(Metadata|Tuple)?|\w*StreamPart|StateNode|TAG_NOSTREAM|TAG_HIDDEN|CONF)"
    r"|langchain\.agents\..*\.(ResponseFormat|ModelCallResult|JumpTo|\w+T|HITL(Request|Response)|\w*Decision(Type)?"
    r"|Action(Request)?|ReviewConfig)"
)
# Parts of the engine that toolbind runs as they are, given LangChain's messages and config
_ADOPTED = re.compile(
    r"langgraph\..*\.(RemoteGraph|NodeInterrupt|patch_configurable|patch_config|merge_configs"
    r"|_should_bind_tools|AgentStateWithStructuredResponse)"
    r"|langchain\.agents\.middleware\.(.*\.)?(\w+Middleware|ClearToolUsesEdit|PIIDetectionError)"
    r"|langchain\.agents\.(agent_toolkits\..*|load_tools|Tool|tool)"
)


def counterpart(module: str, name: str, move: Move) -> str | None:
    """toolbind's name for `from module import name`, if this move takes it or an earlier one took it."""
    full_name = f"{module}.{name}"
    available = TOOLBIND_NAMES if move is Move.WHOLE else _ADAPTER_NAMES
    if module in (Move.WHOLE.value, Move.ENGINE.value):
        return name if name in available else None
    if not COVERED_PACKAGES.match(module) or _NAMESAKES.fullmatch(full_name):
        return None
    if move is Move.ENGINE and not is_engine(full_name):
        return None
    if is_engine(full_name):
        name = _OTHER_NAMES.get(name, name)
    return name if name in available else None


def is_engine(full_name: str) -> bool:
    """Graphs, agents, middleware, savers and stores, as against messages, models, prompts and tools."""
    return bool(_ENGINE.match(full_name)) and not _PASSED_ON.fullmatch(full_name)


def works_beside(full_name: str, move: Move) -> bool:
    """Whether a name that stays LangChain's or LangGraph's still does its job after the move."""
    if _INERT.fullmatch(full_name):
        return True
    if move is Move.WHOLE:
        return False
    return not is_engine(full_name) or bool(_ADOPTED.fullmatch(full_name))
