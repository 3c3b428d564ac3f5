"""From the request that a program wants to the one that a model takes, by its profile and by its refusals."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from toolbind.errors import ModelError
from toolbind.models.backend import Options
from toolbind.models.profiles import Profile, with_habits
from toolbind.models.protocols.request import Request
from toolbind.models.providers.decoding import WireProtocol
from toolbind.models.providers.lessons import Learner, Memory
from toolbind.models.tuning import refused_by

if TYPE_CHECKING:
    from toolbind.models.providers.failures import Failure


class Plan(NamedTuple):
    """A request as it will be sent, and where."""

    request: Request
    protocol: WireProtocol
    path: str


class Provider(Protocol):
    """Where a provider has a say. `HttpBackend` explains each."""

    def route(self, model: str, profile: Profile, options: Options, stream: bool) -> tuple[WireProtocol, str]: ...

    def wire_name(self, model: str) -> str: ...

    def options_missing_in(self, protocol: WireProtocol) -> Collection[str]: ...

    def may_change_api(self) -> bool: ...

    def amend(self, request: Request, error: ModelError) -> Request | None: ...


class Planner:
    """Plans each attempt at one request."""

    def __init__(self, provider: Provider, wanted: Request, memory: Memory, host: str) -> None:
        self._provider = provider
        self._wanted = wanted
        self._host = host
        self.learner = Learner(memory, wanted.model)
        self.own_stops: Sequence[str] = ()  # The stop sequences, if the latest plan does not send them

    def plan(self) -> Plan:
        provider = self._provider
        wanted = self._wanted
        learner = self.learner
        profile = with_habits(wanted.profile, learner.habits)
        options = learner.without_listed(wanted.options, refused_by(profile, wanted.options))
        protocol, path = provider.route(wanted.model, profile, options, wanted.stream)
        options = learner.without_missing(options, provider.options_missing_in(protocol), protocol.LABEL)
        options = learner.without_learned(options, protocol.LABEL)
        self.own_stops = () if "stop" in options else wanted.options.get("stop", ())

        wanted.source = f"{protocol.LABEL} {profile.provider} {self._host}"  # Threads store it, so its form is fixed
        name = provider.wire_name(wanted.model)
        request = Request(name, wanted.messages, options, wanted.stream, profile, wanted.source, wanted.replay)
        return Plan(request, protocol, path)

    def plan_after(self, error: ModelError, failure: Failure | None) -> Plan | None:
        """A plan that may avoid the error, if there is one. `failure` is what the server said, if it answered."""
        from toolbind.models.providers.refusals import lesson_in

        lesson = None
        if failure:
            lesson = lesson_in(failure, self.learner, self._provider.may_change_api())
        if lesson:
            self.learner.try_out(lesson)
            return self.plan()
        amended = self._provider.amend(self._wanted, error)
        if amended is None:
            return None
        self._wanted = amended
        return self.plan()
