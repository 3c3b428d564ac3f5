"""What to do about an import that cannot stay as it is."""

from __future__ import annotations

import re

from toolbind.migration.names import is_engine

_PRESET_PROVIDERS = "Groq|MistralAI|DeepSeek|OpenRouter|XAI|Cerebras|HuggingFace"

# The first pattern that is found in "module.name" gives the advice
_ADVICE = {
    r"\.\*$": "Import the names that you use, one by one, and run this again.",
    r"AgentExecutor|initialize_agent|AgentType|\.create_(react|tool_calling|openai\w+)_agent": (
        "Use create_agent(model, tools), which takes and returns {'messages': [...]}."
    ),
    rf"\.Chat({_PRESET_PROVIDERS})$": "Use init_chat_model('provider:model').",
    r"Tavily|DuckDuckGo|ExaSearch": "Use exa_search, or call the service from a function with @tool.",
    r"output_parsers|OutputParserException": "Use with_structured_output(schema). It raises StructuredOutputError.",
    r"MessagePromptTemplate": "Put a (role, template) pair in the ChatPromptTemplate.",
    r"RunnableSequence": "Join the steps with |.",
    r"runnables.*\.chain$": "Use RunnableLambda(function).",
    r"\.hub$": "Copy the prompt's text into a ChatPromptTemplate or a system_prompt.",
    r"MermaidDrawMethod|CurveStyle|NodeStyles": "Remove it: draw_mermaid_png() draws locally, in one style.",
    r"RunnableBranch": "Use a plain function that returns the runnable to run.",
    r"MessageHistory|langchain(_classic)?\.memory": "Compile the graph with a checkpointer, and pass a thread_id.",
    r"langgraph\.(pregel|channels)|MessageGraph": "Build a StateGraph, with reducers on its state's keys.",
    r"langgraph\.cache|CachePolicy": "toolbind does not cache nodes. Remove it, or cache inside the node.",
    r"langgraph\.store": "Use InMemoryStore, SqliteStore or PostgresStore.",
    r"StructuredOutput\w*Error|MultipleStructuredOutputsError": "toolbind raises StructuredOutputError.",
    r"AutoStrategy": "Pass the schema itself as response_format.",
    r"ValidationNode": "Remove it: ToolNode validates every call.",
    r"FunctionMessage": "Use ToolMessage.",
    r"\.Tool$": "Use StructuredTool.from_function or @tool.",
    r"pydantic_v1": "Import it from pydantic.",
    r"load_mcp_tools": "Use MultiServerMCPClient(...).get_tools().",
    r"\.serde\.": "toolbind's savers have a format of their own. Remove it.",
    r"langgraph\.checkpoint": "Use InMemorySaver, SqliteSaver or PostgresSaver.",
    r"\.Chat[A-Z]\w*$(?<!Template)(?<!Value)": "If the service has an OpenAI-style API, use ChatOpenAI(base_url=...).",
}
_FOR_MODULE = "If this is a module, import the names that you use from it, and run this again."
_FOR_ENGINE = "toolbind has nothing like it, and its graphs may not work with it. Replace it with your own code."
_FOR_OTHERS = "It may need LangChain's own messages, models or tools. Replace it, or use --move engine."


def advice_for(full_name: str) -> str:
    for pattern, advice in _ADVICE.items():
        if re.search(pattern, full_name):
            return advice
    general = _FOR_ENGINE if is_engine(full_name) else _FOR_OTHERS
    if full_name.islower():
        return f"{general} {_FOR_MODULE}"
    return general
