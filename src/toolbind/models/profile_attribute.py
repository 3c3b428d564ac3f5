"""`model.profile`: what is known of a model, as a dict that users read and override.

The backend works the dict out anew at each reading, so it follows the model's fields and what its requests have shown.
A model stores only the overrides.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self, TypeAlias

from toolbind.errors import did_you_mean
from toolbind.models.backend import Backend
from toolbind.models.profiles import Habits, Profile
from toolbind.models.tuning import TUNING_OPTIONS

Overrides: TypeAlias = Mapping[str, Any]

NO_OVERRIDES: Overrides = {}

_LIMITS = ("max_input_tokens", "max_output_tokens")
_SWITCHES = ("tool_calling", "structured_output", "tool_choice", "temperature")
# LangChain's other keys. They are kept for programs to read, and change no request
_DESCRIPTIVE = (
    *("name", "status", "release_date", "last_updated", "open_weights", "attachment", "cache", "tool_call_streaming"),
    *("text_inputs", "image_inputs", "image_url_inputs", "pdf_inputs", "audio_inputs", "video_inputs"),
    *("text_outputs", "image_outputs", "audio_outputs", "video_outputs", "image_tool_message", "pdf_tool_message"),
    *("reasoning_output", "reasoning_effort_levels", "reasoning_effort_default"),
    *("mid_conversation_system_messages", "mid_conversation_tools"),
)
_KEYS = ("api", "refused_options", *_LIMITS, *_SWITCHES, *_DESCRIPTIVE)
# What toolbind itself adds to a request, and the habits of a model that refuses it
_ADDED_OPTIONS = {"stream_options": Habits(stream_options=False), "include": Habits(encrypted_reasoning=False)}


class _Model(Protocol):
    __profile__: Overrides
    __lacks_native_tools__: bool

    def __backend__(self) -> Backend: ...


class ProfileAttribute:
    """A user's subclass may have used the name for something else. A value that is no profile is kept as it is."""

    def __get__(self, model: _Model | None, owner: type | None = None) -> dict[str, Any]:
        if model is None:
            raise AttributeError("profile")  # So that it is no default for a subclass's field of this name
        if "profile" in vars(model):
            own: dict[str, Any] = vars(model)["profile"]
            return own
        overrides = model.__profile__
        known = model.__backend__().describe_model()
        profile = {"tool_calling": not model.__lacks_native_tools__, **overrides, **known}
        profile.update((key, overrides[key]) for key in _LIMITS if key in overrides)
        return _LiveProfile(model, profile)

    def __set__(self, model: _Model, value: Overrides | None) -> None:
        is_profile = isinstance(value, Mapping) and not value.keys().isdisjoint(
            ("refused_options", *_LIMITS, *_SWITCHES)
        )
        if is_profile or type(model).__module__.startswith("toolbind."):
            set_overrides(model, value)
        else:
            vars(model)["profile"] = value


def set_overrides(model: _Model, overrides: Overrides | None) -> None:
    if overrides is not None and not isinstance(overrides, Mapping):
        raise TypeError(f"profile must be a dict such as {{'max_input_tokens': 32_000}}, not {overrides!r:.80}.")
    model.__profile__ = _checked(overrides or {}, model)
    vars(model).pop("profile", None)


class _LiveProfile(dict[str, Any]):
    """To set a key overrides it on the model, as it would if the model held this dict."""

    def __init__(self, model: _Model, profile: Overrides) -> None:
        super().__init__(profile)
        self._model = model

    def __setitem__(self, key: str, value: object) -> None:
        self.update({key: value})

    def __ior__(self, changes: Overrides) -> Self:  # type: ignore[override,misc]
        self.update(changes)
        return self

    def update(self, changes: Overrides | Iterable[tuple[str, object]] = (), /, **more: object) -> None:  # type: ignore[override]
        checked = _checked(dict(changes, **more), self._model)
        self._model.__profile__ = {**self._model.__profile__, **checked}
        super().update(checked)

    def setdefault(self, key: str, default: object = None, /) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def __reduce__(self) -> tuple[object, ...]:
        """A copy or a pickle is a plain dict, without the model and its key."""
        return dict, (dict(self),)


def with_overrides(profile: Profile, overrides: Overrides) -> Profile:
    """The table's profile as the user has corrected it."""
    habits = Habits()
    if overrides.get("max_input_tokens"):
        habits["max_input_tokens"] = overrides["max_input_tokens"]
    if overrides.get("max_output_tokens"):
        habits["max_output_tokens"] = overrides["max_output_tokens"]
    if overrides.get("api") == "chat":
        habits |= Habits(prefers_responses=False, needs_responses="never")
    elif overrides.get("api") == "responses" and profile.needs_responses == "never":
        habits |= Habits(has_responses=True, prefers_responses=True)
    # A profile that was read and given back must not claim more than the table does
    has_schemas = overrides.get("structured_output")
    if has_schemas not in (None, profile.response_schema):
        habits |= Habits(response_schema=bool(has_schemas), response_schema_with_tools=bool(has_schemas))

    refused = set(overrides.get("refused_options", profile.refused_options))
    for name in ("temperature", "tool_choice"):
        if overrides.get(name) is False:
            refused.add(name)
        elif overrides.get(name):
            refused.discard(name)
    habits["refused_options"] = frozenset(refused)
    if overrides.get("temperature") is False or "refused_options" in overrides:  # The user's word has no exceptions
        habits["samples_without_reasoning"] = False
    for name in refused & _ADDED_OPTIONS.keys():
        habits |= _ADDED_OPTIONS[name]
    return profile._replace(**habits)


def _checked(overrides: Overrides, model: _Model) -> dict[str, Any]:
    checked = dict(overrides)
    for key, value in overrides.items():
        if key not in _KEYS:  # As in LangChain, it is kept
            hint = did_you_mean(key, _KEYS)
            warnings.warn(f"A profile has no key {key!r}, so it has no effect.{hint}", stacklevel=3)
        elif key in _LIMITS and value is not None and (type(value) is not int or value < 1):
            raise ValueError(f"profile[{key!r}] must be a whole number above 0, not {value!r:.80}.")
        elif key in _SWITCHES and not isinstance(value, bool | None):
            raise ValueError(f"profile[{key!r}] must be True or False, not {value!r:.80}.")
    if "api" in overrides:
        apis = model.__backend__().apis
        if overrides["api"] not in apis:
            raise ValueError(f"profile['api'] must be {' or '.join(map(repr, apis))}, not {overrides['api']!r:.80}.")
    if "refused_options" in overrides:
        checked["refused_options"] = _checked_options(overrides["refused_options"])
    return checked


def _checked_options(names: object) -> list[str]:
    if not isinstance(names, list | tuple | set | frozenset):
        raise ValueError(f"profile['refused_options'] must be a list such as ['temperature'], not {names!r:.80}.")
    allowed = sorted([*TUNING_OPTIONS, *_ADDED_OPTIONS])
    for name in names:
        if name not in allowed:
            hint = did_you_mean(name, allowed)
            raise ValueError(f"{name!r} cannot be left out of a request.{hint} These can: {', '.join(allowed)}.")
    return sorted(names)
