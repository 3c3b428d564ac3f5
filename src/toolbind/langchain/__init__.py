"""toolbind for a program that keeps LangChain's messages, models and tools. It needs the package langchain-core.

Graphs and agents that are built with these names hand LangChain's messages to the program. Every other name of
toolbind is here too, unchanged. The rest of toolbind imports this package only when it meets an object of LangChain's.
"""

import toolbind

_MODULES = {
    "adoption": "from_langchain",
    "wrappers": "to_langchain",
    "graphs": "StateGraph add_messages entrypoint RunnableCallable RunnableLambda",
    "agents": "create_agent create_react_agent ToolNode ToolRuntime InjectedState InjectedStore",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = list(dict.fromkeys([*_HOMES, *toolbind.__all__]))


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'toolbind.langchain' has no attribute {name!r}")
    if name not in _HOMES:
        return getattr(toolbind, name)
    value = globals()[name] = getattr(__import__(f"toolbind.langchain.{_HOMES[name]}", fromlist=[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
