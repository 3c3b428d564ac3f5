"""Threads that LangGraph left unfinished: each goes on with no effect repeated, or is listed."""

import operator
from contextlib import suppress
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel
from support.langgraph_threads import CONFIG, Killed, langgraph, model, move, outline, say, texts  # noqa: F401

import toolbind
from toolbind import Command

# ruff: noqa: F811

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")

PAY = ("pay", {"amount": 5})
MAIL = ("mail", {})
ASK = ("ask", {})
APPROVE = {"decisions": [{"type": "approve"}]}


class Log(TypedDict):
    log: Annotated[list, operator.add]


class Office:
    """Tools that note their effects. `pay` raises `trouble` after its effect, on LangGraph only."""

    def __init__(self):
        self.effects = []
        self.trouble = None

    def tools(self, lib):
        @lib.tool
        def pay(amount: float) -> str:
            """Pay."""
            self.effects.append(f"pay {amount:g}")
            if self.trouble and lib is not toolbind:
                raise self.trouble
            return "paid"

        @lib.tool
        def mail() -> str:
            """Send a mail."""
            self.effects.append("mail")
            return "sent"

        @lib.tool
        def ask() -> str:
            """Ask twice."""
            answers = lib.interrupt("first?") + lib.interrupt("second?")
            self.effects.append("asked")
            if self.trouble and lib is not toolbind:
                raise self.trouble
            return answers

        return [pay, mail, ask]

    def agent(self, *calls, middleware=lambda lib: [], **options):
        def build(lib, saver):
            chosen = {"middleware": middleware(lib), "checkpointer": saver, **options}
            return lib.create_agent(model(lib, *calls), self.tools(lib), **chosen)

        return build

    def react_agent(self, *calls, **options):
        def build(lib, saver):
            return lib.create_react_agent(model(lib, *calls), self.tools(lib), checkpointer=saver, **options)

        return build

    def graph(self, *calls, review=False, **options):
        """The loop built by hand, with its `ToolNode` under another name."""

        def build(lib, saver):
            chat = model(lib, *calls)
            graph = lib.StateGraph(lib.MessagesState)
            graph.add_node("chat", lambda state: {"messages": [chat.invoke(state["messages"])]})
            graph.add_node("review", lambda state: lib.interrupt("ok?") and None)
            graph.add_node("act", lib.ToolNode(self.tools(lib)))
            graph.add_edge("__start__", "chat").add_edge("review", "act").add_edge("act", "chat")
            paths = {"tools": "review" if review else "act", "__end__": "__end__"}
            graph.add_conditional_edges("chat", lib.tools_condition, paths)
            return graph.compile(saver, **options)

        return build


@pytest.fixture
def office():
    return Office()


def reviewed(lib):
    return [lib.HumanInTheLoopMiddleware({"pay": True})]


def start(move, build, *answers):
    graph = move.before(build)
    with suppress(Killed, OSError):
        graph.invoke(say("Go"), CONFIG, durability="sync")
        for answer in answers:
            graph.invoke(langgraph().Command(resume=answer), CONFIG, durability="sync")
    return graph


def outcomes(values):
    return [each.response_metadata.get("outcome", each.content) for each in values["messages"] if each.type == "tool"]


def asked(values):
    return [each.value for each in values["__interrupt__"]]


# Nodes


def questionnaire(ran):
    def build(lib, saver):
        def sibling(state):
            ran.append("sibling")
            return {"log": ["sibling"]}

        graph = lib.StateGraph(Log).add_node(sibling)
        graph.add_node("form", lambda state: {"log": [lib.interrupt("name?"), lib.interrupt("age?")]})
        return graph.add_edge("__start__", "form").add_edge("__start__", "sibling").compile(saver)

    return build


@pytest.mark.parametrize("keeps_task_paths", [True, False])
def test_earlier_answers_and_finished_siblings_are_kept(move, keeps_task_paths):
    ran = []
    old = move.before(questionnaire(ran))
    old.invoke({"log": []}, CONFIG)
    old.invoke(langgraph().Command(resume="Ana"), CONFIG)
    before = outline(old.get_state(CONFIG))
    if not keeps_task_paths:
        move.connect().execute("ALTER TABLE writes DROP COLUMN task_path")

    assert move.run().status == 0
    new = move.after(questionnaire(ran))
    assert outline(new.get_state(CONFIG)) == before
    assert new.invoke(Command(resume=31), CONFIG) == {"log": ["Ana", 31, "sibling"]}
    assert ran == ["sibling"]


def test_an_update_that_came_with_an_answer_needs_the_graph(move):
    build = questionnaire([])
    old = move.before(build)
    old.invoke({"log": []}, CONFIG)
    old.invoke(langgraph().Command(resume="Ana", update={"log": ["edit"]}), CONFIG)

    refused = move.run()
    assert refused.status == 1
    assert "Import again with FILE" in refused.out
    assert move.run(build=build).status == 0
    assert move.after(build).invoke(Command(resume=31), CONFIG) == {"log": ["edit", "Ana", 31, "sibling"]}


def test_a_failed_node_is_listed_and_runs_again(move):
    def build(lib, saver):
        graph = lib.StateGraph(Log).add_node("work", lambda state: {"log": [1 / (lib is toolbind)]})
        return graph.add_edge("__start__", "work").compile(saver)

    with pytest.raises(ZeroDivisionError):
        move.before(build).invoke({"log": []}, CONFIG)
    outcome = move.run()
    assert outcome.status == 3
    assert "The node 'work' failed with ZeroDivisionError" in outcome.out
    assert move.after(build).invoke(None, CONFIG) == {"log": [1]}


def test_a_node_that_the_named_graph_lacks_is_listed(move, office):
    move.before(questionnaire([])).invoke({"log": []}, CONFIG)
    outcome = move.run("--thread", "t", build=office.agent(), name=":graph_for_file")
    assert outcome.status == 3
    assert "the node 'form', which the graph lacks" in outcome.out


def test_the_results_of_tasks_inside_a_node_are_listed(move):
    from langgraph.func import task

    def build(lib, saver):
        graph = lib.StateGraph(Log)
        graph.add_node("work", lambda state: {"log": [task(lambda: 1)().result(), lib.interrupt("?")]})
        return graph.add_edge("__start__", "work").compile(saver)

    move.before(build).invoke({"log": []}, CONFIG)
    outcome = move.run()
    assert outcome.status == 3
    assert "@task" in outcome.out


@pytest.mark.parametrize("with_file", [True, False])
@pytest.mark.parametrize("keeps_state", [None, True])
def test_a_paused_subgraph_goes_on_where_it_was(move, with_file, keeps_state):
    ran = []

    def build(lib, saver):
        inner = questionnaire(ran)(lib, keeps_state)
        return lib.StateGraph(Log).add_node("inner", inner).add_edge("__start__", "inner").compile(saver)

    old = move.before(build)
    old.invoke({"log": []}, CONFIG)
    old.invoke(langgraph().Command(resume="Ana"), CONFIG)
    assert move.run(build=build if with_file else None).status == 0

    new = move.after(build)
    assert new.get_state(CONFIG, subgraphs=True).tasks[0].state.next == ("form",)
    assert new.invoke(Command(resume=31), CONFIG) == {"log": ["Ana", 31, "sibling"]}
    assert ran == ["sibling"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_agents_that_a_node_calls_in_turn_do_not_start_over(move, office):
    def build(lib, saver):
        mailer = office.agent(MAIL)(lib, None)
        payer = office.agent(PAY, middleware=reviewed)(lib, None)

        def both(state):
            return {"messages": [each.invoke(say("Work"))["messages"][-2].content for each in (mailer, payer)]}

        return lib.StateGraph(lib.MessagesState).add_node(both).add_edge("__start__", "both").compile(saver)

    start(move, build)
    move.run(build=build)
    result = move.after(build).invoke(Command(resume=APPROVE), CONFIG)
    assert texts(result) == ["Go", "sent", "paid"]
    assert office.effects == ["mail", "pay 5"]


class Form(BaseModel):
    name: str = ""


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_subgraph_is_found_again_by_an_input_that_is_a_model(move):
    def build(lib, saver):
        asking = lib.StateGraph(Form).add_node("ask", lambda state: {"name": lib.interrupt(state)})
        inner = asking.add_edge("__start__", "ask").compile()
        outer = lib.StateGraph(Form).add_node("call", lambda state: inner.invoke(state))
        return outer.add_edge("__start__", "call").compile(saver)

    move.before(build).invoke(Form(name="?"), CONFIG)
    assert move.run(build=build).status == 0
    assert move.after(build).invoke(Command(resume="Ana"), CONFIG) == {"name": "Ana"}


def test_an_agent_inside_a_tool_goes_on(move, office):
    def build(lib, saver):
        clerk = office.agent(MAIL, ASK)(lib, None)

        @lib.tool
        def delegate() -> str:
            """Ask the clerk."""
            return clerk.invoke(say("Work"))["messages"][-2].content

        return lib.create_agent(model(lib, ("delegate", {})), [delegate], checkpointer=saver)

    start(move, build)
    move.run(build=build)
    new = move.after(build)
    result = new.invoke(Command(resume="a"), CONFIG)
    while "__interrupt__" in result:
        result = new.invoke(Command(resume="a"), CONFIG)
    assert outcomes(result) == ["aa"]
    assert office.effects == ["mail", "asked"]


# Breakpoints


@pytest.mark.parametrize("kind, node", [("agent", "tools"), ("react_agent", "tools"), ("graph", "act")])
def test_calls_at_a_breakpoint_run_once(move, office, kind, node):
    build = getattr(office, kind)(PAY, MAIL, interrupt_before=[node])
    start(move, build)
    assert move.run(build=build).status == 0
    assert outcomes(move.after(build).invoke(None, CONFIG)) == ["paid", "sent"]
    assert sorted(office.effects) == ["mail", "pay 5"]


def test_a_breakpoint_is_taken_for_a_crash_until_it_is_named(move, office):
    build = office.graph(PAY, interrupt_before=["act"])
    start(move, build)
    unsure = move.run()
    assert unsure.status == 3
    assert "--breakpoint act" in unsure.out
    assert move.run("--breakpoint", "act").status == 0
    assert outcomes(move.after(build).invoke(None, CONFIG)) == ["paid"]


# Tools


@pytest.mark.parametrize("with_file", [True, False])
@pytest.mark.parametrize("trouble", [Killed(), OSError("The line dropped")], ids=repr)
@pytest.mark.parametrize("kind", ["agent", "react_agent", "graph"])
def test_a_call_that_may_have_run_is_listed_and_not_repeated(move, office, kind, trouble, with_file):
    office.trouble = trouble
    build = getattr(office, kind)(PAY)
    start(move, build)
    outcome = move.run(build=build if with_file else None)
    assert outcome.status == 3
    assert "pay (call-1-0)" in outcome.out
    assert outcomes(move.after(build).invoke(None, CONFIG)) == ["unknown"]
    assert office.effects == ["pay 5"]


def test_new_input_does_not_call_a_crashed_call_rejected(move, office):
    office.trouble = Killed()
    start(move, office.agent(PAY))
    move.run()
    assert outcomes(move.after(office.agent()).invoke(say("Well?"), CONFIG)) == ["unknown"]


def test_a_call_that_was_killed_after_its_answer_is_not_asked_about_again(move, office):
    office.trouble = Killed()
    build = office.agent(ASK)
    start(move, build, "a", "b")
    assert move.run(build=build).status == 3
    new = move.after(build)
    assert new.get_state(CONFIG).interrupts == ()
    assert outcomes(new.invoke(None, CONFIG)) == ["unknown"]
    assert office.effects == ["asked"]


@pytest.mark.parametrize("kind", ["agent", "react_agent"])
def test_a_tool_goes_on_at_its_question_beside_a_finished_call(move, office, kind):
    build = getattr(office, kind)(ASK, MAIL)
    start(move, build, "a")
    assert move.run(build=build).status == 0
    assert outcomes(move.after(build).invoke(Command(resume="b"), CONFIG)) == ["ab", "sent"]
    assert office.effects == ["mail", "asked"]


def test_the_update_of_a_finished_call_is_kept(move, office):
    def build(lib, saver):
        @lib.tool
        def note() -> lib.Command:
            """Take a note."""
            office.effects.append("note")
            return lib.Command(update={"log": ["noted"], "messages": [lib.ToolMessage("ok", tool_call_id="call-1-0")]})

        class State(lib.AgentState):
            log: Annotated[list, operator.add]

        chat = model(lib, ("note", {}), ASK)
        return lib.create_agent(chat, [note, *office.tools(lib)], state_schema=State, checkpointer=saver)

    start(move, build, "a")
    assert move.run(build=build).status == 0
    assert move.after(build).invoke(Command(resume="b"), CONFIG)["log"] == ["noted"]
    assert office.effects == ["note", "asked"]


def test_without_the_graph_a_tool_asks_its_questions_anew(move, office):
    build = office.agent(ASK, MAIL)
    start(move, build, "a")
    assert move.run().status == 3
    assert asked(move.after(build).invoke(Command(resume="b"), CONFIG)) == ["first?"]
    assert office.effects == ["mail"]


@pytest.mark.parametrize("with_file", [True, False])
def test_the_calls_beside_a_question_in_one_tool_node_are_not_repeated(move, office, with_file):
    build = office.graph(MAIL, ASK)
    start(move, build)
    assert move.run(build=build if with_file else None).status == 3
    assert outcomes(move.after(build).invoke(Command(resume="a"), CONFIG)) == ["unknown", "unknown"]
    assert office.effects == ["mail"]


def test_a_review_node_of_the_program_holds_no_call_back(move, office):
    build = office.graph(PAY, MAIL, review=True)
    start(move, build)
    assert move.run(build=build).status == 0
    assert outcomes(move.after(build).invoke(Command(resume=True), CONFIG)) == ["paid", "sent"]


# HumanInTheLoopMiddleware


@pytest.mark.parametrize(
    "decision, effects",
    [
        ({"type": "approve"}, ["mail", "pay 5"]),
        ({"type": "reject"}, ["mail"]),
        ({"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 2}}}, ["mail", "pay 2"]),
    ],
)
def test_a_review_is_decided_as_before(move, office, decision, effects):
    build = office.agent(MAIL, PAY, middleware=reviewed)
    (review,) = start(move, build).get_state(CONFIG).interrupts
    assert move.run(build=build).status == 0

    new = move.after(build)
    assert [each.value for each in new.get_state(CONFIG).interrupts] == [review.value]
    assert texts(new.invoke(Command(resume={"decisions": [decision]}), CONFIG))[-1] == "I have read 4"
    assert office.effects == effects


def test_a_reviewed_call_waits_even_if_the_middleware_is_gone(move, office):
    start(move, office.agent(PAY, middleware=reviewed))
    move.run()
    assert "__interrupt__" in move.after(office.agent(PAY)).invoke(None, CONFIG)
    assert office.effects == []


def test_a_review_that_was_decided_just_before_a_crash_is_listed(move, office):
    build = office.agent(PAY, middleware=reviewed)
    old = start(move, build)
    paused_at = old.get_state(CONFIG).config["configurable"]["checkpoint_id"]
    old.invoke(langgraph().Command(resume=APPROVE), CONFIG)
    for table in ("checkpoints", "writes"):
        move.connect().execute(f"DELETE FROM {table} WHERE checkpoint_id > ?", (paused_at,))

    assert "Its review was decided" in move.run(build=build).out
    assert "__interrupt__" in move.after(build).invoke(None, CONFIG)
    assert office.effects == ["pay 5"]


def test_a_hook_that_follows_the_review_still_runs(move, office):
    def middleware(lib):
        @lib.after_model
        def audit(state, runtime):
            office.effects.append("audit")

        return [audit, *reviewed(lib)]

    build = office.agent(PAY, middleware=middleware)
    start(move, build)
    assert move.run(build=build).status == 3
    new = move.after(build)
    new.invoke(None, CONFIG)
    assert office.effects == ["audit"]
    assert outcomes(new.invoke(Command(resume=APPROVE), CONFIG)) == ["paid"]


def test_a_review_of_each_call_is_asked_again(move, office):
    def middleware(lib):
        if lib is toolbind:
            return reviewed(lib)
        return [lib.HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")]

    build = office.agent(PAY, middleware=middleware)
    start(move, build)
    assert move.run(build=build).status == 3
    assert "__interrupt__" in move.after(build).invoke(Command(resume={"type": "reject"}), CONFIG)
    assert office.effects == []


def test_a_thread_that_ended_after_a_review_takes_an_update(move, office):
    build = office.agent(PAY, middleware=reviewed)
    start(move, build, APPROVE)
    assert move.run().status == 0
    new = move.after(build)
    new.update_state(CONFIG, {"messages": [toolbind.AIMessage("PS")]})
    assert texts(new.get_state(CONFIG).values)[-1] == "PS"
