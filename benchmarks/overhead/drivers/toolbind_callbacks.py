from overhead.drivers import toolbind
from overhead.drivers.callbacks import run_with_handler


class Driver(toolbind.Driver):
    def run(self):
        return run_with_handler(self.agent, toolbind.INPUT, toolbind.CONFIG)
