"""The base of the models that live behind an HTTP API: settings, keys, one request with its retries, and errors."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from toolbind.concurrency.drivers import Driver
from toolbind.errors import (
    AuthenticationError,
    ContextOverflowError,
    ModelConnectionError,
    ModelError,
    ModelNotFoundError,
    ModelTimeoutError,
    RateLimitError,
    ToolsUnsupportedError,
)
from toolbind.messages.types import BaseMessage
from toolbind.models.base import Parts
from toolbind.models.protocols.request import Request
from toolbind.models.providers.hosts import HOSTS, from_environment, owner_of
from toolbind.models.providers.trip import Trip
from toolbind.models.served import ServedModel
from toolbind.tool_modes.turn import Server
from toolbind.transport.base import Response
from toolbind.transport.endpoint import Endpoint

_STALE_REPLAY = re.compile("signature|encrypted.content|thinking.{0,20}block|of type 'reasoning'", re.IGNORECASE)


class Secret:
    """A key that `repr`, `str` and `vars` do not show."""

    __slots__ = ("_value",)

    def __init__(self, value: str) -> None:
        self._value = value

    def get_secret_value(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return "**********"


class HttpModel(ServedModel):
    """A subclass names its provider and its protocol, and lists in `_sent` the fields that go into each request."""

    model: str
    base_url: str | None = None
    api_key: Any = None
    temperature: float | None = None
    max_tokens: int | None = None
    top_p: float | None = None
    stop: list[str] | str | None = None
    timeout: Any = None
    max_retries: int | None = 2
    model_kwargs: dict[str, Any] | None = None
    extra_body: Mapping[str, Any] | None = None
    default_headers: Mapping[str, str] | None = None
    default_query: Mapping[str, Any] | None = None
    proxy: str | None = None
    http_client: Any = None
    http_async_client: Any = None
    verbose: bool = False

    _sent: ClassVar[tuple[str, ...]] = ("temperature", "max_tokens", "top_p", "stop", "extra_body")
    __repr_fields__ = ("model",)
    __aliases__: ClassVar[dict[str, str]] = {
        "model_name": "model",
        "request_timeout": "timeout",
        "stop_sequences": "stop",
        **dict.fromkeys(("max_completion_tokens", "max_output_tokens"), "max_tokens"),
    }

    def __init__(self, model: str | None = None, **fields: Any) -> None:
        super().__init__(**(fields if model is None else {**fields, "model": model}))
        if not isinstance(self.model, str) or not self.model.strip():
            raise ValueError(f"{type(self).__name__} needs the name of a model, not {self.model!r}.")
        if not {"tools", "tool_choice"}.isdisjoint(self.model_kwargs or ()):
            raise ValueError("Give tools and tool_choice to bind_tools, not to model_kwargs.")
        self._environment_url = from_environment(HOSTS[self._provider].url_variables)
        self._environment_keys = {(owner := self._key_owner): _secret(from_environment(HOSTS[owner].key_variables))}

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            vars(self).pop("_connected", None)
        super().__setattr__(name, _secret(value) if name in ("api_key", "azure_ad_token") else value)

    def __getstate__(self) -> dict[str, Any]:
        """A key that came from the environment stays out of a pickle, and is read again where it is loaded."""
        return {**vars(self), "_connected": None, "_environment_keys": {}}

    @property
    def model_name(self) -> str:
        return self.model

    # Where to go, and with which key

    @property
    def _url(self) -> str:
        return str(self.base_url or self._environment_url or HOSTS[self._provider].url)

    @property
    def _key_owner(self) -> str:
        """Whose variable holds the key. Another provider's host gets only that provider's key."""
        owner = owner_of(self._url)
        # Setting OPENAI_BASE_URL beside OPENAI_API_KEY is the usual way to name a compatible host, with its own key
        return owner if owner and self.base_url else self._provider

    def _key(self) -> Any:
        owner = self._key_owner
        variables = HOSTS[owner].key_variables
        key = self.api_key or self._environment_keys.get(owner) or _secret(from_environment(variables))
        is_needed = owner_of(self._url) and not any(re.search("(?i)auth|key", h) for h in self._headers(None))
        if not key and is_needed:
            raise AuthenticationError(
                f"There is no key for {self.model}. Set {variables.split()[0]}, or pass api_key=."
            )
        return key

    def _headers(self, key: str | None) -> dict[str, str]:
        return {**({"authorization": f"Bearer {key}"} if key else {}), **(self.default_headers or {})}

    async def _endpoint(self, driver: Driver) -> Endpoint:
        """Built once, and again when a field changes or a key function gives a new key."""
        source, used, endpoint = vars(self).get("_connected") or (self._key(), None, None)
        key = await driver.call(source) if callable(source) else source
        if endpoint is None or (key, self.default_headers or {}, self.default_query or {}) != used:
            used = key, dict(self.default_headers or {}), dict(self.default_query or {})
            self._connected = source, used, (endpoint := self._new_endpoint(self._url, key))
        return endpoint

    def _new_endpoint(self, url: str, key: Any) -> Endpoint:
        key = key.get_secret_value() if hasattr(key, "get_secret_value") else key
        return Endpoint(
            url,
            self._headers(key.strip() if key else None),
            timeout=self.timeout,
            query=self.default_query,
            proxy=self.proxy,
            client=self.http_client,
            async_client=self.http_async_client,
        )

    # What a subclass decides

    @property
    def _provider(self) -> str:
        """Its name in `HOSTS`."""
        raise NotImplementedError

    def _route(self, options: dict[str, Any], stream: bool) -> tuple[str, str]:
        """The protocol's module and the path."""
        raise NotImplementedError

    @property
    def _dialect(self) -> str:
        """The provider whose habits the server has."""
        return self._provider

    @property
    def _native_output(self) -> bool:
        """Whether `response_schema` holds the answer to a schema and still lets the model call tools."""
        return False

    @property
    def _constrains_output(self) -> bool:
        """Whether `response_schema` works, at least without tools."""
        return self._native_output

    def _json_mode(self, schema: dict[str, Any]) -> dict[str, Any]:
        """The options that ask for any JSON object."""
        return {"response_schema": schema}

    async def _server(self, driver: Driver) -> Server:
        return Server(self.model, json_schema=self._constrains_output)

    def _encode(self, request: Request, encode: Callable[[Request], bytes]) -> bytes:
        return encode(request)

    async def _check(self, driver: Driver, request: Request, response: Response | None) -> None:
        """Runs before a request is sent, and again on the head of a good response, before any of it is shown."""

    def _amended(self, request: Request, error: ModelError) -> Request | None:
        """A request that avoids the error, if there is one."""
        if error.status in (400, 422) and request.replay and _STALE_REPLAY.search(str(error)):
            # Signatures are bound to a model, an account and the history before them, and any of these may change
            return replace(request, replay=False) if any(map(request.kept, request.messages)) else None
        return None

    def _advice(self, kind: type[ModelError]) -> str:
        return {
            AuthenticationError: f"Check api_key or {HOSTS[self._key_owner].key_variables.split()[0]}.",
            ModelNotFoundError: f"Check the name {self.model!r}, and that your account may use it.",
            ContextOverflowError: "Shorten the history, as with trim_messages or SummarizationMiddleware.",
            RateLimitError: "Wait, raise max_retries, or check the account's quota.",
            ModelConnectionError: "Check that the server is running and that base_url is right.",
            ModelTimeoutError: "If the model needs longer, raise timeout.",
            ToolsUnsupportedError: "The model has no native tool calling here.",
        }.get(kind, "")

    # One request

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        fields = vars(self)
        options = {name: fields[name] for name in self._sent if fields[name] is not None}
        for key, value in {**self.model_kwargs, **given}.items() if self.model_kwargs else given.items():
            options[self.__aliases__.get(key, key)] = value
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        return options

    async def _ask(self, driver: Driver, messages: list[BaseMessage], options: dict[str, Any], stream: bool) -> Parts:
        endpoint, options = await self._endpoint(driver), self._options(options)
        name, path = self._route(options, stream)
        protocol, dialect = _protocol(name), self._dialect
        source = f"{protocol.LABEL} {dialect} {endpoint.host}"
        request = Request(options.pop("model", self.model), messages, options, stream, dialect, source)
        await self._check(driver, request, None)
        trip = Trip(self, endpoint, path, protocol.Decoder)
        try:
            trip.begin(request, self._encode(request, protocol.encode))
            while True:
                try:
                    async with aclosing(trip.attempt(driver)) as parts:
                        async for part in parts:
                            yield part
                    break
                except ModelError as error:
                    if trip.has_shown:
                        raise
                    if (amended := self._amended(trip.request, error)) is not None:
                        trip.end(error)
                        trip.begin(amended, self._encode(amended, protocol.encode))
                    elif (delay := trip.pause_after(error)) is not None:
                        await driver.sleep(delay)
                    else:
                        raise
        except BaseException as error:
            trip.end(error)
            raise
        yield trip.end()


@cache
def _protocol(name: str) -> Any:
    return import_module(f"toolbind.models.protocols.{name}")


def _secret(value: Any) -> Any:
    return Secret(value) if value and isinstance(value, str) else value
