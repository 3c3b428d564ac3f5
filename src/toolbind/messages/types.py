"""The message classes."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, NotRequired, Self, TypeAlias, TypedDict

from toolbind.util.values import AUTO_ID, clone, new_id, strict_json, to_json

REMOVE_ALL_MESSAGES = "__remove_all__"
AUTO: Any = object()

Content: TypeAlias = str | list[Any]


class ToolCall(TypedDict):
    """A whole call that a model asks for."""

    name: str
    args: dict[str, Any]
    id: str | None
    type: NotRequired[Literal["tool_call"]]


class InvalidToolCall(TypedDict):
    """A call that must not run. `args` is the text as it came, and `index` its place among all the reply's calls."""

    name: str | None
    args: str | None
    id: str | None
    error: str | None
    index: NotRequired[int]
    type: NotRequired[Literal["invalid_tool_call"]]


class UsageMetadata(TypedDict):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_token_details: NotRequired[dict[str, int]]
    output_token_details: NotRequired[dict[str, int]]


class _Text(str):
    """Older programs call `message.text()`; newer ones read `message.text`."""

    __slots__ = ()

    def __call__(self) -> str:
        return str(self)


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "".join(
        part if isinstance(part, str) else part.get("text", "") if part.get("type") == "text" else ""
        for part in content
    )


class BaseMessage:
    """One turn of a conversation. The fields live in `__dict__`, so that one comparison notices any change."""

    __slots__ = ("__cache__", "__dict__", "__weakref__")

    type: ClassVar[str] = "base"
    content: Content
    additional_kwargs: dict[str, Any]
    response_metadata: dict[str, Any]
    name: str | None
    id: str | None
    __cache__: object  # Belongs to `messages.cache`

    def __init__(
        self,
        content: Content = "",
        *,
        additional_kwargs: dict[str, Any] | None = None,
        response_metadata: dict[str, Any] | None = None,
        name: str | None = None,
        id: str | None = AUTO,
        **extra: Any,
    ) -> None:
        if not isinstance(content, str | list):
            raise TypeError(f"A message's content is a string or a list of parts, not {type(content).__name__}.")
        self.__dict__ = {
            "content": content,
            "additional_kwargs": additional_kwargs or {},
            "response_metadata": response_metadata or {},
            "name": name,
            "id": new_id() if id is AUTO else id if id is None else str(id),
        }
        if extra:
            extra.pop("type", None)
            if "content_blocks" in extra:
                extra["content"] = extra.pop("content_blocks")
            self.__dict__.update(extra)

    @property
    def text(self) -> _Text:
        """The content's text, without images or other parts."""
        return _Text(text_of(self.content))

    @property
    def content_blocks(self) -> list[dict[str, Any]]:
        """The content as typed parts, followed by any tool calls."""
        parts = [self.content] if isinstance(self.content, str) else self.content
        blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts if part]
        return blocks + [dict(call) for call in getattr(self, "tool_calls", ())]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__ = {**(copy.deepcopy(self.__dict__) if deep else self.__dict__), **(update or {})}
        return duplicate

    def model_dump(self, *, exclude: Iterable[str] = (), exclude_none: bool = False, **_: Any) -> dict[str, Any]:
        fields = list(clone(self.__dict__).items())
        fields.insert(3, ("type", self.type))
        return {key: value for key, value in fields if key not in exclude and not (exclude_none and value is None)}

    @classmethod
    def model_validate(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**fields)

    def model_dump_json(self, **options: Any) -> str:
        return to_json(self.model_dump(**options))

    def pretty_repr(self, html: bool = False) -> str:
        from toolbind.messages.display import pretty

        return pretty(self)

    def pretty_print(self) -> None:
        from toolbind.messages.display import printable

        print(printable(self.pretty_repr()))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        mine, theirs = self.__dict__, other.__dict__
        if (mine["id"] or "").startswith(AUTO_ID) and (theirs["id"] or "").startswith(AUTO_ID):
            return {**mine, "id": None} == {**theirs, "id": None}
        return mine == theirs

    def _described(self) -> list[str]:
        return [f"{key}={value!r}" for key, value in self.__dict__.items() if value is not None]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._described())})"

    def __str__(self) -> str:
        return " ".join(self._described())

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """Lets messages be fields of a pydantic state."""
        from pydantic_core import core_schema

        from toolbind.messages.convert import to_message

        def validate(value: Any) -> BaseMessage:
            if not isinstance(message := to_message(value), cls):
                raise ValueError(f"expected a {cls.__name__}")
            return message

        dump = core_schema.plain_serializer_function_ser_schema(lambda message: to_message(message).model_dump())
        return core_schema.no_info_after_validator_function(validate, core_schema.any_schema(), serialization=dump)


class HumanMessage(BaseMessage):
    type = "human"


class SystemMessage(BaseMessage):
    type = "system"


class ChatMessage(BaseMessage):
    """A message with a role of your choice."""

    type = "chat"
    role: str

    def __init__(self, content: Content = "", *, role: str, **fields: Any) -> None:
        super().__init__(content, **fields)
        self.role = role


class RemoveMessage(BaseMessage):
    """Tells `add_messages` to delete the message with this id."""

    type = "remove"

    def __init__(self, id: str, **fields: Any) -> None:
        super().__init__(id=id, **fields)


class AIMessage(BaseMessage):
    """A model's reply: text, calls that it asks for, or both."""

    type = "ai"
    tool_calls: list[ToolCall]
    invalid_tool_calls: list[InvalidToolCall]
    usage_metadata: UsageMetadata | None

    def __init__(
        self,
        content: Content | None = "",
        *,
        tool_calls: Iterable[Mapping[str, Any]] = (),
        invalid_tool_calls: Iterable[Mapping[str, Any]] = (),
        usage_metadata: UsageMetadata | None = None,
        **fields: Any,
    ) -> None:
        super().__init__("" if content is None else content, **fields)
        self.tool_calls = [_tool_call(call) for call in tool_calls or ()]
        self.invalid_tool_calls = [_invalid_call(call) for call in invalid_tool_calls or ()]
        self.usage_metadata = usage_metadata


class ToolMessage(BaseMessage):
    """A tool's result. The model reads `content`; `artifact` is for the program alone."""

    type = "tool"
    tool_call_id: str
    artifact: Any
    status: Literal["success", "error"]

    def __init__(
        self,
        content: Any = "",
        *,
        tool_call_id: str,
        artifact: Any = None,
        status: Literal["success", "error"] = "success",
        **fields: Any,
    ) -> None:
        super().__init__(content if isinstance(content, str | list) else str(content), **fields)
        self.tool_call_id = str(tool_call_id)
        self.artifact = artifact
        self.status = status

    def _described(self) -> list[str]:
        unremarkable = ("additional_kwargs={}", "response_metadata={}", "status='success'")
        return [field for field in super()._described() if field not in unremarkable]

    @property
    def full_content(self) -> Content:
        """The whole result, where `content` was cut for the model."""
        whole: Content = self.additional_kwargs.get("full_content", self.content)
        return whole


AnyMessage: TypeAlias = AIMessage | HumanMessage | SystemMessage | ToolMessage | ChatMessage


def _tool_call(call: Mapping[str, Any]) -> ToolCall:
    if "name" not in call or not isinstance(call.get("args"), dict):
        raise TypeError(f"A tool call needs a 'name' and a dict of 'args', but got {call!r:.200}.")
    return {"name": call["name"], "args": call["args"], "id": call.get("id"), "type": "tool_call"}


def _invalid_call(call: Mapping[str, Any]) -> InvalidToolCall:
    blank = {"name": None, "args": None, "id": None, "error": None}
    return {**blank, **call, "type": "invalid_tool_call"}  # type: ignore[typeddict-item]


def parse_calls(raw: Iterable[tuple[str | None, Any, str | None]]) -> tuple[list[ToolCall], list[InvalidToolCall]]:
    """Sort `(name, arguments, id)` into whole calls and the rest. Arguments are a dict or strict JSON for one."""
    calls: list[ToolCall] = []
    invalid: list[InvalidToolCall] = []
    for index, (name, arguments, call_id) in enumerate(raw):
        try:
            args = strict_json(arguments) if isinstance(arguments, str) else arguments
            if not isinstance(args, dict):
                raise ValueError("the arguments are not a JSON object")
            if not name:
                raise ValueError("the call has no tool name")
            calls.append({"name": name, "args": args, "id": call_id, "type": "tool_call"})
        except ValueError as error:
            text = arguments if arguments is None or isinstance(arguments, str) else to_json(arguments)
            invalid.append(
                _invalid_call({"name": name, "args": text, "id": call_id, "error": str(error), "index": index})
            )
    return calls, invalid


def all_calls(message: AIMessage) -> list[ToolCall | InvalidToolCall]:
    """Valid and invalid calls in the order the model wrote them. Each one needs a result in the next request."""
    calls: list[ToolCall | InvalidToolCall] = list(message.tool_calls)
    for call in message.invalid_tool_calls:
        calls.insert(call.get("index", len(calls)), call)
    return calls
