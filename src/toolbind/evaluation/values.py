"""Whether a value in a call is the one that a case names."""

from __future__ import annotations

import re
import unicodedata

CONTAINS = "$contains"  # `{"$contains": text}` stands for any string that has the text in it

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?\d{1,100}(\.\d+)?")


def is_same_value(wanted: object, given: object) -> bool:
    """The call has passed its schema, so a difference of type comes from how the case was typed."""
    if isinstance(wanted, dict) and wanted.keys() == {CONTAINS}:
        return isinstance(given, str) and _plain(str(wanted[CONTAINS])) in _plain(given)
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(is_same_value(value, given.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(is_same_value, wanted, given))
    if isinstance(wanted, str) and isinstance(given, str):
        return _plain(wanted) == _plain(given)
    return is_equal(_parse_scalar(wanted), _parse_scalar(given))


def is_equal(one: object, other: object) -> bool:
    """Unlike `==`, it tells `True` from 1."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def states(answer: str, fact: str) -> bool:
    """Whether the answer has the fact in it. A word may go on ("prices"), unless it is short. A number may not."""
    fact = _with_plain_numbers(_plain(fact))
    pattern = re.escape(fact)
    if _NUMBER.fullmatch(fact):
        pattern = r"(?<!\s-)(?<!^-)" + pattern.replace(r"\.", "[.,]")  # No other sign, but either decimal mark
    if fact[0].isdigit():
        pattern = rf"(?<!\d)(?<!\d[.,]){pattern}"
    if fact[-1].isdigit():
        pattern += r"(?![.,]?\d)"
    if re.match("[a-z]", fact):
        pattern = f"(?<![a-z]){pattern}"
    if re.fullmatch("[a-z]{1,3}", fact):
        pattern += "(?![a-z])"
    return re.search(pattern, _with_plain_numbers(_plain(answer))) is not None


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("’", "'").replace("−", "-").casefold().split())


def _with_plain_numbers(text: str) -> str:
    """7,773.50 as 7773.5."""
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    return re.sub(r"(?<=\d)\.\d+", lambda decimals: decimals[0].rstrip("0").rstrip("."), text)


def _parse_scalar(value: object) -> object:
    """The number or the boolean that a string spells. Anything else stays as it is."""
    if not isinstance(value, str):
        return value
    if not _NUMBER.fullmatch(value.strip()):
        return _BOOLEANS.get(value.lower(), value)
    if "." in value:
        return float(value)
    return int(value)
