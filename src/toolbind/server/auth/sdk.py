"""Runs the handlers of a `langgraph_sdk.Auth`. The SDK is not imported: the program that made the object has it."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from starlette.requests import Request

from toolbind.concurrency.drivers import ASYNC
from toolbind.runtime.user import User
from toolbind.server.auth.caller import Action, Authenticator, Caller, Resource, log, refusal_for, user_from
from toolbind.server.auth.filters import Filter, check_filter
from toolbind.server.errors import ApiError
from toolbind.server.wire import read_optional_json
from toolbind.util.values import JsonObject

Handler: TypeAlias = Callable[..., Awaitable[object]]

_PARTS_OF_REQUEST: dict[str, Callable[[Request], object]] = {
    "request": lambda request: request,
    "path": lambda request: request.scope["path"].removeprefix(request.scope.get("root_path", "")),
    "method": lambda request: request.method,
    "path_params": lambda request: request.path_params,
    "query_params": lambda request: dict(request.query_params),
    "headers": lambda request: dict(request.headers.raw),
    "authorization": lambda request: request.headers.get("authorization"),
}


def is_sdk_auth(value: object) -> bool:
    return any(cls.__module__ == "langgraph_sdk.auth" for cls in type(value).__mro__)


class SdkAuthenticator(Authenticator):
    def __init__(self, auth: Any) -> None:
        # The SDK keeps these three attributes stable, for servers to read
        self._authenticate = auth._authenticate_handler  # noqa: SLF001
        self._handlers: dict[tuple[str, str], list[Handler]] = {
            **auth._handlers,  # noqa: SLF001
            ("*", "*"): auth._global_handlers,  # noqa: SLF001
        }
        self.context_class = auth.types.AuthContext
        if self._authenticate is None:
            raise ValueError("The Auth object has no @auth.authenticate function.")
        self._parameters = _parameters_of(self._authenticate)
        if self.handler_for("threads", "read") is None:
            log.warning("The Auth object has no @auth.on handler for reading threads, so all its users share them.")
        if self.handler_for("store", "search") is None:
            log.warning("The Auth object has no @auth.on.store handler, so all its users can read the whole store.")

    async def authenticate(self, request: Request) -> Caller:
        arguments = {name: _PARTS_OF_REQUEST[name](request) for name in self._parameters if name != "body"}
        if "body" in self._parameters:
            arguments["body"] = await read_optional_json(request)
        return _SdkCaller(self, await user_from(ASYNC.call(self._authenticate, **arguments)))

    def handler_for(self, resource: Resource, action: Action) -> Handler | None:
        """The most specific one."""
        for key in ((resource, action), (resource, "*"), ("*", action), ("*", "*")):
            if self._handlers.get(key):
                return self._handlers[key][-1]
        return None


class _SdkCaller(Caller):
    user: User

    def __init__(self, rules: SdkAuthenticator, user: User) -> None:
        self._rules = rules
        self.user = user

    async def permit(self, resource: Resource, action: Action, value: JsonObject) -> Filter:
        handler = self._rules.handler_for(resource, action)
        if handler is None and resource == "threads" and action in ("create", "search"):
            # A forgotten handler must not let a user list others' threads, or make one in their name
            return await self.permit(resource, "read", {"thread_id": value.get("thread_id"), "metadata": {}})
        if handler is None:
            return {}
        user = self.user
        context = self._rules.context_class(permissions=user.permissions, user=user, resource=resource, action=action)
        try:
            result = await handler(ctx=context, value=value)
        except Exception as error:
            raise refusal_for(error, 403) from None
        if result is None or result is True:
            return {}
        if not isinstance(result, Mapping):
            raise ApiError(403, "forbidden", "The caller may not do this.")
        check_filter(result)
        if resource == "store" and result and user.identity not in (value["namespace"] or ()):
            raise ApiError(
                403,
                "forbidden",
                "The handler gave a filter, and store items have no metadata to match. "
                "Add an @auth.on.store handler that confines value['namespace'].",
            )
        return result


def _parameters_of(function: Callable[..., object]) -> list[str]:
    offered = [*_PARTS_OF_REQUEST, "body"]
    names = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in offered:
            names.append(name)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD:
            raise ValueError(f"@auth.authenticate has the parameter {name!r}. It can have: {', '.join(offered)}.")
    return names
