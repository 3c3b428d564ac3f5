"""LangChain's own objects, and a handler that writes down the tree of runs."""

from langchain_core.callbacks import BaseCallbackHandler
from langchain_openai import ChatOpenAI

THREAD = {"configurable": {"thread_id": "1"}}


def their_model(server, **fields):
    return ChatOpenAI(model="mock", base_url=server.base_url, api_key="k", max_retries=0, **fields)


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


class Recorder(BaseCallbackHandler):
    """`runs` has a path of names for each run that has ended, such as "LangGraph/tools/add"."""

    def __init__(self):
        self.runs = []
        self.tokens = []
        self.events = []
        self.details = {}  # By path
        self._paths = {None: ""}

    def _start(self, serialized, input, *, run_id, parent_run_id=None, **details):
        name = details.get("name") or serialized.get("name") or serialized["id"][-1]
        path = f"{self._paths[parent_run_id]}/{name}".lstrip("/")
        self._paths[run_id] = path
        self.details[path] = {"input": input, "run_id": run_id, **details}

    def _end(self, output, *, run_id, **_):
        self.runs.append(self._paths[run_id])
        self.details[self._paths[run_id]]["output"] = output

    def on_llm_new_token(self, token, **_):
        self.tokens.append(token)

    def on_custom_event(self, name, data, *, run_id, **_):
        self.events.append((name, data, self._paths[run_id]))

    on_chain_start = on_chat_model_start = on_tool_start = on_retriever_start = _start
    on_chain_end = on_llm_end = on_tool_end = on_retriever_end = _end
    on_chain_error = on_llm_error = on_tool_error = _end
