"""Reads YAML as people mean it: text stays text, and whatever YAML would silently drop is refused."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from toolbind.evaluation.records import CasesError, Record

MAX_VALUES = 1_000_000

_NUMBER_SIGN = re.compile(r" +#\d")
# YAML 1.1 would read `no` as false, `0042` as 34, `12:30` as 750 and `2026-01-01` as a date
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """Takes an unquoted value for text, unless it is one of `_SCALARS`."""

    yaml_implicit_resolvers = {}


for _tag, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_yaml(text: str, path: Path) -> list[Record]:
    """A record for each document or, where a document is a list, for each of its items."""
    try:
        return list(_records(text, path))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise CasesError(f"{path}, line {line}: this is not valid YAML: {error.problem}. {_hint(text)}") from None
    except CasesError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise CasesError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None


def _records(text: str, path: Path) -> Iterator[Record]:
    loader = _Loader(text.rstrip("\x1a"))  # DOS's end of file
    while loader.check_node():
        document = loader.get_node()
        assert document is not None
        _check_document(document, text, path)
        nodes = document.value if isinstance(document, yaml.SequenceNode) else [document]
        for node in nodes:
            yield Record(node.start_mark.line + 1, loader.construct_document(node))


def _hint(text: str) -> str:
    position = text.find(":\xa0")
    if position < 0:
        return "Indent with spaces, and put text that has ': ' or starts with a symbol in quotes."
    line = len(text[: position + 1].splitlines())
    return f"Line {line} has a no-break space after a colon."


def _check_document(document: yaml.Node, text: str, path: Path) -> None:
    """Check every node. Aliases are followed and counted, since a few of them can stand for endless values."""
    waiting = [document]
    count = 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            _check_not_cut_by_comment(node, text, path)
            continue
        count += len(node.value)
        if count > MAX_VALUES:
            raise CasesError(f"{path} has more than {MAX_VALUES:,} values once its aliases are expanded.")
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, path)
            waiting += [value for _, value in node.value]
        else:
            waiting += node.value


def _check_not_cut_by_comment(node: yaml.ScalarNode, text: str, path: Path) -> None:
    """YAML would drop the end of an unquoted "order #12"."""
    is_unquoted = node.style is None
    if is_unquoted and node.value and _NUMBER_SIGN.match(text, node.end_mark.index):
        raise CasesError(f"{path}, line {node.end_mark.line + 1}: '#' starts a comment. Put the text in quotes.")


def _check_keys(mapping: yaml.MappingNode, path: Path) -> None:
    """Of a repeated key, YAML would keep only the last value."""
    seen = set()
    for key, _ in mapping.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise CasesError(f"{path}, line {line}: bad key.")
        if key.value in seen:
            raise CasesError(f"{path}, line {line}: {key.value!r} is given twice. Is a '-' missing?")
        seen.add(key.value)
