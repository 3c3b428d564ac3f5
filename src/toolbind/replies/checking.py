"""Checks one call's name and arguments. It comes out as a whole call, perhaps repaired, or as an invalid one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from toolbind.errors import ToolArgumentsError
from toolbind.messages.calls import AnyCall, InvalidToolCall
from toolbind.messages.types import BaseMessage
from toolbind.replies.tool_names import OfferedTools
from toolbind.tools.coerce import MAX_DEPTH, fit_arguments
from toolbind.util.values import JsonObject, strict_json, to_json

MAX_CHARS = 2_000_000  # Of anything that needs a repair, or a search for calls
MAX_ARGUMENT_CHARS = 16_000_000
TOO_LONG = f"it is not a well-formed call, and at over {MAX_CHARS:,} characters too long to repair"
NAMELESS = "unknown_tool"  # Servers refuse a history in which a call has no name

# It does not quote the tag, which would then stand in the model's input, and pass for data the next time
_LEAKED_TAG = "a value holds a closing tag of the call's own markup; send the value without it"
_CALLS_WITH_HINTS = 8  # Finding a similar name is slow, so only a reply's first calls get one


class CallChecker:
    """Gathers the calls of one reply in `calls`, and a note on each repair in `repairs`."""

    __slots__ = ("calls", "history", "may_repair", "repairs", "tools")

    def __init__(self, tools: OfferedTools, may_repair: bool, history: Sequence[BaseMessage] = ()) -> None:
        self.history = history
        self.tools = tools
        self.may_repair = may_repair
        self.calls: list[AnyCall] = []
        self.repairs: list[str] = []

    def check(self, name: object, arguments: object, call_id: str | None = None) -> AnyCall:
        """The call as the program would get it. The caller decides whether it goes into `calls`."""
        if not isinstance(name, str):
            name = ""
        if name not in self.tools.schemas:
            repaired_name = self._repair_name(name)
            if not repaired_name:
                error = self.tools.unknown_name_error(name, with_hint=len(self.calls) < _CALLS_WITH_HINTS)
                return invalid_call(name, arguments, error, call_id)
            name = repaired_name
        try:
            args = arguments if isinstance(arguments, dict) else self._parse_arguments(name, arguments)
            self._check_strings(_strings_within_limits(args), args)
        except ValueError as error:
            return invalid_call(name, arguments, str(error), call_id)
        if self.may_repair:
            args = self._fit_to_schema(name, args)
        return {"name": name, "args": args, "id": call_id, "type": "tool_call"}

    def refuse(self, name: str | None, arguments: object, error: str, call_id: str | None = None) -> None:
        self.calls.append(invalid_call(name, arguments, error, call_id))

    def _repair_name(self, written: str) -> str | None:
        if not self.may_repair:
            return None
        name = self.tools.resolve(written)
        if name:
            self.repairs.append(f"read the name {written!r} as {name!r}")
        return name

    def _parse_arguments(self, name: str, arguments: object) -> JsonObject:
        """Raises `ValueError` with a reason for the model."""
        if isinstance(arguments, str) and len(arguments) > MAX_CHARS:
            raise ValueError(TOO_LONG)
        args = strict_object(arguments or "{}")
        if args is not None:
            return args
        if not self.may_repair:
            raise ValueError("its arguments are not one whole, valid JSON object")
        from toolbind.replies.arguments import read_arguments

        args = read_arguments(arguments)
        self.repairs.append(f"{name}: repaired the JSON of its arguments")
        return args

    def _check_strings(self, strings: list[str], parameters: Iterable[str]) -> None:
        """Raises `ValueError` for a value that a piece of markup has leaked into."""
        for value in strings:
            if "<" in value or "TOOL_" in value:  # Every closing tag has one of these
                from toolbind.replies.leaks import has_leaked_tag

                if has_leaked_tag(value, parameters, self.history):
                    raise ValueError(_LEAKED_TAG)

    def _fit_to_schema(self, name: str, args: JsonObject) -> JsonObject:
        """Arguments that cannot be made to fit stay as they are, and the tool says what is wrong with them."""
        schema = self.tools.schemas[name]
        try:
            args, notes = fit_arguments(args, schema, _read_sloppy_json)
        except ToolArgumentsError:
            from toolbind.replies.arguments import unwrap

            inner = unwrap(name, args, schema)
            if inner is None:
                return args
            args = self._fit_to_schema(name, inner)
            notes = ["took the arguments out of a wrapper"]
        for note in notes:
            self.repairs.append(f"{name}: {note}")
        return args


def invalid_call(name: str | None, arguments: object, error: str, call_id: str | None) -> InvalidToolCall:
    text = _as_text(arguments)
    return {"name": name or NAMELESS, "args": text, "id": call_id, "error": error, "type": "invalid_tool_call"}


def strict_object(arguments: object) -> JsonObject | None:
    """The arguments, if they are a dict or exactly the JSON of one."""
    if isinstance(arguments, str):
        try:
            arguments = strict_json(arguments)
        except ValueError:
            return None
    if isinstance(arguments, dict):
        return arguments
    return None


def _as_text(arguments: object) -> str | None:
    if arguments is None or isinstance(arguments, str):
        return arguments
    try:
        return to_json(arguments)
    except RecursionError:
        return None


def _read_sloppy_json(text: str) -> object:
    from toolbind.replies.repair import read_json

    return read_json(text)


def _strings_within_limits(args: JsonObject) -> list[str]:
    """Raises `ValueError` for arguments that are too large. It goes level by level, so no depth can overflow it."""
    level: Iterable[object] = args.values()
    strings = []
    size = 0
    for _ in range(MAX_DEPTH):
        next_level: list[object] = []
        for value in level:
            if isinstance(value, str):
                strings.append(value)
                size += len(value)
                continue
            size += 1
            if isinstance(value, dict):
                next_level += value.values()
            elif isinstance(value, list):
                next_level += value
        if size > MAX_ARGUMENT_CHARS:
            raise ValueError(f"its arguments are longer than {MAX_ARGUMENT_CHARS:,} characters")
        if not next_level:
            return strings
        level = next_level
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
