from overhead.drivers import langchain
from overhead.drivers.callbacks import run_with_handler


class Driver(langchain.Driver):
    def run(self):
        return run_with_handler(self.agent, langchain.INPUT, langchain.CONFIG)
