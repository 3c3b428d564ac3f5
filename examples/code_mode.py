"""Answers a question over 50 records from an MCP server, with a script and then with ordinary calls.

    TOOLBIND_MODEL=ollama:qwen3 python examples/code_mode.py

It needs the extras `code` and `mcp`, and a model that can write Python.
"""

import sys
from pathlib import Path

from toolbind import CodeModeMiddleware, MultiServerMCPClient, capture, create_agent, init_chat_model

QUESTION = "What are all the returned orders worth together, in cents?"
SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("orders_server.py"))]}


def ask(model, question, middleware):
    """The answer, and each request that it took."""
    with MultiServerMCPClient({"orders": SERVER}) as client, capture() as exchanges:
        agent = create_agent(model, client.get_tools_sync(), middleware=middleware)
        state = agent.invoke(question, {"recursion_limit": 200})
    return state["messages"][-1].text, exchanges


def main():
    for name, middleware in [("With code mode", [CodeModeMiddleware()]), ("Without", [])]:
        answer, exchanges = ask(init_chat_model(), QUESTION, middleware)
        sent = sum(len(exchange.body) for exchange in exchanges)
        print(f"{name}: {len(exchanges)} requests, {sent:,} bytes sent\n{answer}\n")


if __name__ == "__main__":
    main()
