"""Prompt templates: runnables that fill in variables, and give a text or messages for a model."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, TypedDict, TypeVar, Unpack, cast

from toolbind.chains.templating import BRACES_HINT, MessageTemplate, variables_in
from toolbind.chains.transcript import get_buffer_string
from toolbind.concurrency.drivers import Driver
from toolbind.messages.convert import MessageLike, convert_to_messages, to_message
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import Config
from toolbind.runtime.invocations import observable
from toolbind.runtime.runnable import Runnable
from toolbind.util.ignored import warn_ignored, warn_of_keywords


@dataclass
class StringPromptValue:
    """A filled `PromptTemplate`."""

    text: str

    def to_string(self) -> str:
        return self.text

    def to_messages(self) -> list[BaseMessage]:
        return [to_message(self.text)]


@dataclass
class ChatPromptValue:
    """A filled `ChatPromptTemplate`."""

    messages: list[BaseMessage]

    def to_string(self) -> str:
        return get_buffer_string(self.messages)

    def to_messages(self) -> list[BaseMessage]:
        return list(self.messages)


Value = TypeVar("Value", StringPromptValue, ChatPromptValue)


class TemplateOptions(TypedDict, total=False):
    input_variables: Iterable[str]
    template_format: str
    partial_variables: Mapping[str, object] | None


class BasePromptTemplate(Runnable[Any, Value]):
    """Its input is a dict of variables or, where it needs only one, that variable's value."""

    def __init__(self, template_format: str, partial_variables: Mapping[str, object] | None) -> None:
        if template_format != "f-string":
            raise ValueError(f"template_format={template_format!r} is not supported. Use f-string style: {{name}}.")
        self.partial_variables = dict(partial_variables or {})

    def __variables__(self) -> list[str]:
        """The variables that must have a value, whether or not `partial` has given one."""
        raise NotImplementedError

    def __fill__(self, values: dict[str, object]) -> Value:
        raise NotImplementedError

    @property
    def input_variables(self) -> list[str]:
        return sorted(set(self.__variables__()) - self.partial_variables.keys())

    def partial(self, /, **values: object) -> Self:
        """A copy with some variables filled in. A function is called each time the template is used."""
        duplicate = copy.copy(self)
        duplicate.partial_variables = {**self.partial_variables, **values}
        return duplicate

    def format_prompt(self, /, **values: object) -> Value:
        missing = [name for name in self.input_variables if name not in values]
        if missing:
            raise KeyError(f"The template needs {missing}, but got {list(values)}. {BRACES_HINT}")
        defaults = {}
        for name, value in self.partial_variables.items():
            defaults[name] = value() if callable(value) else value
        return self.__fill__(defaults | values)

    def format(self, /, **values: object) -> str:
        return self.format_prompt(**values).to_string()

    @observable("prompt")
    async def __invoke__(self, driver: Driver, input: object, config: Config, **kwargs: object) -> Value:
        if kwargs:
            warn_of_keywords(kwargs, "a template reads only its input. Bind a model's options to the model")
        if isinstance(input, Mapping):
            return self.format_prompt(**input)
        names = self.input_variables
        if len(names) != 1:
            raise TypeError(f"This template takes a dict with the keys {names}, not {type(input).__name__}.")
        return self.format_prompt(**{names[0]: input})


class PromptTemplate(BasePromptTemplate[StringPromptValue]):
    """Text with `{name}` fields. `input_variables` is read from the text."""

    def __init__(
        self,
        template: str,
        *,
        input_variables: Iterable[str] = (),
        template_format: str = "f-string",
        partial_variables: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(template_format, partial_variables)
        names = variables_in(template)  # A malformed template fails here, and not at its first use
        if input_variables:
            _warn_of_absent(input_variables, names)
        self.template = template

    @classmethod
    def from_template(cls, template: str, **options: Unpack[TemplateOptions]) -> Self:
        return cls(template, **options)

    def __variables__(self) -> list[str]:
        return variables_in(self.template)

    def __fill__(self, values: dict[str, object]) -> StringPromptValue:
        return StringPromptValue(self.template.format_map(values))

    def __add__(self, other: PromptTemplate | str) -> PromptTemplate:
        if isinstance(other, str):
            other = PromptTemplate(other)
        partial_variables = self.partial_variables | other.partial_variables
        return PromptTemplate(self.template + other.template, partial_variables=partial_variables)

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
        if self.optional:
            return []
        return [self.variable_name]

    def format_messages(self, /, **values: object) -> list[BaseMessage]:
        if self.optional and self.variable_name not in values:
            return []
        given = values[self.variable_name]
        if not isinstance(given, list):
            raise ValueError(f"{self.variable_name!r} must be a list of messages, not {type(given).__name__}.")
        messages = convert_to_messages(given)
        if self.n_messages:
            return messages[-self.n_messages :]
        return messages


class MessagesFormatter(Protocol):
    """Makes messages from variables: a placeholder, another chat template, or an object of the program's own."""

    @property
    def format_messages(self) -> Callable[..., list[BaseMessage]]: ...


EntryLike: TypeAlias = MessageLike | MessagesFormatter | Sequence[object]


class ChatPromptTemplate(BasePromptTemplate[ChatPromptValue]):
    """A list of `(role, template)` pairs, placeholders, and messages, which are taken as they are."""

    # Type checkers take a list that mixes those forms for a list of objects, so lists are not typed as `EntryLike`
    def __init__(
        self,
        messages: Iterable[object],
        *,
        input_variables: Iterable[str] = (),
        template_format: str = "f-string",
        partial_variables: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(template_format, partial_variables)
        if isinstance(messages, str):
            messages = [messages]
        self.messages = [_to_entry(entry) for entry in messages]
        if input_variables:
            placeholders = [each.variable_name for each in self.messages if isinstance(each, MessagesPlaceholder)]
            _warn_of_absent(input_variables, [*self.__variables__(), *placeholders])

    @classmethod
    def from_messages(cls, messages: Iterable[object], template_format: str = "f-string") -> Self:
        return cls(messages, template_format=template_format)

    @classmethod
    def from_template(cls, template: str, **options: Unpack[TemplateOptions]) -> Self:
        return cls([template], **options)

    def format_messages(self, /, **values: object) -> list[BaseMessage]:
        return self.format_prompt(**values).to_messages()

    def append(self, message: EntryLike) -> None:
        self.extend([message])

    def extend(self, messages: Iterable[object]) -> None:
        # A new list, since a copy that `partial` made shares the old one
        self.messages = [*self.messages, *map(_to_entry, messages)]

    def __variables__(self) -> list[str]:
        names: list[str] = []
        for entry in self.messages:
            names += getattr(entry, "input_variables", ())  # The program's own formatter need not declare any
        return names

    def __fill__(self, values: dict[str, object]) -> ChatPromptValue:
        messages = []
        for entry in self.messages:
            if isinstance(entry, BaseMessage):
                messages.append(entry)
            else:
                messages += entry.format_messages(**values)
        return ChatPromptValue(messages)

    def __add__(self, other: EntryLike) -> ChatPromptTemplate:
        added: Sequence[object] = [other]
        if isinstance(other, ChatPromptTemplate):
            added = other.messages
        elif type(other) is list:
            added = other
        partial_variables = self.partial_variables | getattr(other, "partial_variables", {})
        return ChatPromptTemplate([*self.messages, *added], partial_variables=partial_variables)

    def __repr__(self) -> str:
        return f"ChatPromptTemplate({self.messages!r})"


def _warn_of_absent(declared: Iterable[str], found: list[str]) -> None:
    absent = [name for name in declared if name not in found]
    if absent:
        warn_ignored(f"input_variables={absent}", f"the variables are read from the template, which has {found}")


def _to_entry(entry: object) -> BaseMessage | MessagesFormatter:
    if isinstance(entry, BaseMessage):
        return entry
    if hasattr(entry, "format_messages"):
        return cast(MessagesFormatter, entry)
    if isinstance(entry, str):
        entry = ("human", entry)
    elif isinstance(entry, Mapping) and entry.keys() == {"role", "content"}:
        entry = (entry["role"], entry["content"])
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise ValueError(f"A chat template holds (role, text) pairs, messages and placeholders, not {entry!r:.200}.")
    role, content = entry
    if role == "placeholder":
        return _to_placeholder(content)
    return MessageTemplate(role, content)


def _to_placeholder(field: object) -> MessagesPlaceholder:
    if not isinstance(field, str) or variables_in(field) != [field[1:-1]]:
        raise ValueError(f"A placeholder is one name in braces, such as '{{messages}}', not {field!r:.200}.")
    return MessagesPlaceholder(field[1:-1], optional=True)
