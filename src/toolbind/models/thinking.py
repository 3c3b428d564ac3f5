"""The options `thinking` and `thinking_budget`, as llama.cpp takes them."""

from __future__ import annotations

from collections.abc import Mapping

from toolbind.models.backend import Options

# It ends the last thought. After a closing tag in mid-line, a model writes the next turn of the conversation
_END_OF_BUDGET = "…\n\n"


def check_thinking(thinking: object, budget: object) -> None:
    if thinking is not None and not isinstance(thinking, bool):
        raise ValueError(f"thinking must be True, False or None, not {thinking!r}.")
    if budget is not None and (type(budget) is not int or budget < 0):
        raise ValueError(f"thinking_budget must be a whole number of tokens, 0 or more, not {budget!r}.")


def has_thinking_options(options: Mapping[str, object]) -> bool:
    """A mapping under `thinking` is another server's own option."""
    return isinstance(options.get("thinking"), bool) or options.get("thinking_budget") is not None


def asks_for_thinking(options: Mapping[str, object]) -> bool:
    """A budget turns thinking on, unless the switch says otherwise."""
    if options.get("thinking") is False or options.get("thinking_budget") == 0:
        return False
    return has_thinking_options(options)


def for_llama_cpp(options: Options) -> Options:
    if not has_thinking_options(options):
        return options
    is_on = asks_for_thinking(options)
    options = dict(options)
    budget = options.pop("thinking_budget", None)
    check_thinking(options.pop("thinking", None), budget)
    # Templates differ in the name of their switch
    switches = {"enable_thinking": is_on, "thinking": is_on}
    options["chat_template_kwargs"] = switches | (options.get("chat_template_kwargs") or {})
    if is_on and budget:
        options["thinking_budget_tokens"] = budget
        options.setdefault("reasoning_budget_message", _END_OF_BUDGET)
    return options
