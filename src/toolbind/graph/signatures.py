"""What a graph's `invoke` and `stream` take and give, for type checkers. `Runnable` has the code."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, Unpack, overload

from typing_extensions import TypedDict, TypeVar

from toolbind.control import Command
from toolbind.engine.program import NodeNames
from toolbind.engine.stream import Mode
from toolbind.graph.outputs import GraphOutput, StreamMode, StreamPart
from toolbind.messages.convert import ModelInput
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import Config
from toolbind.runtime.context import Context
from toolbind.runtime.runnable import Runnable

State = TypeVar("State", default=Any)
Input = TypeVar("Input", default=State)
Output = TypeVar("Output", default=State)
Given = TypeVar("Given")

Version: TypeAlias = Literal["v1", "v2"]
DictMode: TypeAlias = Literal["values", "updates", "tasks", "checkpoints", "debug"]
ListedMode: TypeAlias = Literal["updates", "messages", "custom", "tasks", "checkpoints", "debug"]  # `invoke` lists them
# The input schema, a dict with some of its keys, or messages; a command; or `None` to go on
GraphInput: TypeAlias = Given | ModelInput | Command | None


class RunKeywords(TypedDict, Generic[Context], total=False):
    context: Context | None
    interrupt_before: NodeNames
    interrupt_after: NodeNames
    debug: bool
    durability: Literal["sync", "async", "exit"] | None
    checkpoint_during: bool | None


class GraphSignatures(Runnable[Any, Any], Generic[State, Context, Input, Output]):
    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def invoke(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: Literal["values"] = "values",
            subgraphs: bool = False,
            version: Literal["v1"] = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> dict[str, Any]: ...
        @overload
        def invoke(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: Literal["values"] = "values",
            subgraphs: bool = False,
            version: Literal["v2"],
            **options: Unpack[RunKeywords[Context]],
        ) -> GraphOutput[Output]: ...
        @overload
        def invoke(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: ListedMode | list[Mode] | tuple[Mode, ...],
            subgraphs: bool = False,
            version: Version = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> list[Any]: ...
        def invoke(self, input: object, config: Config = None, **options: object) -> object: ...

        @overload  # type: ignore[override]
        def stream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: Literal["messages"],
            subgraphs: Literal[False] = False,
            version: Literal["v1"] = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> Iterator[tuple[BaseMessage, dict[str, Any]]]: ...
        @overload
        def stream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: DictMode | None = None,
            subgraphs: Literal[False] = False,
            version: Literal["v1"] = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> Iterator[dict[str, Any]]: ...
        @overload
        def stream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: list[Mode] | tuple[Mode, ...],
            subgraphs: Literal[False] = False,
            version: Literal["v1"] = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> Iterator[tuple[Mode, Any]]: ...
        @overload
        def stream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: StreamMode = None,
            subgraphs: bool = False,
            version: Literal["v2"],
            **options: Unpack[RunKeywords[Context]],
        ) -> Iterator[StreamPart]: ...
        @overload
        def stream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: StreamMode = None,
            subgraphs: bool = False,
            version: Version = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> Iterator[Any]: ...
        def stream(self, input: object, config: Config = None, **options: object) -> object: ...

        @overload  # type: ignore[override]
        async def ainvoke(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: Literal["values"] = "values",
            subgraphs: bool = False,
            version: Literal["v1"] = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> dict[str, Any]: ...
        @overload
        async def ainvoke(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: Literal["values"] = "values",
            subgraphs: bool = False,
            version: Literal["v2"],
            **options: Unpack[RunKeywords[Context]],
        ) -> GraphOutput[Output]: ...
        @overload
        async def ainvoke(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: ListedMode | list[Mode] | tuple[Mode, ...],
            subgraphs: bool = False,
            version: Version = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> list[Any]: ...
        async def ainvoke(self, input: object, config: Config = None, **options: object) -> object: ...

        @overload  # type: ignore[override]
        def astream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: Literal["messages"],
            subgraphs: Literal[False] = False,
            version: Literal["v1"] = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> AsyncGenerator[tuple[BaseMessage, dict[str, Any]], None]: ...
        @overload
        def astream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: DictMode | None = None,
            subgraphs: Literal[False] = False,
            version: Literal["v1"] = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> AsyncGenerator[dict[str, Any], None]: ...
        @overload
        def astream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: list[Mode] | tuple[Mode, ...],
            subgraphs: Literal[False] = False,
            version: Literal["v1"] = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> AsyncGenerator[tuple[Mode, Any], None]: ...
        @overload
        def astream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: StreamMode = None,
            subgraphs: bool = False,
            version: Literal["v2"],
            **options: Unpack[RunKeywords[Context]],
        ) -> AsyncGenerator[StreamPart, None]: ...
        @overload
        def astream(
            self,
            input: GraphInput[Input],
            config: Config = None,
            *,
            stream_mode: StreamMode = None,
            subgraphs: bool = False,
            version: Version = "v1",
            **options: Unpack[RunKeywords[Context]],
        ) -> AsyncGenerator[Any, None]: ...
        def astream(self, input: object, config: Config = None, **options: object) -> object: ...
