"""Learning from a refusal, for what the table in ../profiles.py does not know yet.

A refusal may name a tuning option, another API or another way to write the request. refusals.py reads that as a
`Lesson`, and the request is made again with it. Words can mislead, so a lesson is remembered, and the user warned, only
once the server has accepted a request with it. No lesson is tried twice for one request, which bounds the attempts.

The `Memory` belongs to a server and a model's name, not to an object. So it serves copies too, and is left behind
when either changes.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from toolbind.models.backend import Options
from toolbind.models.profiles import Habits
from toolbind.models.tuning import can_do_without, has_effect, without

MOST_MODELS = 256
MOST_OMISSIONS = 64  # For one model

_OF_REASONING = "think|reason|effort|output_config"  # As an option's name


class Omission(NamedTuple):
    """An option to leave out, in requests like the one that was refused."""

    option: str
    circumstances: str  # The protocol and the reasoning settings, on which most refusals depend
    value: str | None  # If only this one was refused
    beside: frozenset[str]  # The other options that the refusal named

    def applies_to(self, options: Options, circumstances: str) -> bool:
        if circumstances != self.circumstances or not can_do_without(self.option, options):
            return False
        return self.beside <= options.keys() and self.value in (None, value_of(self.option, options))


class Lesson(NamedTuple):
    name: str  # Of the option or the habit
    warning: str  # It follows the model's name
    habits: Habits | None = None
    omission: Omission | None = None
    drops_option: bool = False
    undoes: str | None = None  # The name of a lesson that this one shows to be wrong


class Memory:
    """What one model on one server has refused. Threads share it: at worst, a lesson is learned twice."""

    def __init__(self) -> None:
        self.habits = Habits()
        self.omissions: tuple[Omission, ...] = ()
        self.dropped: set[str] = set()  # The names of options
        self._warned: dict[str, object] = {}

    def warn_once(self, subject: str, text: str) -> None:
        mine = object()
        if self._warned.setdefault(subject, mine) is not mine:
            return
        try:
            warnings.warn(text, stacklevel=2)
        except Warning:  # A filter has made it an error, and so it must be one the next time too
            del self._warned[subject]
            raise


@lru_cache(MOST_MODELS)
def memory_of(server: str, model: str) -> Memory:
    return Memory()


class Learner:
    """Amends one request, by what is remembered and by what its own attempts show."""

    def __init__(self, memory: Memory, model: str) -> None:
        self._memory = memory
        self._model = model
        self.untested: list[Lesson] = []
        self.tried: set[str] = set()  # The names of lessons
        # Of the latest attempt
        self.protocol = ""
        self.sent: Options = {}
        self._wanted: Options = {}

    @property
    def habits(self) -> Habits:
        habits = self._memory.habits
        for lesson in self.untested:
            habits = habits | (lesson.habits or Habits())
        return habits

    def without_listed(self, options: Options, refused: Collection[str]) -> Options:
        """The options without those that the model's profile lists."""
        for name in refused:
            if can_do_without(name, options):
                if has_effect(name, options[name]):
                    self._memory.warn_once(name, f"{self._model} {left_out(name, options[name])}")
                options = without(name, options)
        return options

    def without_missing(self, options: Options, missing: Collection[str], protocol: str) -> Options:
        """The options without those that the API has no place for."""
        for name in missing:
            if can_do_without(name, options):
                if has_effect(name, options[name]):
                    self._memory.dropped.add(name)
                    api = f"the {protocol.title()} API"
                    self._memory.warn_once(
                        name, f"{self._model} is asked through {api}, which {left_out(name, options[name])}"
                    )
                options = without(name, options)
        return options

    def without_learned(self, options: Options, protocol: str) -> Options:
        """The options to send. The next refusal is taken to be of these."""
        self.protocol = protocol
        self._wanted = options
        omissions = self._memory.omissions
        if self.untested:
            omissions += tuple(lesson.omission for lesson in self.untested if lesson.omission)
        if omissions:
            circumstances = self.circumstances()
            for omission in omissions:
                if omission.option in options and omission.applies_to(self._wanted, circumstances):
                    if omission in self._memory.omissions:
                        warning = left_out(omission.option, options[omission.option])
                        self._memory.warn_once(omission.option, f"{self._model} {warning}")
                    options = without(omission.option, options)
        self.sent = options
        return options

    def try_out(self, lesson: Lesson) -> None:
        """Apply a lesson to the next attempts."""
        self.tried.add(lesson.name)
        self.untested = [earlier for earlier in self.untested if earlier.name != lesson.undoes]
        self.untested.append(lesson)

    def confirm(self) -> None:
        """The server has accepted the request."""
        memory = self._memory
        lessons = self.untested
        self.untested = []
        for lesson in lessons:
            if lesson.habits:
                memory.habits = memory.habits | lesson.habits
            if lesson.omission and lesson.omission not in memory.omissions:
                memory.omissions = (*memory.omissions, lesson.omission)[-MOST_OMISSIONS:]
            if lesson.drops_option:
                memory.dropped.add(lesson.name)
        for lesson in lessons:  # Last, since a filter may turn a warning into an error
            memory.warn_once(lesson.name, f"{self._model} {lesson.warning}")

    def circumstances(self) -> str:
        settings = {**self._wanted, **self._wanted.get("extra_body", {})}
        reasoning = sorted(f"{name}={value}" for name, value in settings.items() if re.search(_OF_REASONING, name))
        return f"{self.protocol} {reasoning}"


def value_of(name: str, options: Options) -> str:
    """Some servers can force a call but not a named one. None cares which name it is."""
    if name == "tool_choice" and options[name] not in ("auto", "required"):
        return "a name"
    return repr(options[name])


def left_out(name: str, value: object) -> str:
    """A warning, to follow the model's name."""
    if name == "tool_choice" and value != "auto":
        return "does not take a forced tool_choice, so it is left out. The model is now free to answer without a call."
    if name == "stop":
        return "does not take stop, so toolbind cuts the text itself. The tokens after the cut are still paid for."
    return f"does not take {name}, so it is left out."
