"""The message classes."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NotRequired, Self, TypeAlias, TypedDict

from toolbind.messages.calls import AnyCall, InvalidToolCall, ToolCall, to_invalid_call, to_tool_call
from toolbind.messages.display import pretty
from toolbind.messages.dumping import with_dump_options
from toolbind.messages.sealing import Sealable, allow_sealing, assign, set_fields
from toolbind.util.values import AUTO_ID, clone, new_id, to_plain

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

REMOVE_ALL_MESSAGES = "__remove_all__"
AUTO: Any = object()  # The default id. `None` would ask for no id at all

# Text, or a list of parts: strings, and dicts such as {"type": "image_url", …}
Content: TypeAlias = str | list[Any]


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
    texts = []
    for part in content:
        if isinstance(part, str):
            texts.append(part)
        elif part.get("type") == "text":
            texts.append(part.get("text", ""))
    return "".join(texts)


def parts_of(content: Content) -> list[Any]:
    if isinstance(content, str):
        return [content]
    return content


class BaseMessage(Sealable):
    """One turn of a conversation. The fields live in `__dict__`, so that one comparison notices any change."""

    __slots__ = ()

    type: ClassVar[str] = "base"
    content: Content
    additional_kwargs: dict[str, Any]
    response_metadata: dict[str, Any]
    name: str | None
    id: str | None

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
        if not isinstance(content, (str, list)):
            raise TypeError(f"A message's content is a string or a list of parts, not {type(content).__name__}.")
        if id is AUTO:
            id = new_id()
        elif id is not None:
            id = str(id)
        fields = {
            "content": content,
            "additional_kwargs": additional_kwargs or {},
            "response_metadata": response_metadata or {},
            "name": name,
            "id": id,
        }
        if extra:
            extra.pop("type", None)
            if "content_blocks" in extra:
                extra["content"] = extra.pop("content_blocks")
            fields.update(extra)
        set_fields(self, fields)

    @property
    def text(self) -> _Text:
        """The content's text, without images or other parts."""
        return _Text(text_of(self.content))

    @property
    def content_blocks(self) -> list[dict[str, Any]]:
        """The content as typed parts, followed by any tool calls."""
        blocks = []
        for part in filter(None, parts_of(self.content)):
            if isinstance(part, str):
                part = {"type": "text", "text": part}
            blocks.append(part)
        return blocks + [dict(call) for call in getattr(self, "tool_calls", ())]

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        fields = self.__dict__
        if deep:
            fields = copy.deepcopy(fields)
        duplicate = object.__new__(type(self))
        set_fields(duplicate, {**fields, **(update or {})})
        return duplicate

    def model_dump(
        self, *, exclude: Iterable[str] = (), exclude_none: bool = False, **options: object
    ) -> dict[str, Any]:
        fields = list(clone(self.__dict__).items())
        fields.insert(3, ("type", self.type))  # Where LangChain has it
        kept = {key: value for key, value in fields if key not in exclude and not (exclude_none and value is None)}
        if options:
            return with_dump_options(kept, options)
        return kept

    @classmethod
    def model_validate(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**fields)

    @classmethod
    def model_construct(cls, **fields: Any) -> Self:
        return cls(**fields)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """As on a pydantic model, `dict(message)` gives its fields. FastAPI encodes it that way."""
        return iter(self.model_dump().items())

    def __add__(self, other: Any) -> Any:
        """A `ChatPromptTemplate` that starts with this message."""
        return import_module("toolbind.chains.prompts").ChatPromptTemplate([self]) + other

    def model_dump_json(self, *, indent: int | None = None, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(self.model_dump(**options), indent=indent, ensure_ascii=ensure_ascii, default=to_plain)

    def pretty_repr(self, html: bool = False) -> str:
        """As in LangChain, `html` makes the title bold with a terminal's codes."""
        if isinstance(self, AIMessage):
            return pretty(self.type, self.name, self.content, self.tool_calls, self.invalid_tool_calls, bold=html)
        return pretty(self.type, self.name, self.content, bold=html)

    def pretty_print(self) -> None:
        from toolbind.util.printable import printable

        print(printable(self.pretty_repr()))

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__  # Without the cache

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        mine = self.__dict__
        theirs = other.__dict__
        # Ids that nobody chose do not tell two messages apart
        if (mine["id"] or "").startswith(AUTO_ID) and (theirs["id"] or "").startswith(AUTO_ID):
            return {**mine, "id": None} == {**theirs, "id": None}
        return mine == theirs

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(_described_fields(self))})"

    def __str__(self) -> str:
        return " ".join(_described_fields(self))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> CoreSchema:
        """Lets messages be fields of a pydantic state."""
        from pydantic_core import core_schema

        from toolbind.messages.convert import to_message

        def validate(value: object) -> BaseMessage:
            message = to_message(value)
            if not isinstance(message, cls):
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
        tool_calls: Iterable[Mapping[str, object]] = (),
        invalid_tool_calls: Iterable[Mapping[str, object]] = (),
        usage_metadata: UsageMetadata | None = None,
        **fields: Any,
    ) -> None:
        if content is None:
            content = ""
        super().__init__(content, **fields)
        whole = list(map(to_tool_call, tool_calls)) if tool_calls else []
        invalid = list(map(to_invalid_call, invalid_tool_calls)) if invalid_tool_calls else []
        assign(self, tool_calls=whole, invalid_tool_calls=invalid, usage_metadata=usage_metadata)


class ToolMessage(BaseMessage):
    """A tool's result. The model reads `content`; `artifact` is for the program alone."""

    type = "tool"
    tool_call_id: str
    artifact: Any
    status: Literal["success", "error"]

    def __init__(
        self,
        content: object = "",
        *,
        tool_call_id: str | None,
        artifact: object = None,
        status: Literal["success", "error"] = "success",
        **fields: Any,
    ) -> None:
        if not isinstance(content, (str, list)):
            content = str(content)
        super().__init__(content, **fields)
        assign(self, tool_call_id=str(tool_call_id), artifact=artifact, status=status)

    @property
    def full_content(self) -> Content:
        """The whole result, where `content` was cut for the model."""
        whole: Content = self.additional_kwargs.get("full_content", self.content)
        return whole


_FIELDS = ("content", "additional_kwargs", "response_metadata", "name", "id")
allow_sealing(BaseMessage, *_FIELDS)
allow_sealing(HumanMessage, *_FIELDS)
allow_sealing(SystemMessage, *_FIELDS)
allow_sealing(ChatMessage, *_FIELDS, "role")
allow_sealing(AIMessage, *_FIELDS, "tool_calls", "invalid_tool_calls", "usage_metadata")
allow_sealing(ToolMessage, *_FIELDS, "tool_call_id", "artifact", "status")

AnyMessage: TypeAlias = AIMessage | HumanMessage | SystemMessage | ToolMessage | ChatMessage


def set_calls(reply: AIMessage, whole: list[ToolCall], invalid: list[InvalidToolCall]) -> None:
    vars(reply).update(tool_calls=whole, invalid_tool_calls=invalid)


def all_calls(message: AIMessage) -> list[AnyCall]:
    """Whole and invalid calls, in the order the model wrote them. Each one needs a result in the next request."""
    calls: list[AnyCall] = list(message.tool_calls)
    for call in message.invalid_tool_calls:
        calls.insert(call.get("index", len(calls)), call)
    return calls


def _described_fields(message: BaseMessage) -> list[str]:
    fields = [f"{name}={value!r}" for name, value in vars(message).items() if value is not None]
    if isinstance(message, ToolMessage):
        defaults = ("additional_kwargs={}", "response_metadata={}", "status='success'")
        return [field for field in fields if field not in defaults]
    return fields
