"""The two base classes of a provider: `HttpModel` has the fields, and `HttpBackend` makes a request from them."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Collection, Mapping
from contextlib import aclosing
from dataclasses import InitVar, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from toolbind.concurrency.drivers import Driver
from toolbind.errors import AuthenticationError, ModelError
from toolbind.messages.types import BaseMessage
from toolbind.models.backend import Options, Parts, SchemaSupport
from toolbind.models.builtin import BuiltInBackend, BuiltInModel
from toolbind.models.profile_attribute import with_overrides
from toolbind.models.profiles import Api, Profile, profile_of, with_habits
from toolbind.models.protocols.request import Request
from toolbind.models.providers.attempts import Attempts
from toolbind.models.providers.decoding import WireProtocol
from toolbind.models.providers.hosts import PROVIDERS, from_environment, owner_of
from toolbind.models.providers.keys import Key, KeySource, Secret, hide, reveal
from toolbind.models.providers.lessons import Memory, memory_of
from toolbind.models.providers.planning import Planner
from toolbind.models.providers.stop import cut_at_stop, until_stop
from toolbind.models.tuning import refused_by
from toolbind.tool_modes.turn import Server
from toolbind.tools.schema import Schema
from toolbind.transport.base import Response
from toolbind.transport.endpoint import Endpoint
from toolbind.transport.target import TimeoutLike
from toolbind.util.ignored import warn_ignored

_STALE_REPLAY = re.compile("signature|encrypted.content|thinking.{0,20}block|of type 'reasoning'", re.IGNORECASE)


class _BuiltEndpoint(NamedTuple):
    endpoint: Endpoint
    key_source: KeySource
    # What can change with no assignment to a field
    key: Secret  # Since `vars(model)` shows all this
    headers_and_query: tuple[object, object]


class HttpModel(BuiltInModel):
    """The settings that every model behind an HTTP API has."""

    if TYPE_CHECKING:  # What `__init__` and `__aliases__` add to the constructor
        model: str = field(default="", kw_only=False)
        model_name: str = ""
        request_timeout: InitVar[TimeoutLike] = None
        stop_sequences: InitVar[list[str] | str | None] = None
        max_completion_tokens: InitVar[int | None] = None
        max_output_tokens: InitVar[int | None] = None
    else:
        model: str
        model_name = property(lambda self: self.model, lambda self, name: setattr(self, "model", name))
    base_url: str | None = None
    api_key: KeySource = None
    temperature: float | None = None
    max_tokens: int | None = None
    top_p: float | None = None
    stop: list[str] | str | None = None
    timeout: TimeoutLike = None
    max_retries: int | None = 2
    model_kwargs: Options | None = None
    extra_body: Mapping[str, object] | None = None
    default_headers: Mapping[str, str] | None = None
    default_query: Mapping[str, object] | None = None
    proxy: str | None = None
    http_client: Any = None  # From httpx or httpx2, which share no base class
    http_async_client: Any = None
    verbose: bool = False

    # Its name in `PROVIDERS`. It is a field, so that `init_chat_model` can make a `ChatOpenAI` for another provider.
    __provider__: str = ""
    __repr_fields__ = ("model",)
    __aliases__: ClassVar[dict[str, str]] = {
        "model_name": "model",
        "request_timeout": "timeout",
        "stop_sequences": "stop",
        "max_completion_tokens": "max_tokens",
        "max_output_tokens": "max_tokens",
    }

    def __init__(self, model: str | None = None, **fields: Any) -> None:
        if model is not None:
            fields["model"] = model
        super().__init__(**fields)
        if not isinstance(self.model, str) or not self.model.strip():
            raise ValueError(f"{type(self).__name__} needs the name of a model, not {self.model!r}.")
        if not {"tools", "tool_choice"}.isdisjoint(self.model_kwargs or ()):
            raise ValueError("Give tools and tool_choice to bind_tools, not to model_kwargs.")
        self.__warn_of_idle_fields__()
        self.__endpoint__: _BuiltEndpoint | None = None
        self.__environment_url__ = from_environment(*PROVIDERS[self.__provider__].url_variables)
        owner = self.__backend__().key_owner
        self.__environment_keys__ = {owner: _key_in_environment(owner)}

    def __warn_of_idle_fields__(self) -> None:
        """Some fields are accepted only for LangChain's sake."""
        if self.verbose:
            warn_ignored("verbose=True", "nothing is printed. To watch a model's calls, pass callbacks=")

    @abstractmethod
    def __backend__(self) -> HttpBackend[HttpModel]: ...

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            vars(self)["__endpoint__"] = None
        if name in ("model", "base_url") and vars(self).get(name, value) != value:
            vars(self).pop("__learned__", None)
            vars(self).pop("__lacks_native_tools__", None)
            vars(self).pop("__template_drops_calls__", None)
        if name in ("api_key", "azure_ad_token"):
            value = hide(value)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, object]:
        """A key that came from the environment stays out of a pickle, and is read again where it is loaded."""
        return {**vars(self), "__endpoint__": None, "__environment_keys__": {}}


Model = TypeVar("Model", bound=HttpModel, covariant=True)


class HttpBackend(BuiltInBackend[Model]):
    """A provider sets `api` and `sent_fields`, defines `route`, and overrides whatever else it does differently."""

    api: ClassVar[Api]
    sent_fields: ClassVar[tuple[str, ...]] = ("temperature", "max_tokens", "top_p", "stop", "extra_body")

    async def request(self, driver: Driver, messages: list[BaseMessage], options: Options, stream: bool) -> Parts:
        endpoint = await self.endpoint(driver)
        options = self.options(options)
        name = options.pop("model", self.model.model)  # A call may name another model than the field does
        wanted = Request(name, messages, options, stream, self.profile_for(name), source="")
        planner = Planner(self, wanted, self.memory(name), endpoint.host)
        learner = planner.learner
        plan = planner.plan()
        await self.check(driver, plan.request, None)
        attempts = Attempts(self, planner, endpoint, self.model.max_retries)
        try:
            attempts.start(plan)
            while attempts.reply is None:
                parts = attempts.send(driver)
                if planner.own_stops:
                    parts = until_stop(parts, planner.own_stops)
                try:
                    async with aclosing(parts):
                        async for part in parts:
                            if learner.untested:  # Now, since the program may leave the stream early
                                learner.confirm()
                            yield part
                except ModelError as error:
                    if not await attempts.prepare_another(driver, error):
                        raise
            if planner.own_stops:
                cut_at_stop(attempts.reply, planner.own_stops)
            learner.confirm()
        except BaseException as error:
            attempts.finish(error)
            raise
        attempts.finish()
        yield attempts.reply

    # What is sent

    @abstractmethod
    def route(self, model: str, profile: Profile, options: Options, stream: bool) -> tuple[WireProtocol, str]:
        """The protocol and the path for a request."""

    def wire_name(self, model: str) -> str:
        """What the server calls the model."""
        return model

    def options_missing_in(self, protocol: WireProtocol) -> Collection[str]:
        """The options that the class takes, and that one of its protocols has no place for."""
        return ()

    def options(self, given: Options) -> Options:
        """The model's `sent_fields`, then its `model_kwargs`, then what the caller gave."""
        model = self.model
        fields = vars(model)
        options = {name: fields[name] for name in self.sent_fields if fields[name] is not None}
        if model.model_kwargs:
            given = {**model.model_kwargs, **given}
        for name, value in given.items():
            options[model.__aliases__.get(name, name)] = value
        if options.pop("extra_headers", None):  # They may hold a key, and must not go into the body
            warn_ignored("extra_headers=", "give the model default_headers= instead")
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        return options

    def encode(self, request: Request, protocol: WireProtocol) -> bytes:
        return protocol.encode(request)

    def provider_headers(self, key: str | None) -> dict[str, str]:
        """The model's `default_headers` go over these."""
        if key:
            return {"authorization": f"Bearer {key}"}
        return {}

    # What the server can do

    @property
    def model_name(self) -> str:
        return self.model.model

    @property
    def profile(self) -> Profile:
        return self.profile_for(self.model.model)

    def profile_for(self, model: str) -> Profile:
        profile = self.listed_profile(model)
        if self.model.__profile__:
            return with_overrides(profile, self.model.__profile__)
        return profile

    def listed_profile(self, model: str) -> Profile:
        return profile_of(self.api, self.model.__provider__, model)

    def memory(self, model: str) -> Memory:
        """What the model's refusals have shown."""
        return memory_of(self.url, model)

    def describe_model(self) -> dict[str, object]:
        memory = self.memory(self.model.model)
        profile = with_habits(self.profile, memory.habits)
        options = self.options({})
        described = {
            "api": self.api_for_tools(profile, options),
            "refused_options": sorted(refused_by(profile, options) | memory.dropped),
            "max_input_tokens": options.get("num_ctx") or profile.max_input_tokens,
            "max_output_tokens": profile.max_output_tokens,
            "structured_output": profile.response_schema,
        }
        return {key: value for key, value in described.items() if value is not None}

    def api_for_tools(self, profile: Profile, options: Options) -> str:
        return self.apis[0]

    def schema_support(self) -> SchemaSupport:
        profile = self.profile
        return SchemaSupport(
            profile.response_schema, profile.response_schema_with_tools, profile.json_mode, self.takes_schema
        )

    def takes_schema(self, schema: Schema) -> bool:
        return True

    async def describe_server(self, driver: Driver) -> Server:
        profile = self.profile
        name = f"{self.model.model} {await self.model_family(driver)}".strip()
        return Server(name, json_schema=profile.response_schema, grammar=profile.grammar, logprobs=profile.logprobs)

    async def model_family(self, driver: Driver) -> str:
        """What the server tells of the model, whose name may be any alias."""
        return ""

    # When it goes wrong

    async def check(self, driver: Driver, request: Request, response: Response | None) -> None:
        """Runs before a request is sent, and again on the head of a good response, before any of it is shown."""

    def may_change_api(self) -> bool:
        """Whether a refusal that names another API may send the request there."""
        return False

    def amend(self, request: Request, error: ModelError) -> Request | None:
        """A request that avoids an error which says nothing about the model's habits."""
        # Signatures are bound to a model, an account and the history before them, and any of these may change
        is_stale = error.status in (400, 422) and request.replay and _STALE_REPLAY.search(str(error))
        if is_stale and any(map(request.replay_of, request.messages)):
            return replace(request, replay=False)
        return None

    def advice(self, kind: type[ModelError], reason: str) -> str:
        """What to do about an error of this kind. `reason` is in the provider's words."""
        from toolbind.models.providers.failures import usual_advice

        return usual_advice(kind, self.model.model, PROVIDERS[self.key_owner].key_variables[0])

    # Where to go, and with which key

    @property
    def url(self) -> str:
        model = self.model
        return str(model.base_url or model.__environment_url__ or PROVIDERS[model.__provider__].url)

    @property
    def key_owner(self) -> str:
        """Whose variable holds the key. Another provider's host gets only that provider's key."""
        # Setting OPENAI_BASE_URL beside OPENAI_API_KEY is the usual way to name a compatible host, with its own key
        if not self.model.base_url:
            return self.model.__provider__
        return owner_of(self.url) or self.model.__provider__

    def key_source(self) -> KeySource:
        model = self.model
        owner = self.key_owner
        source = model.api_key or model.__environment_keys__.get(owner) or _key_in_environment(owner)
        if not source and self._needs_key():
            variable = PROVIDERS[owner].key_variables[0]
            raise AuthenticationError(f"There is no key for {model.model}. Set {variable}, or pass api_key=.")
        return source

    async def endpoint(self, driver: Driver) -> Endpoint:
        """Built once, and again when a field changes or a key function gives a new key."""
        model = self.model
        built = model.__endpoint__
        source = built.key_source if built else self.key_source()
        key: Key = await driver.call(source) if callable(source) else source
        headers_and_query = (dict(model.default_headers or {}), dict(model.default_query or {}))
        if built and reveal(built.key) == reveal(key) and built.headers_and_query == headers_and_query:
            return built.endpoint
        endpoint = Endpoint(
            self.url,
            self._headers(reveal(key)),
            timeout=model.timeout,
            query=model.default_query,
            proxy=model.proxy,
            client=model.http_client,
            async_client=model.http_async_client,
        )
        model.__endpoint__ = _BuiltEndpoint(endpoint, source, Secret(reveal(key) or ""), headers_and_query)
        return endpoint

    def _headers(self, key: str | None) -> dict[str, str]:
        return {**self.provider_headers(key), **(self.model.default_headers or {})}

    def _needs_key(self) -> bool:
        """A provider's own host does, unless some header already holds a credential."""
        if owner_of(self.url) is None:
            return False
        return not any(re.search("(?i)auth|key", name) for name in self._headers(None))


def _key_in_environment(provider: str) -> KeySource:
    return hide(from_environment(*PROVIDERS[provider].key_variables))
