"""Agents that call tools. Every public name is here, and each is imported when it is first used."""

__version__ = "0.1.0"

# Module, then its public names. `__init__.pyi` repeats them for type checkers, and a test keeps the two equal.
_MODULES = {
    "errors": "ToolbindError MissingExtraError ToolDefinitionError ToolArgumentsError ToolException "
    "ToolTimeoutError ApprovalRequiredError ModelError AuthenticationError ModelConnectionError ModelTimeoutError "
    "ModelNotFoundError ContextOverflowError RateLimitError ToolsUnsupportedError StructuredOutputError "
    "GraphDefinitionError GraphRecursionError InvalidUpdateError ResumeError AlreadyAnsweredError StorageError "
    "ThreadBusyError EmptyReplyError UnknownPriceError",
    "messages.types": "BaseMessage AnyMessage HumanMessage SystemMessage AIMessage ToolMessage ChatMessage "
    "RemoveMessage REMOVE_ALL_MESSAGES",
    "messages.calls": "ToolCall InvalidToolCall",
    "messages.chunks": "AIMessageChunk",
    "messages.reducer": "add_messages",
    "messages.convert": "convert_to_messages convert_to_openai_messages",
    "chains.trimming": "trim_messages",
    "chains.filtering": "filter_messages",
    "chains.merging": "merge_message_runs",
    "chains.transcript": "get_buffer_string",
    "chains.tokens": "count_tokens_approximately",
    "control": "START END Command Send Overwrite Interrupt GraphInterrupt RetryPolicy NodeError ParentCommand",
    "runtime.observe": "capture Exchange",
    "runtime.config": "RunnableConfig",
    "runtime.context": "Runtime StreamWriter ExecutionInfo",
    "runtime.events": "StreamEvent dispatch_custom_event adispatch_custom_event",
    "runtime.aliases": "MessageLikeRepresentation LanguageModelInput LanguageModelLike RunnableSerializable "
    "GraphBubbleUp",
    "runtime.scope": "get_stream_writer get_config get_runtime get_store ensure_config",
    "runtime.interrupts": "interrupt",
    "runtime.runnable": "Runnable RunnableLambda RunnableParallel RunnablePassthrough",
    "chains.prompts": "ChatPromptTemplate PromptTemplate MessagesPlaceholder",
    "chains.parsers": "StrOutputParser",
    "tools.function": "tool StructuredTool",
    "tools.base": "BaseTool",
    "tools.injection": "ToolRuntime InjectedToolArg InjectedState InjectedStore InjectedToolCallId",
    "tools.convert": "convert_to_openai_tool convert_to_openai_function",
    "replies.formats": "CallFormat register_call_format",
    "models.base": "BaseChatModel",
    "models.custom": "ChatResult ChatGeneration ChatGenerationChunk",
    "models.scripted": "ScriptedModel GenericFakeChatModel FakeMessagesListChatModel",
    "models.providers.presets": "init_chat_model",
    "models.providers.openai": "ChatOpenAI",
    "models.providers.azure": "AzureChatOpenAI",
    "models.providers.ollama": "ChatOllama",
    "models.providers.anthropic": "ChatAnthropic",
    "models.providers.gemini": "ChatGoogleGenerativeAI",
    "models.local": "ChatLocal",
    "models.structured": "ToolStrategy ProviderStrategy",
    "journal.saver": "BaseCheckpointSaver",
    "journal.backends.memory": "InMemorySaver MemorySaver",
    "journal.backends.sqlite": "SqliteSaver AsyncSqliteSaver",
    "journal.backends.postgres": "PostgresSaver AsyncPostgresSaver",
    "store.base": "BaseStore Item SearchItem IndexConfig",
    "store.operations": "GetOp PutOp SearchOp ListNamespacesOp MatchCondition",
    "store.memory": "InMemoryStore",
    "store.sqlite": "SqliteStore AsyncSqliteStore",
    "store.postgres": "PostgresStore AsyncPostgresStore",
    "engine.state": "MessagesState RemainingSteps IsLastStep",
    "engine.snapshots": "StateSnapshot PregelTask",
    "engine.program": "Checkpointer",
    "graph.outputs": "StreamMode",
    "graph.entrypoint": "entrypoint",
    "graph.tasks": "task",
    "graph.builder": "StateGraph",
    "graph.compiled": "CompiledStateGraph",
    "agents.tool_node": "ToolNode",
    "agents.tool_hooks": "ToolCallRequest",
    "agents.routing": "tools_condition",
    "agents.create": "create_agent",
    "agents.react": "create_react_agent",
    "agents.middleware.base": "AgentState AgentMiddleware ModelRequest ModelResponse",
    "agents.middleware.decorators": "before_model after_model before_agent after_agent wrap_model_call "
    "wrap_tool_call dynamic_prompt hook_config",
    "agents.middleware.review": "HumanInTheLoopMiddleware InterruptOnConfig",
    "agents.middleware.limits": "ModelCallLimitMiddleware ToolCallLimitMiddleware ModelCallLimitExceededError "
    "ToolCallLimitExceededError",
    "agents.middleware.retries": "ModelRetryMiddleware ModelFallbackMiddleware ToolRetryMiddleware",
    "agents.middleware.summarization": "SummarizationMiddleware",
    "agents.middleware.context_editing": "ContextEditingMiddleware ClearToolUsesEdit ContextEdit",
    "agents.middleware.large_results": "LargeResultMiddleware",
    "agents.middleware.todo_list": "TodoListMiddleware Todo",
    "agents.middleware.tool_errors": "ToolErrorMiddleware",
    "agents.middleware.tool_search.middleware": "ToolSearchMiddleware",
    "agents.middleware.tool_search.retrieval": "BM25ToolRetriever SearchHit ToolRetriever",
    "agents.middleware.code_mode.middleware": "CodeModeMiddleware",
    "agents.usage.middleware": "UsageMiddleware BudgetMiddleware",
    "agents.usage.meter": "track_usage get_usage",
    "integrations.mcp.client": "MultiServerMCPClient",
    "integrations.otel": "enable_tracing",
    "integrations.exa": "exa_search",
    "integrations.jira.client": "Jira",
    "integrations.temporal": "TemporalClient",
    "server.app": "create_app",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'toolbind' has no attribute {name!r}")
    from toolbind.errors import MissingExtraError, stand_in

    try:
        value = globals()[name] = getattr(__import__(f"toolbind.{_HOMES[name]}", fromlist=[name]), name)
    except MissingExtraError as error:
        return stand_in(name, error)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
