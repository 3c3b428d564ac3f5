"""Prompt templates, and a parser for text replies. A template fills in names: it evaluates nothing."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self

from toolbind.chains.trimming import get_buffer_string
from toolbind.concurrency.drivers import Driver
from toolbind.messages.convert import convert_to_messages, to_message
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable

_BRACES = "For a literal brace, write {{ or }}."


@dataclass
class StringPromptValue:
    text: str

    def to_string(self) -> str:
        return self.text

    def to_messages(self) -> list[BaseMessage]:
        return [to_message(self.text)]


@dataclass
class ChatPromptValue:
    messages: list[BaseMessage]

    def to_string(self) -> str:
        return get_buffer_string(self.messages)

    def to_messages(self) -> list[BaseMessage]:
        return list(self.messages)


def _names_in(template: str) -> list[str]:
    try:
        fields = [(name, spec) for _, name, spec, _ in Formatter().parse(template) if name is not None]
    except ValueError as error:
        raise ValueError(f"The template {template!r:.200} is malformed: {error}. {_BRACES}") from None
    for name, spec in fields:
        if not name or name.isdigit() or set(name) & set(".[]\"'\n") or "{" in (spec or ""):
            raise ValueError(f"{{{name}}} in a template must be a plain name, with no attribute or index. {_BRACES}")
    return [name for name, _ in fields]


def _map_texts(content: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(content, list):
        return [_map_texts(part, change) for part in content]
    if isinstance(content, dict):
        return {key: _map_texts(value, change) for key, value in content.items()}
    return change(content) if isinstance(content, str) else content


class _Template(Runnable[Any, Any]):
    def __init__(self, template_format: str, partial_variables: Mapping[str, Any] | None) -> None:
        if template_format != "f-string":
            raise ValueError(f"template_format={template_format!r} is not supported. Use f-string style: {{name}}.")
        self.partial_variables = dict(partial_variables or {})

    def _names(self) -> Iterable[str]:
        raise NotImplementedError

    def _fill(self, values: dict[str, Any]) -> Any:
        raise NotImplementedError

    @property
    def input_variables(self) -> list[str]:
        return sorted(set(self._names()) - self.partial_variables.keys())

    def partial(self, /, **values: Any) -> Self:
        """A copy with some variables filled in. A function is called each time the template is used."""
        duplicate = copy.copy(self)
        duplicate.partial_variables = {**self.partial_variables, **values}
        return duplicate

    def format_prompt(self, /, **values: Any) -> Any:
        if missing := [name for name in self.input_variables if name not in values]:
            raise KeyError(f"The template needs {missing}, but got {list(values)}. {_BRACES}")
        fixed = {name: value() if callable(value) else value for name, value in self.partial_variables.items()}
        return self._fill({**fixed, **values})

    def format(self, /, **values: Any) -> str:
        return self.format_prompt(**values).to_string()  # type: ignore[no-any-return]

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> Any:
        if not isinstance(input, Mapping):
            if len(names := self.input_variables) != 1:
                raise TypeError(f"This template takes a dict with the keys {names}, not {type(input).__name__}.")
            input = {names[0]: input}
        return self.format_prompt(**input)


class PromptTemplate(_Template):
    """Text with `{name}` fields. `input_variables` is read from the text."""

    def __init__(
        self,
        template: str,
        *,
        input_variables: Iterable[str] = (),
        template_format: str = "f-string",
        partial_variables: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(template_format, partial_variables)
        self.template = template
        self._names()

    @classmethod
    def from_template(cls, template: str, **options: Any) -> Self:
        return cls(template, **options)

    def _names(self) -> Iterable[str]:
        return _names_in(self.template)

    def _fill(self, values: dict[str, Any]) -> StringPromptValue:
        return StringPromptValue(self.template.format_map(values))

    def __add__(self, other: PromptTemplate | str) -> PromptTemplate:
        other = PromptTemplate(other) if isinstance(other, str) else other
        fixed = self.partial_variables | other.partial_variables
        return PromptTemplate(self.template + other.template, partial_variables=fixed)

    def __repr__(self) -> str:
        return f"PromptTemplate({self.template!r})"


@dataclass
class MessagesPlaceholder:
    """The place in a chat template for a list of messages, or for its last `n_messages`."""

    variable_name: str
    optional: bool = False
    n_messages: int | None = None

    @property
    def input_variables(self) -> list[str]:
        return [] if self.optional else [self.variable_name]

    def format_messages(self, /, **values: Any) -> list[BaseMessage]:
        given = values.get(self.variable_name, []) if self.optional else values[self.variable_name]
        if not isinstance(given, list):
            raise ValueError(f"{self.variable_name!r} must be a list of messages, not {type(given).__name__}.")
        return convert_to_messages(given)[-(self.n_messages or 0) :]


class _MessageTemplate:
    def __init__(self, role: str, content: Any) -> None:
        self.pattern = to_message((role, content if isinstance(content, str) else list(map(_as_part, content))))
        self.input_variables: list[str] = []
        _map_texts(content, lambda text: self.input_variables.extend(_names_in(text)))

    def format_messages(self, /, **values: Any) -> list[BaseMessage]:
        content = _map_texts(self.pattern.content, lambda text: text.format_map(values))
        return [type(self.pattern)(content)]

    def __repr__(self) -> str:
        return repr((self.pattern.type, self.pattern.content))


def _as_part(part: Any) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {**part, "image_url": {"url": part["image_url"]}} if isinstance(part.get("image_url"), str) else part


def _as_entry(entry: Any) -> Any:
    if isinstance(entry, BaseMessage) or hasattr(entry, "format_messages"):
        return entry
    if isinstance(entry, str):
        entry = ("human", entry)
    elif isinstance(entry, Mapping) and entry.keys() == {"role", "content"}:
        entry = (entry["role"], entry["content"])
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise ValueError(f"A chat template holds (role, text) pairs, messages and placeholders, not {entry!r:.200}.")
    role, content = entry
    if role != "placeholder":
        return _MessageTemplate(role, content)
    if not isinstance(content, str) or _names_in(content) != [content[1:-1]]:
        raise ValueError(f"A placeholder is one name in braces, such as '{{messages}}', not {content!r:.200}.")
    return MessagesPlaceholder(content[1:-1], optional=True)


class ChatPromptTemplate(_Template):
    """A list of `(role, template)` pairs, placeholders, and messages, which are taken as they are."""

    def __init__(
        self,
        messages: Iterable[Any],
        *,
        input_variables: Iterable[str] = (),
        template_format: str = "f-string",
        partial_variables: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(template_format, partial_variables)
        self.messages = [_as_entry(entry) for entry in ([messages] if isinstance(messages, str) else messages)]

    @classmethod
    def from_messages(cls, messages: Iterable[Any], template_format: str = "f-string") -> Self:
        return cls(messages, template_format=template_format)

    @classmethod
    def from_template(cls, template: str, **options: Any) -> Self:
        return cls([template], **options)

    def format_messages(self, /, **values: Any) -> list[BaseMessage]:
        return self.format_prompt(**values).to_messages()  # type: ignore[no-any-return]

    def append(self, message: Any) -> None:
        self.extend([message])

    def extend(self, messages: Iterable[Any]) -> None:
        self.messages = [*self.messages, *map(_as_entry, messages)]

    def _names(self) -> Iterable[str]:
        return (name for entry in self.messages for name in getattr(entry, "input_variables", ()))

    def _fill(self, values: dict[str, Any]) -> ChatPromptValue:
        filled = ([each] if isinstance(each, BaseMessage) else each.format_messages(**values) for each in self.messages)
        return ChatPromptValue([message for messages in filled for message in messages])

    def __add__(self, other: Any) -> ChatPromptTemplate:
        more = other.messages if isinstance(other, ChatPromptTemplate) else other if type(other) is list else [other]
        fixed = self.partial_variables | getattr(other, "partial_variables", {})
        return ChatPromptTemplate([*self.messages, *more], partial_variables=fixed)

    def __repr__(self) -> str:
        return f"ChatPromptTemplate({self.messages!r})"


class StrOutputParser(Runnable[Any, str]):
    """A reply's text. In a stream, each piece of it as it comes."""

    def parse(self, text: str) -> str:
        return text

    def _text(self, reply: Any) -> str:
        if not isinstance(reply, str | BaseMessage):
            raise TypeError(f"StrOutputParser takes a message or a string, not {type(reply).__name__}.")
        return self.parse(reply if isinstance(reply, str) else str(reply.text))

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> str:
        return self._text(input)

    async def __transform__(
        self, driver: Driver, chunks: AsyncIterator[Any], config: Config
    ) -> AsyncGenerator[Any, None]:
        async for chunk in chunks:
            if text := self._text(chunk):
                yield text
