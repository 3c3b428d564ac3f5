"""Calls with a tag for each value: Qwen's `<function=…>`, `<invoke name=…>`, and GLM's `<arg_key>`.

Values are not escaped, so they are read as text, and the tool's schema gives them their types afterwards. For the same
reason a value may hold a tag. So a closing tag ends a value only if the next tag of the call follows it, and a call is
refused on any sign that a value ends somewhere else.
"""

from __future__ import annotations

import re

from toolbind.replies.formats import TAG_PREFIXES, Calls, body, endings
from toolbind.replies.formats.value_types import ValueType
from toolbind.replies.repair import Cursor, Unreadable, add_member, read_json
from toolbind.replies.tool_names import OfferedTools
from toolbind.util.values import JsonObject

OPENERS = ("<function=", "<invoke name=", *(f"<{prefix}invoke name=" for prefix in TAG_PREFIXES))
_CLOSERS = ("</function>", "</invoke>", *(f"</{prefix}invoke>" for prefix in TAG_PREFIXES))

_PREFIX = f"(?:{'|'.join(map(re.escape, TAG_PREFIXES))})?"
_NAME = re.compile(r"""["']?(?P<name>[^\s"'<>{(\[,=]+)["']?\s*(?:>|(?:[(,=]|\[\])?\s*(?=\{))""")
_NOISE_AFTER_JSON = re.compile(r"[\s>);]*")
_PARAMETER = re.compile(
    rf"""<{_PREFIX}parameter(?:=| name=)["']?(?P<name>[^"'<>]+)["']?(?: string="(?P<is_string>true|false)")?>"""
)
_VALUE_END = re.compile(
    rf"</{_PREFIX}parameter>(?=\s*<(?:{_PREFIX}parameter|/{_PREFIX}(?:function|invoke|tool_call)>))"
    r"|(?=\n</function>)"  # The last value's closing tag may be missing
)
_GLM_KEY = re.compile(r"<arg_key>\s*(?P<name>[^<\s]+)\s*</arg_key>\s*<arg_value>")
_GLM_VALUE_END = re.compile(r"</arg_value>(?=\s*(?:<arg_key>|</tool_call>))")
_VALUE_TAG = re.compile(rf"(?P<closing></{_PREFIX}parameter>|</arg_value>)|<{_PREFIX}parameter[= ]|<arg_key>")

_UNCLEAR_END = "it is unclear where a value ends, since a tag is missing or stands inside one"


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    name = cursor.expect_match(_NAME, "a tool's name")["name"]
    if cursor.sees("{"):  # Llama 3.1 puts JSON in the same tag
        arguments = body.read_arguments(cursor)
        cursor.skip(_NOISE_AFTER_JSON)
        endings.expect_closer(cursor, *_CLOSERS, "<function>", reopener=marker)
        return [(name, arguments)]
    args: JsonObject = {}
    for tag in cursor.matches(_PARAMETER):
        add_member(args, tag["name"].strip(), _read_parameter(cursor, tag))
    if not cursor.sees("</tool_call>"):
        cursor.expect(*_CLOSERS)
    _refuse_late_closing_tag(cursor)
    return [(name, ValueType.of_arguments(name, tools).without_blanks(args))]


def read_glm_arguments(cursor: Cursor, name: str, tools: OfferedTools) -> JsonObject:
    """The `<arg_key>` and `<arg_value>` pairs, up to the call's closing tag."""
    args: JsonObject = {}
    for key in cursor.matches(_GLM_KEY):
        add_member(args, key["name"], _read_value(cursor, _GLM_VALUE_END))
    if not cursor.sees("</tool_call>"):
        cursor.fail("an argument")
    _refuse_late_closing_tag(cursor)
    return ValueType.of_arguments(name, tools).without_blanks(args)


def may_go_on(markup: str) -> bool:
    """Whether the tag that ends the markup could be a part of its last value, were the reply cut off there."""
    return markup.endswith(_CLOSERS) and _PARAMETER.search(markup) is not None


def _read_parameter(cursor: Cursor, tag: re.Match[str]) -> object:
    text = _read_value(cursor, _VALUE_END)
    if _ends_with_stray_tag(text, "parameter") or _ends_with_stray_tag(text, tag["name"]):
        raise Unreadable(_UNCLEAR_END)
    if tag["is_string"] == "true" or not text:
        return text
    if tag["is_string"] == "false":
        return read_json(text)
    # A template without that attribute sets a value on lines of its own
    line_break = "\r\n" if text.startswith("\r\n") else "\n"
    return text.removeprefix(line_break).removesuffix(line_break)


def _read_value(cursor: Cursor, end: re.Pattern[str]) -> str:
    text = cursor.until(end)
    if _PARAMETER.search(text) or "<arg_key>" in text:
        raise Unreadable(_UNCLEAR_END)
    return text


def _ends_with_stray_tag(text: str, name: str) -> bool:
    return text.rstrip().endswith(f"</{name}>") and f"<{name}" not in text


def _refuse_late_closing_tag(cursor: Cursor) -> None:
    """A value that is closed after its call's end shows that the end was a part of the value."""
    next_tag = _VALUE_TAG.search(cursor.text, cursor.position)
    if next_tag and next_tag["closing"]:
        raise Unreadable(_UNCLEAR_END)
