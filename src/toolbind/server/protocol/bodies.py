"""What the protocol's requests may hold. A field that is not here is refused by its name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from starlette.requests import Request

from toolbind.errors import did_you_mean
from toolbind.journal.journal import MAX_THREAD_ID
from toolbind.server.errors import ApiError
from toolbind.server.storage.runs import CancelAction, Strategy
from toolbind.server.wire import read_optional_json
from toolbind.util.values import JsonObject, canonical_json, strict_json

MAX_LISTED = 1000
MAX_METADATA_BYTES = 64 * 1024
MAX_DELAY_SECONDS = 366 * 24 * 3600


def _as_list(value: object) -> object:
    """In a query, a list is a repeated parameter, JSON, or words with commas."""
    if not isinstance(value, str):
        return value
    return strict_json(value) if value.startswith("[") else value.split(",")


def _check_size(metadata: JsonObject) -> JsonObject:
    if len(canonical_json(metadata)) > MAX_METADATA_BYTES:
        raise ValueError(f"it may have at most {MAX_METADATA_BYTES:,} bytes")
    return metadata


def _check_printable(thread_id: str) -> str:
    if not thread_id.replace(" ", "").isprintable():
        raise ValueError("it must be printable")
    return thread_id


StreamMode: TypeAlias = Literal[
    "values", "updates", "messages-tuple", "messages", "custom", "tasks", "checkpoints", "debug", "tools"
]
StreamModes: TypeAlias = Annotated[list[StreamMode], BeforeValidator(_as_list)]
Names: TypeAlias = Annotated[list[str], BeforeValidator(_as_list)]
Metadata: TypeAlias = Annotated[JsonObject, AfterValidator(_check_size)]
ThreadId: TypeAlias = Annotated[str, Field(min_length=1, max_length=MAX_THREAD_ID), AfterValidator(_check_printable)]
Limit: TypeAlias = Annotated[int, Field(ge=0, le=MAX_LISTED)]
Offset: TypeAlias = Annotated[int, Field(ge=0, lt=2**31)]
ThreadStatus: TypeAlias = Literal["idle", "busy", "interrupted", "error"]
RunStatus: TypeAlias = Literal["pending", "running", "success", "error", "timeout", "interrupted"]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def drop_nulls(cls, given: object) -> object:
        """Clients send null for what they leave out."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


# Assistants


class AssistantSearch(Body):
    graph_id: str | None = None
    name: str | None = None
    metadata: Metadata = {}
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: Names = []


class GraphQuery(Body):
    xray: int | bool = False


class SubgraphsQuery(Body):
    recurse: bool = False


# Threads


class ThreadCreate(Body):
    thread_id: ThreadId | None = None
    metadata: Metadata = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"


class ThreadPatch(Body):
    metadata: Metadata = {}


class ThreadCount(Body):
    metadata: Metadata = {}
    values: JsonObject = {}
    status: ThreadStatus | None = None


class ThreadSearch(ThreadCount):
    ids: list[str] | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["thread_id", "created_at", "updated_at", "state_updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: Names = []


class CheckpointName(Body):
    thread_id: str | None = None  # The one in the path counts
    checkpoint_ns: str = ""
    checkpoint_id: str | None = None
    checkpoint_map: JsonObject = {}


class AtCheckpoint(Body):
    checkpoint: CheckpointName = CheckpointName()
    checkpoint_id: str | None = None

    @property
    def place(self) -> CheckpointName:
        return self.checkpoint.model_copy(update={"checkpoint_id": self.checkpoint.checkpoint_id or self.checkpoint_id})


class StateQuery(Body):
    subgraphs: bool = False
    select: Names = []


class StateAt(AtCheckpoint, StateQuery):
    pass


class StateUpdate(AtCheckpoint):
    values: Any = None
    as_node: str | None = None


class HistoryQuery(Body):
    limit: Limit = 10
    before: str | JsonObject | None = None  # A checkpoint's id, the checkpoint, or its config
    metadata: JsonObject = {}
    checkpoint: CheckpointName = CheckpointName()
    select: Names = []


# Runs


class Send(Body):
    node: str
    input: Any = None


class RunCommand(Body):
    resume: Any = None
    update: JsonObject | list[tuple[str, Any]] | None = None
    goto: str | Send | list[str | Send] | None = None


class RunConfig(Body):
    configurable: JsonObject = {}
    metadata: Metadata = {}
    tags: list[str] = []
    recursion_limit: Annotated[int, Field(ge=1)] | None = None
    max_concurrency: Annotated[int, Field(ge=1)] | None = None
    run_name: str | None = None


class RunCreate(AtCheckpoint):
    assistant_id: str
    input: Any = None
    command: RunCommand | None = None
    config: RunConfig = RunConfig()
    context: Any = None
    metadata: Metadata = {}
    stream_mode: StreamModes | None = None
    stream_subgraphs: bool = False
    interrupt_before: list[str] | Literal["*"] | None = None
    interrupt_after: list[str] | Literal["*"] | None = None
    multitask_strategy: Strategy = "enqueue"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    if_not_exists: Literal["reject", "create"] = "reject"
    on_completion: Literal["delete", "keep"] | None = None
    after_seconds: Annotated[float, Field(ge=0, le=MAX_DELAY_SECONDS)] = 0
    # Every run has what the strictest value of each of these asks for
    stream_resumable: bool = True
    strict_resume: bool = True
    durability: Literal["sync", "async", "exit"] = "sync"
    checkpoint_during: bool = True


class RunsQuery(Body):
    limit: Limit = 10
    offset: Offset = 0
    status: RunStatus | None = None
    select: Names = []


class JoinQuery(Body):
    cancel_on_disconnect: bool = False


class JoinStreamQuery(JoinQuery):
    stream_mode: StreamModes = []
    # Hints. A client that gets all events instead drops the others itself
    checkpoint_id: str | None = None
    namespace: str | list[str] | None = None


class CancelQuery(Body):
    wait: bool = False
    action: CancelAction = "interrupt"


# The store


class ItemName(Body):
    namespace: list[str] = []
    key: str


class ItemPut(ItemName):
    value: JsonObject
    index: list[str] | Literal[False] | None = None


class ItemQuery(Body):
    namespace: str = ""  # Its labels, with dots between them
    key: str
    refresh_ttl: bool = False  # Items never expire


class ItemSearch(Body):
    namespace_prefix: list[str] = []
    filter: JsonObject | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool = False


class NamespaceSearch(Body):
    prefix: list[str] | None = None
    suffix: list[str] | None = None
    max_depth: Annotated[int, Field(ge=1)] | None = None
    limit: Limit = 100
    offset: Offset = 0


Model = TypeVar("Model", bound=Body)


async def read_body(request: Request, model: type[Model]) -> Model:
    return _validated(await read_optional_json(request), model)


def read_query(request: Request, model: type[Model]) -> Model:
    given: dict[str, object] = {}
    for name in request.query_params:
        values = [value for value in request.query_params.getlist(name) if value]
        if values:
            given[name] = values if len(values) > 1 else values[0]
    return _validated(given, model)


def _validated(given: Mapping[str, object], model: type[Model]) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
    name = ".".join(str(part) for part in first["loc"] if "[" not in str(part))  # Without the members of a union
    if first["type"] == "extra_forbidden":
        message = f"The field {name!r:.80} is not implemented.{did_you_mean(name, model.model_fields)}"
    elif first["type"] == "literal_error":
        message = f"{name:.80}: {first['input']!r:.80} is not implemented. {first['msg']}."
    else:
        message = f"{name:.80}: {first['msg']}."
    raise ApiError(422, "bad_body", message)
