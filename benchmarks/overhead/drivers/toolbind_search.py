from overhead.drivers import toolbind
from overhead.workload import API_KEY, MODEL
from toolbind import ChatOpenAI, ToolSearchMiddleware, create_agent, tool


class Driver(toolbind.Driver):
    searches = 1  # Turns that call no tool of the workload

    def __init__(self, base_url, functions):
        model = ChatOpenAI(model=MODEL, base_url=base_url, api_key=API_KEY)
        self.agent = create_agent(model, [tool(f) for f in functions], middleware=[ToolSearchMiddleware()])
