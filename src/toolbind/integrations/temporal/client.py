"""`TemporalClient`: a graph whose runs happen on workers."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import aclosing
from typing import Any, cast

from toolbind.concurrency.drivers import Driver
from toolbind.concurrency.workers import on_background_loop
from toolbind.engine.stream import Mode
from toolbind.errors import did_you_mean
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.outputs import StreamFormat, StreamMode, as_result
from toolbind.integrations.temporal.records import Request, RequestOptions
from toolbind.integrations.temporal.relay import Relay
from toolbind.integrations.temporal.service import Service, Tls, connect
from toolbind.integrations.temporal.submission import submit
from toolbind.integrations.temporal.workflow import TASK_QUEUE
from toolbind.journal.journal import check_thread_id
from toolbind.runtime.config import Config, merge_configs
from toolbind.runtime.runnable import Runnable, Stream
from toolbind.util.ignored import warn_ignored

# These need no worker, so the client lends them from its own graph
_GRAPH_MEMBERS = {
    "name",
    "nodes",
    "checkpointer",
    "store",
    "get_graph",
    "get_state",
    "aget_state",
    "get_state_history",
    "aget_state_history",
    "update_state",
    "aupdate_state",
}


class TemporalClient(Runnable[Any, Any]):
    """Is used like the graph, which needs the workers' `PostgresSaver`. Leaving a call or a stream stops no run."""

    def __init__(
        self,
        graph: CompiledStateGraph,
        address: str,
        *,
        namespace: str | None = None,
        task_queue: str = TASK_QUEUE,
        api_key: str | None = None,
        tls: Tls = None,
    ) -> None:
        self.graph = graph
        self.address = address
        self.task_queue = task_queue
        self.__relay = Relay(graph.checkpointer)
        self.__service = Service(on_background_loop(connect(address, namespace, api_key, tls)), address)
        graph.program.learn_types()

    def __getattr__(self, name: str) -> Any:
        if name not in _GRAPH_MEMBERS:
            raise AttributeError(f"'TemporalClient' object has no attribute {name!r}")
        return getattr(self.graph, name)

    def __repr__(self) -> str:
        return f"<TemporalClient {self.graph.name!r}: the queue {self.task_queue!r} at {self.address}>"

    def cancel(self, thread_id: object) -> bool:
        """Stop the thread's run, whichever process started it, and wait until it has. False if there was none."""
        return on_background_loop(self.acancel(thread_id))

    async def acancel(self, thread_id: object) -> bool:
        return await self.__service.cancel(check_thread_id(thread_id))

    async def __invoke__(
        self,
        driver: Driver,
        input: object,
        config: Config,
        stream_mode: StreamMode = "values",
        subgraphs: bool = False,
        version: str = "v1",
        **options: object,
    ) -> object:
        if stream_mode != "values":
            stream = self.__stream__(driver, input, config, stream_mode, subgraphs, version, **options)
            return [item async for item in stream]
        request = _build_request(self.graph, input, config, [], subgraphs, options)
        async with submit(driver, self.__relay, self.__service, self.task_queue, request) as submission:
            outcome = await submission.outcome(driver)
        return as_result(self.graph.program.output, outcome["output"], outcome["interrupts"], version)

    async def __stream__(
        self,
        driver: Driver,
        input: object,
        config: Config,
        stream_mode: StreamMode = None,
        subgraphs: bool = False,
        version: str = "v1",
        **options: object,
    ) -> Stream:
        wanted = StreamFormat(stream_mode, subgraphs, version)
        request = _build_request(self.graph, input, config, wanted.modes, subgraphs, options)
        async with submit(driver, self.__relay, self.__service, self.task_queue, request) as submission:
            async with aclosing(submission.events(driver)) as events:
                async for event in events:
                    yield wanted.show(event)
            await submission.outcome(driver)  # Raises the run's error, after the events that led up to it


def _build_request(
    graph: CompiledStateGraph,
    input: object,
    config: Config,
    modes: list[Mode],
    subgraphs: bool,
    options: Mapping[str, object],
) -> Request:
    known = RequestOptions.__optional_keys__
    for name in options:
        if name not in known:
            raise TypeError(f"A run on a worker takes no {name!r}.{did_you_mean(name, known)}")
    config = merge_configs(graph.config, config)
    callbacks = config.pop("callbacks", None)  # They are live objects of this process
    if getattr(callbacks, "handlers", callbacks):  # LangChain hands on a manager even when it has no handlers
        warn_ignored("config['callbacks']", "the run is on a worker. Give the handlers to the worker's graph")
    return Request(
        input=graph.program.as_update(input),
        config=config,
        modes=modes,
        subgraphs=bool(subgraphs),
        options=cast(RequestOptions, options),
    )
