"""What a tool is: its name, its schema, its body and its options. `call.py` runs one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, cast

from toolbind.errors import ToolArgumentsError, ToolDefinitionError, ToolException
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable
from toolbind.tools.results import MAX_RESULT_CHARS
from toolbind.tools.schema import Schema
from toolbind.tools.signature import Signature, read_signature
from toolbind.util.fields import Fields
from toolbind.util.functions import parameters_of
from toolbind.util.values import clone

_SIGNATURE = "__tool_signature__"


class _GivenOrInferred:
    """`args_schema`: what the tool was given, or else a pydantic class made from its signature when it is asked for."""

    def __get__(self, tool: ToolDefinition | None, owner: type | None = None) -> object:
        if tool is None:
            return None
        given = given_schema(tool)
        if given is None:
            return signature_of(tool).as_model(tool.name)
        return given

    def __set__(self, tool: ToolDefinition, schema: object) -> None:
        vars(tool)["args_schema"] = schema


class _SchemaDict(dict[str, Any]):
    def model_json_schema(self) -> Schema:
        """LangChain has a pydantic class here, and programs call this on it."""
        return dict(self)


class ToolDefinition(Fields, Runnable[Any, Any]):
    """The fields of `BaseTool`.

    `approval` and `preview` may be functions. Each parameter of theirs is filled by name: one of the tool's own
    arguments, or `args` (all of them), `state` or `runtime`. If one raises `ToolException`, that is the result.
    """

    name: str
    description: str = ""
    args_schema: Any = _GivenOrInferred()
    return_direct: bool = False
    response_format: Literal["content", "content_and_artifact"] = "content"
    handle_tool_error: bool | str | Callable[[ToolException], object] | None = False
    handle_validation_error: bool | str | Callable[[ToolArgumentsError], object] | None = False
    approval: bool | Callable[..., object] = False
    preview: Callable[..., object] | None = None
    idempotent: bool = False
    timeout: float | None = None
    max_result_chars: int | None = MAX_RESULT_CHARS
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None
    extras: dict[str, Any] | None = None

    __repr_fields__ = ("name", "description")
    __original__: object = None  # The other library's tool that it was made from
    __group__ = ""  # The MCP server that it is from
    __result_schema__ = cast("Schema | None", None)  # Of what it returns, once known. Empty if that can be anything
    __is_adopted__ = False  # Whether it stands for one of LangChain's
    __reports_itself__ = False  # Whether that one tells the callbacks of its runs

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        if not isinstance(self.name, str) or not self.name.strip():
            raise ToolDefinitionError(f"A tool needs a name, not {self.name!r}.")
        if not (isinstance(self.approval, bool) or callable(self.approval)):
            raise ToolDefinitionError(f"approval for {self.name!r} must be True, False or a function.")
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise ToolDefinitionError(f"timeout for {self.name!r} must be a positive number of seconds.")

    def __body__(self, prefer_async: bool = False) -> Callable[..., Any]:
        """The function that does the tool's work."""
        names = ("_arun", "_run") if prefer_async else ("_run", "_arun")
        body: Callable[..., Any] | None = getattr(self, names[0], None) or getattr(self, names[1], None)
        if body is None:
            raise ToolDefinitionError(f"The tool {self.name!r} has nothing to run: define _run or _arun.")
        return body

    def __read_signature__(self) -> Signature:
        body = self.__body__()
        if "run_manager" in parameters_of(body):  # LangChain's callback slot, not an argument
            body = partial(body, run_manager=None)
        return read_signature(body, given_schema(self))

    @property
    def tool_call_schema(self) -> Schema:
        """The JSON Schema of the arguments, as the model reads it."""
        return _SchemaDict(clone(signature_of(self).schema))

    @property
    def args(self) -> dict[str, Schema]:
        """Each argument's schema."""
        properties: dict[str, Schema] = self.tool_call_schema.get("properties", {})
        return properties

    def get_input_schema(self, config: Config = None) -> Any:
        return self.args_schema


def given_schema(tool: ToolDefinition) -> object:
    return vars(tool).get("args_schema")


def signature_of(tool: ToolDefinition) -> Signature:
    """What the tool takes. It is read once, at first use, so its hints may name types that are defined later."""
    signature: Signature | None = vars(tool).get(_SIGNATURE)
    if signature is not None:
        return signature
    try:
        signature = tool.__read_signature__()
    except ToolDefinitionError:
        raise
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        reason = first_line.partition(" Set `arbitrary")[0]  # pydantic's advice does not apply to tools
        raise ToolDefinitionError(
            f"The parameters of the tool {tool.name!r} cannot be described in JSON Schema: {reason} "
            "Use types that JSON can carry, or hide the parameter with Annotated[…, InjectedToolArg]."
        ) from error
    vars(tool)[_SIGNATURE] = signature
    return signature
