"""Every error that toolbind raises on purpose. Each message names the cause and, where there is one, the remedy."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class ToolbindError(Exception):
    """The base of all toolbind errors."""


class MissingExtraError(ToolbindError, ImportError):
    """A feature needs an optional dependency that is not installed."""


class ToolDefinitionError(ToolbindError, ValueError):
    """A function or schema cannot become a tool."""


class ToolArgumentsError(ToolbindError, ValueError):
    """Arguments do not fit a tool's schema. The tool did not run."""


class ToolException(ToolbindError):
    """Raise this in a tool to give the model an error result and let the run go on."""

    outcome_unknown = False  # True where the effect may have happened all the same


class ToolTimeoutError(ToolException, TimeoutError):
    """A tool did not finish within its `timeout`."""

    outcome_unknown = True


class ApprovalRequiredError(ToolbindError):
    """A tool needs approval where nobody can be asked. It did not run."""


class UnknownPriceError(ToolbindError):
    """A budget of money cannot be kept, because a model's price is unknown."""


class ModelError(ToolbindError):
    """A model request failed. `status` is the HTTP status, if there was one."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def status_code(self) -> int | None:
        return self.status


class AuthenticationError(ModelError):
    """The key is missing or was refused."""


class ModelConnectionError(ModelError, ConnectionError):
    """The server could not be reached, or the connection broke."""


class ModelTimeoutError(ModelConnectionError, TimeoutError):
    """The server did not answer in time."""


class ModelNotFoundError(ModelError):
    """The server does not have the model."""


class ContextOverflowError(ModelError):
    """The request does not fit the model's context window."""


class RateLimitError(ModelError):
    """The provider's rate limit or quota was reached."""


class ToolsUnsupportedError(ModelError):
    """The server refuses, or would silently drop, native tools for this model."""


class EmptyReplyError(ModelError):
    """The model gave neither an answer nor a call, also when it was asked again."""

    reply: Any = None  # The last `AIMessage`, with the usage of all the attempts


class StructuredOutputError(ToolbindError, ValueError):
    """A reply does not fit the requested schema."""


class GraphDefinitionError(ToolbindError, ValueError):
    """A graph is wired wrongly."""


class GraphRecursionError(ToolbindError, RecursionError):
    """A run used up its `recursion_limit`."""


class InvalidUpdateError(ToolbindError, ValueError):
    """A node's update or route cannot be applied."""


class ResumeError(ToolbindError, ValueError):
    """An answer or decision was refused. The thread is unchanged."""


class AlreadyAnsweredError(ResumeError):
    """An answer or approval was delivered a second time."""


class MissingNodeError(ResumeError, GraphDefinitionError):
    """A thread waits at a node that the graph no longer has."""


class StorageError(ToolbindError):
    """A database cannot be opened, read or written, or a value cannot be stored in it."""


class ThreadBusyError(StorageError):
    """Another run holds the thread, or took it over."""


def did_you_mean(name: object, choices: Iterable[str]) -> str:
    """A sentence to append to an error about a misspelt name. Empty when nothing is close."""
    from difflib import get_close_matches

    close = get_close_matches(str(name)[:200], list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This feature needs the package {module.partition('.')[0]!r}, which comes with toolbind[{extra}]. "
            f"In your checkout of toolbind, run: pip install '.[{extra}]'"
        ) from error


def stand_in(name: str, error: MissingExtraError) -> type:
    """A class whose extra is missing. Importing it is fine, as with `import *`; using it says what to install."""

    def refuse(*args: object, **kwargs: object) -> None:
        raise MissingExtraError(str(error))

    return type(name, (), {"__new__": refuse, "from_conn_string": refuse})
