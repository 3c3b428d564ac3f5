"""What is run before a script: its functions, and what makes the sandbox's Python behave more like the real one."""

from __future__ import annotations

import ast
import builtins
import warnings
from collections.abc import Collection, Iterator

_FILENAME = "toolbind-script"
warnings.filterwarnings("ignore", module=_FILENAME)  # Such as for an invalid escape, which is the script's own affair

# The script shares these globals and may rebind a builtin, so the functions here use their own names for those.
# A function of the host's would count as called once the script waits for anything, so each is wrapped in a coroutine.
# Monty hands the host any object that it cannot convert as its repr, so arguments are checked while they have types
_ALWAYS = """
__type, __isinstance, __next, __iter, __list, __tuple, __dict = type, isinstance, next, iter, list, tuple, dict
__VALUES = ("NoneType", "bool", "int", "float", "str", "bytes", "date", "datetime", "time", "timedelta", "Decimal")
__VALUES += ("PosixPath",)
__SERIES = ("list", "tuple", "set", "frozenset", "range", "dict_keys", "dict_values", "dict_items")
__SERIES += ("deque", "map", "zip")

def __plain(value):
    kind = __type(value).__name__.split(".")[-1]
    if __isinstance(value, __dict):
        return {key: __plain(item) for key, item in value.items()}
    if kind in __SERIES or __isinstance(value, __tuple):
        return [__plain(item) for item in value]
    if kind == "coroutine" or (kind == "str" and "<coroutine object __when_awaited>" in value):
        raise TypeError("an argument holds a call that was not awaited")
    if kind not in __VALUES:
        raise TypeError("an argument must be a plain value, a list or a dict, not " + kind)
    return value

async def __when_awaited(number):
    return await __perform(number)

def next(items, *default):
    if not __isinstance(items, __list):
        return __next(items, *default)
    if items:  # A generator expression is a list here
        return items.pop(0)
    return __next(__iter(()), *default)
"""
_FUNCTION = """
def {name}(*args, **kwargs):
    return __when_awaited(__prepare({name!r}, __plain(args), __plain(kwargs)))
"""
# In a comprehension at the top level, Monty reads `id` in `for id in ids` as the builtin, unless a global has that name
_AS_GLOBAL = """
try:
    {name} = {name}
except NameError:
    pass
"""


def prelude_for(code: str, functions: Collection[str]) -> str:
    """Raises `ValueError` for a script that would not do what it says."""
    try:
        nodes = list(ast.walk(ast.parse(code, _FILENAME)))
    except SyntaxError as error:
        raise ValueError(f"Line {error.lineno}: {(error.text or '').strip()[:200]}\nSyntaxError: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError("It is nested too deeply.") from None
    for fault in _faults_in(nodes):
        raise ValueError(fault)
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    targets = [each for node in nodes if isinstance(node, ast.comprehension) for each in ast.walk(node.target)]
    shadowed = {each.id for each in targets if isinstance(each, ast.Name) and hasattr(builtins, each.id)}
    parts = [_FUNCTION.format(name=name) for name in functions if name in used]
    parts += [_AS_GLOBAL.format(name=name) for name in sorted(shadowed)]
    return "".join([_ALWAYS, *parts])


def _faults_in(nodes: list[ast.AST]) -> Iterator[str]:
    methods = {each for node in nodes if isinstance(node, ast.ClassDef) for each in node.body}
    coroutines = {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef) and node not in methods}
    coroutines -= {node.name for node in nodes if isinstance(node, ast.FunctionDef) and node not in methods}
    for node in nodes:
        match node:
            case ast.Expr(ast.Call(ast.Name(name))) if name in coroutines:
                yield f"Line {node.lineno}: {name}() is async, so it does nothing without await."
            case ast.GeneratorExp(element, loops):
                # Monty evaluates all of it at once, so `any(await …)` would make calls after the first success
                parts = [element, *(test for loop in loops for test in loop.ifs), *(loop.iter for loop in loops[1:])]
                if any(isinstance(each, ast.Await) for part in parts for each in ast.walk(part)):
                    yield f"Line {node.lineno}: a generator expression cannot await. Use a loop or a list."
