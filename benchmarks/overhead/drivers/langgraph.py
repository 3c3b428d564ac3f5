from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send

__all__ = ["END", "START", "InMemorySaver", "MessagesState", "Send", "SqliteSaver", "StateGraph"]


def scripted_agent(answer, saver):
    from itertools import repeat

    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel

    return create_agent(
        GenericFakeChatModel(messages=repeat(answer)), [], system_prompt="Be brief.", checkpointer=saver
    )
