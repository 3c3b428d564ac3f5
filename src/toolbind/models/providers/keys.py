"""API keys, held so that they do not show."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias


class SecretLike(Protocol):
    """Our `Secret`, or pydantic's `SecretStr`."""

    def get_secret_value(self) -> str: ...


Key: TypeAlias = str | SecretLike | None
KeySource: TypeAlias = Key | Callable[[], Key | Awaitable[Key]]  # A function is called before each request


class Secret:
    """A key that `repr`, `str` and `vars` do not show."""

    __slots__ = ("_value",)

    def __init__(self, value: str) -> None:
        self._value = value

    def get_secret_value(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return "**********"


class HiddenText:
    """A field that is set and read as text, and held as a `Secret`. Its default is `None`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> str | None:
        if instance is None:
            return None
        return reveal(vars(instance).get(self._name))

    def __set__(self, instance: object, key: Key) -> None:
        vars(instance)[self._name] = hide(key)


def hide(source: KeySource) -> KeySource:
    if source and isinstance(source, str):
        return Secret(source)
    return source


def reveal(key: Key) -> str | None:
    if key is not None and not isinstance(key, str):
        key = key.get_secret_value()
    if not key:
        return None
    return key.strip()
