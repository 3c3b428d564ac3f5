"""Which earlier call of a `@task` a call continues, when its caller starts again.

The roster is a note in the ledger: by number, a digest of each call's arguments. A call continues the one with the same
arguments. But arguments may hold the time, so a call that matches none takes the lowest number that is still free.
"""

from __future__ import annotations

import warnings
from itertools import count
from weakref import WeakKeyDictionary

from toolbind.concurrency.drivers import Driver
from toolbind.runtime.children import Children
from toolbind.runtime.scope import Scope

_rosters: WeakKeyDictionary[Children, dict[str, TaskRoster]] = WeakKeyDictionary()


class TaskRoster:
    """The calls of one task, during one attempt of their caller."""

    def __init__(self, name: str, caller: Scope, path: str) -> None:
        self._name = name
        self._path = path
        self._lock = caller.children.lock
        self._ledger = caller.task.ledger
        self._key = f"tasks/{caller.key_of(path)}"
        note = self._ledger.read(self._key) if self._ledger else None
        self._listed: dict[int, str] = {int(number): arguments for number, arguments in (note or {}).items()}
        self._numbers_by_arguments: dict[str, list[int]] = {}
        for number, arguments in sorted(self._listed.items()):
            self._numbers_by_arguments.setdefault(arguments, []).append(number)
        self._claimed: set[int] = set()
        self._free_numbers = (number for number in count() if number not in self._claimed)

    @classmethod
    def of(cls, name: str, caller: Scope) -> TaskRoster:
        path = f"{caller.path}/task:{name}"
        with caller.children.lock:
            rosters = _rosters.setdefault(caller.children, {})
            if path not in rosters:
                rosters[path] = cls(name, caller, path)
            return rosters[path]

    def claim(self, arguments: str) -> int:
        with self._lock:
            matches = (each for each in self._numbers_by_arguments.get(arguments, ()) if each not in self._claimed)
            number = next(matches, None)
            if number is None:
                number = next(self._free_numbers)
            self._claimed.add(number)
        if self._listed.get(number, arguments) != arguments:
            warnings.warn(
                f"The task {self._name!r} was called with other arguments than before the run was resumed. It is taken "
                "for the same call, by its order. Make a value that changes, such as the time, inside a task.",
                stacklevel=4,
            )
        return number

    def path_of(self, number: int) -> str:
        return f"{self._path}#{number}"

    async def list_call(self, driver: Driver, number: int, arguments: str) -> None:
        if self._ledger and number not in self._listed:
            await self._ledger.write(driver, self._key, {str(number): arguments})
