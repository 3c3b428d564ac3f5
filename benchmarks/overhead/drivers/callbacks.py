"""One of LangChain's callback handlers, which does next to nothing."""

from langchain_core.callbacks import BaseCallbackHandler

from overhead.meter import expect


class Counter(BaseCallbackHandler):
    def __init__(self):
        self.replies = 0

    def on_llm_end(self, response, **_):
        self.replies += 1


def run_with_handler(agent, input, config):
    counter = Counter()
    messages = agent.invoke(input, {**config, "callbacks": [counter]})["messages"]
    expect("the replies that the handler saw", counter.replies, len(messages) // 2)
    return messages[-1].content
