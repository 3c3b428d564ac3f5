"""Templates and the ways to combine runnables, each run on toolbind and on LangChain."""

import asyncio

import pytest
from support.oracle_names import langchain, plain

import toolbind
from toolbind import ChatPromptTemplate, PromptTemplate, ScriptedModel, StrOutputParser

cases = []
case = lambda function: cases.append(function) or function  # noqa: E731


def model(lib, *replies):
    return lib.GenericFakeChatModel(messages=iter(replies))


def flaky(lib, *errors):
    left = list(errors)

    def attempt(value):
        if left:
            raise left.pop(0)
        return value

    return lib.RunnableLambda(attempt)


def outcome(function, *args):
    try:
        return plain(function(*args))
    except Exception as error:
        return type(error)


@case
def text_template(lib):
    template = lib.PromptTemplate.from_template("{b:>4} {a!r} {{x}}")
    filled = template.invoke({"a": "{b}", "b": 2, "spare": 3})
    return template.input_variables, filled.to_string(), filled, (template + " {c}").input_variables


@case
def partial_variables(lib):
    template = lib.PromptTemplate(template="{a} {b}", input_variables=["b"], partial_variables={"a": lambda: "now"})
    return template.invoke("one").text, template.partial(b=1).format(), template.format(a=0, b=0)


@case
def chat_template(lib):
    parts = [{"type": "text", "text": "{q}"}, {"type": "image_url", "image_url": "data:{u}"}, "{q}"]
    history = lib.MessagesPlaceholder("h", n_messages=1)
    entries = [("system", "I am {me}"), history, ("placeholder", "{o}"), "{q}", lib.AIMessage("{raw}")]
    template = lib.ChatPromptTemplate([*entries, {"role": "assistant", "content": "{q}"}, ("user", parts)])
    values = {"me": "X", "h": ["old", ("ai", "{new}")], "q": "Q", "u": "U"}
    return template.input_variables, template.invoke(values), template.format(**values)


@case
def chat_templates_combine(lib):
    template = lib.ChatPromptTemplate.from_template("{a} {b}").partial(a=1) + [("ai", "{c}")] + "{d}"
    template.append(lib.MessagesPlaceholder(variable_name="rest", optional=True))
    return template.input_variables, template.format_messages(b=2, c=3, d=4)


@case
def a_lone_variable_needs_no_dict(lib):
    return lib.ChatPromptTemplate.from_messages([("system", "s"), lib.MessagesPlaceholder("m")]).invoke(["hi"])


@case
def errors(lib):
    template = lib.ChatPromptTemplate([("system", "{a}"), lib.MessagesPlaceholder("m")])
    bad_entries = [("robot", "x")], [("placeholder", "m")], ["{a"]
    return [outcome(template.invoke, input) for input in ({}, "x", {"a": 1, "m": "x"})] + [
        outcome(lib.ChatPromptTemplate, entries) for entries in bad_entries
    ]


@case
def chain(lib):
    chain = lib.ChatPromptTemplate.from_template("{q}") | model(lib, "a b", "c d", "e") | lib.StrOutputParser()
    return chain.invoke("x"), list(chain.stream({"q": "x"})), asyncio.run((chain | str.upper).ainvoke("x"))


@case
def async_stream(lib):
    async def collect():
        return [text async for text in (model(lib, "a b") | lib.StrOutputParser()).astream("x")]

    return asyncio.run(collect())


@case
def dicts_and_functions_in_a_chain(lib):
    first = {"a": lambda n: n + 1, "b": lib.RunnableLambda(str)} | lib.PromptTemplate.from_template("{a}{b}")
    return first.invoke(1).text, first.pipe(lambda value: value.text, len).batch([1, 10])


@case
def a_function_after_a_stream_gets_the_whole(lib):
    return list((model(lib, "a b") | lib.StrOutputParser() | (lambda text: [text])).stream("x"))


@case
def with_config(lib):
    def read(value, config):
        return config["configurable"], config["metadata"]["m"], sorted(config["tags"])

    bound = lib.RunnableLambda(read).with_config(tags=["a"], configurable={"x": 1, "y": 1}, metadata={"m": 1})
    return bound.invoke(0), bound.invoke(0, {"configurable": {"y": 2}, "tags": ["b"]})


@case
def config_reaches_a_nested_runnable(lib):
    inner = lib.RunnableLambda(lambda value, config: config["configurable"].get("x"))
    return lib.RunnableLambda(lambda value: inner.invoke(value)).invoke(0, {"configurable": {"x": 1}})


@case
def a_configured_parser_still_streams(lib):
    return list((model(lib, "a b") | lib.StrOutputParser().with_config(run_name="p")).stream("x"))


@case
def with_retry(lib):
    options = {"wait_exponential_jitter": False, "stop_after_attempt": 3, "retry_if_exception_type": (KeyError,)}
    scripts = [KeyError] * 2, [KeyError] * 3, [OSError]
    return [outcome(flaky(lib, *errors).with_retry(**options).invoke, 1) for errors in scripts]


@case
def with_fallbacks(lib):
    return (
        flaky(lib, KeyError).with_fallbacks([flaky(lib, OSError), lib.RunnableLambda(str)]).invoke(1),
        outcome(flaky(lib, KeyError).with_fallbacks([flaky(lib)], exceptions_to_handle=(OSError,)).invoke, 1),
        [
            chunk.content
            for chunk in flaky(lib, KeyError).with_fallbacks([model(lib, "a b")]).stream("x")
            if chunk.content
        ],
    )


@case
def when_all_fallbacks_fail(lib):
    return outcome(flaky(lib, KeyError).with_fallbacks([flaky(lib, OSError)]).invoke, 1)


@case
def batch(lib):
    divide = lib.RunnableLambda(lambda n: 6 // n)
    tagged = lib.RunnableLambda(lambda n, config: config["tags"])
    return (
        divide.batch([]),
        asyncio.run(divide.abatch([1, 2, 3], {"max_concurrency": 2})),
        [type(each) for each in divide.batch([1, 0], return_exceptions=True)],
        outcome(divide.batch, [1, 0]),
        tagged.batch([1, 2], [{"tags": ["a"]}, {"tags": ["b"]}]),
    )


@pytest.mark.parametrize("program", cases)
def test_same_as_langchain(program):
    assert plain(program(toolbind)) == plain(program(langchain))


@pytest.mark.parametrize("text", ["{a.__class__}", "{a[0]}", "{}", "{0}", "{a:{b.c}}", '{"key": 1}'])
def test_a_field_is_only_a_name(text):
    for build in (PromptTemplate.from_template, lambda text: ChatPromptTemplate([("user", [{"text": text}])])):
        with pytest.raises(ValueError, match="plain name"):
            build(text)


def test_template_languages_are_refused():
    with pytest.raises(ValueError, match="jinja2"):
        PromptTemplate.from_template("{{ a }}", template_format="jinja2")


def test_the_model_gets_exactly_the_template():
    model = ScriptedModel(["ok"])
    assert (ChatPromptTemplate([("system", "{self}"), "hi"]) | model | StrOutputParser()).invoke({"self": 1}) == "ok"
    assert [(message.type, message.content) for message in model.requests[0]] == [("system", "1"), ("human", "hi")]


@pytest.mark.parametrize("way", ["invoke", "stream"])
def test_a_fallback_is_given_the_error(way):
    from toolbind import RunnableLambda

    explain = RunnableLambda(lambda given: repr(given["why"]))
    chain = RunnableLambda(lambda given: given["order"]).with_fallbacks([explain], exception_key="why")
    assert "".join(getattr(chain, way)({})) == "KeyError('order')"
