"""What is known about the packages that a project may keep."""

from __future__ import annotations

import re

# Their graphs run on LangGraph, and take only its own agents, savers and stores
GRAPH_BUILDERS = (
    "deepagents",
    "langgraph_bigtool",
    "langgraph_codeact",
    "langgraph_cua",
    "langgraph_reflection",
    "langgraph_supervisor",
    "langgraph_swarm",
)
# They take or give LangChain's objects, though their names do not say so
BUILT_ON_LANGCHAIN = (
    *GRAPH_BUILDERS,
    "agentevals",
    "browser_use",
    "copilotkit",
    "gpt_researcher",
    "langmem",
    "langserve",
    "langsmith",
    "mcp_use",
    "nemoguardrails",
    "openevals",
    "ragas",
    "trustcall",
)
# LangChain's models raise the errors of these, and toolbind's raise its own
PROVIDER_SDKS = ("openai", "anthropic", "ollama", "groq", "google.api_core", "google.genai")

# Only text, documents and numbers cross into these
_SELF_CONTAINED = re.compile(
    r"^langgraph_sdk\b|\.(document_loaders|documents|docstore|embeddings|text_splitter|utilities|stores|storage|_api)\."
    r"|^langchain_text_splitters\b|(Embeddings|Loader|APIWrapper)$"
)


def is_langchains(full_name: str) -> bool:
    """Whether it is from LangChain, LangGraph or a package that is built on them, such as `langfuse.langchain`."""
    if full_name.startswith((".", "toolbind.")):
        return False
    return package_of(full_name) in BUILT_ON_LANGCHAIN or bool(re.search("(?i)lang(chain|graph)(?![a-z])", full_name))


def is_self_contained(full_name: str) -> bool:
    """Whether it never meets a message, a model or a tool, and so works the same after either move."""
    return bool(_SELF_CONTAINED.search(full_name))


def package_of(full_name: str) -> str:
    return full_name.partition(".")[0]
