"""Which of LangChain's names toolbind has, and what to do about the others."""

from __future__ import annotations

import re

import toolbind

_TOOLBIND_NAMES = frozenset(dir(toolbind))

# Elsewhere, as in langgraph_sdk, the same name can mean another thing
_COVERED_PACKAGES = re.compile(
    r"(langgraph|langchain(_(core|classic|community|openai|anthropic|google_genai|ollama|mcp_adapters))?)(\.|$)"
)
# toolbind has these names too, but for something else
_NAMESAKES = re.compile(
    r"langchain(_classic)?\.agents.*\.create_react_agent|langchain.*\.stor(es|age)\..*|.*\.(Jira|exa_search|capture)"
)
_PRESET_PROVIDERS = "Groq|MistralAI|DeepSeek|OpenRouter|XAI|Cerebras|HuggingFace"

# The first pattern that is found in "module.name" gives the advice
_ADVICE = {
    r"\.\*$": "Import the names that you use, one by one, and run this again.",
    r"AgentExecutor|initialize_agent|AgentType|\.create_(react|tool_calling|openai\w+)_agent": (
        "Use create_agent(model, tools), which takes and returns {'messages': [...]}."
    ),
    rf"\.Chat({_PRESET_PROVIDERS})$": "Use init_chat_model('provider:model').",
    r"Tavily|DuckDuckGo|ExaSearch": "Use exa_search, or call the service from a function with @tool.",
    r"(?i)retriever|loader|vectorstore|embedding|splitter|\.(documents|stores|storage)\.": (
        "Retrieval is not part of toolbind. Keep this import, and call it from a function with @tool."
    ),
    r"(?i)callback|tracer": "Use capture() to see requests, enable_tracing() for spans, or middleware.",
    r"astream_events|astream_log": "Use astream with stream_mode='messages', 'updates' or 'tasks'.",
    r"output_parsers|OutputParserException": "Use with_structured_output(schema). It raises StructuredOutputError.",
    r"MessagePromptTemplate": "Put a (role, template) pair in the ChatPromptTemplate.",
    r"RunnableSequence": "Join the steps with |.",
    r"runnables.*\.chain$": "Use RunnableLambda(function).",
    r"\.hub$": "Copy the prompt's text into a ChatPromptTemplate or a system_prompt.",
    r"MermaidDrawMethod|CurveStyle|NodeStyles": "Remove it: draw_mermaid_png() draws locally, in one style.",
    r"RunnableBranch": "Use a plain function that returns the runnable to run.",
    r"MessageHistory|langchain(_classic)?\.memory": "Compile the graph with a checkpointer, and pass a thread_id.",
    r"langgraph\.(func|pregel|channels)|MessageGraph": "Build a StateGraph, with reducers on its state's keys.",
    r"NodeInterrupt": "Call interrupt(value).",
    r"FunctionMessage": "Use ToolMessage.",
    r"\.Tool$": "Use StructuredTool.from_function or @tool.",
    r"pydantic_v1": "Import it from pydantic.",
    r"load_mcp_tools": "Use MultiServerMCPClient(...).get_tools().",
    r"langgraph\.checkpoint": "Use InMemorySaver, SqliteSaver or PostgresSaver.",
    r"Middleware$": "Write it as an AgentMiddleware.",
    r"\.Chat[A-Z]\w*$(?<!Template)(?<!Value)": "If the service has an OpenAI-style API, use ChatOpenAI(base_url=...).",
    r"\.[a-z_]+$": "If this is a module, import the names that you use from it, and run this again. If not, keep it.",
}
_GENERAL_ADVICE = (
    "Keep this import, or replace it with code of your own. toolbind does not run LangChain's own objects."
)


def has_counterpart(module: str, name: str) -> bool:
    """Whether `from toolbind import name` can take the place of `from module import name`."""
    if name not in _TOOLBIND_NAMES or not _COVERED_PACKAGES.match(module):
        return False
    return not _NAMESAKES.fullmatch(f"{module}.{name}")


def advice_for(name: str) -> str:
    for pattern, advice in _ADVICE.items():
        if re.search(pattern, name):
            return advice
    return _GENERAL_ADVICE
