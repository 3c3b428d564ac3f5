"""`Caller`, and the two simple ways to tell who that is: one token for all, or a function that names the user."""

from __future__ import annotations

import hmac
import logging
import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias
from uuid import UUID

from starlette.requests import Request

from toolbind.concurrency.drivers import ASYNC
from toolbind.runtime.user import User
from toolbind.server.auth.filters import Filter
from toolbind.server.errors import ApiError
from toolbind.util.values import JsonObject

Resource: TypeAlias = Literal["threads", "assistants", "store"]
Action: TypeAlias = Literal[
    "create", "read", "update", "delete", "search", "create_run", "put", "get", "list_namespaces"
]

log = logging.getLogger("toolbind.server")


class Caller:
    """This one has the token, and may do everything."""

    user: User | None = None

    async def permit(self, resource: Resource, action: Action, value: JsonObject) -> Filter:
        """Raise if the caller may not do this, or return which threads they may do it to. It may change `value`."""
        return {}


class Authenticator(ABC):
    @abstractmethod
    async def authenticate(self, request: Request) -> Caller: ...


class TokenAuthenticator(Authenticator):
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def authenticate(self, request: Request) -> Caller:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = [request.headers.get("x-api-key", ""), bearer if scheme.lower() == "bearer" else ""]
        if any(hmac.compare_digest(each.strip().encode("latin-1"), self._token) for each in given):
            return Caller()
        raise ApiError(401, "unauthorized", "Send the server's token, as Authorization: Bearer TOKEN or as x-api-key.")


class FunctionAuthenticator(Authenticator):
    """The function gets the request, and returns the user or `None`."""

    def __init__(self, function: Callable[[Request], object]) -> None:
        self._function = function

    async def authenticate(self, request: Request) -> Caller:
        return _Owner(await user_from(ASYNC.call(self._function, request)))


class _Owner(Caller):
    """Has the threads that they made, and a part of the store."""

    user: User

    def __init__(self, user: User) -> None:
        self.user = user

    async def permit(self, resource: Resource, action: Action, value: JsonObject) -> Filter:
        identity = self.user.identity
        if resource == "assistants":
            return {}
        if resource == "store":
            namespace = value["namespace"] or ()
            if namespace[:1] != (identity,):
                value["namespace"] = (identity, *namespace)
            return {}
        if action in ("create", "create_run"):
            value["metadata"]["owner"] = identity
        return {"owner": identity}


async def user_from(authenticating: Awaitable[object]) -> User:
    try:
        given = await authenticating
        user = User.of(given)
    except Exception as error:
        raise refusal_for(error, 401) from None
    identity = user.get("identity")
    if given and not isinstance(identity, str):
        log.error("A request was refused, since its check returned a %s with no identity.", type(given).__name__)
    # To the store, "*" stands for any label
    if not isinstance(identity, str) or identity in ("", "*") or not user.is_authenticated:
        raise ApiError(401, "unauthorized", "The request is not from a known user.")
    return user


def refusal_for(error: Exception, status: Literal[401, 403]) -> ApiError:
    """For whatever the program's own checks raise. Its text may quote a key, so only an HTTP error's is passed on."""
    if isinstance(error, ApiError):
        return error
    detail = getattr(error, "detail", None)
    own_status = getattr(error, "status_code", None)
    if detail is not None and isinstance(own_status, int):
        code = "unauthorized" if own_status == 401 else "forbidden"
        return ApiError(own_status, code, str(detail), headers=getattr(error, "headers", None))
    if not isinstance(error, AssertionError):
        place = traceback.format_tb(error.__traceback__)[-1].rstrip()
        log.error("A request was refused, since its check raised %s.\n%s", type(error).__name__, place)
    if status == 401:
        return ApiError(401, "unauthorized", "The request is not from a known user.")
    return ApiError(403, "forbidden", "The caller may not do this.")


def as_uuid(thread_id: str) -> UUID | str:
    """Handlers expect a UUID. Ids of other forms are toolbind's own."""
    try:
        parsed = UUID(thread_id)
    except ValueError:
        return thread_id
    return parsed if str(parsed) == thread_id else thread_id
