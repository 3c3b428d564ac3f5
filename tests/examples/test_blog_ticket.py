import asyncio
import json
import os
import subprocess
import sys
from datetime import date, timedelta

import pytest
from support.examples import EXAMPLES, call, load_example, thread
from support.jira import JiraServer, failure, shown
from support.server import Reply, Server, calls, text

from toolbind import AIMessage, Command, ResumeError, ScriptedModel, SqliteSaver

POST = {"title": "Año nuevo", "content": "Hola *mundo*", "date": "25 de diciembre de 2026", "slug": "¡Año Nuevo!"}
DRAFT = {**POST, "date": "2026-12-25", "slug": "ano-nuevo"}
SAVE_ALL = [call(f"save_{field}", **{field: value}) for field, value in POST.items()]
FILE = call("file_ticket")


class Chat:
    """Each step gives the model's replies. Once they are used up, it claims success."""

    def __init__(self, monkeypatch, **environment):
        self.replies = []
        self.model = ScriptedModel(lambda messages: self.replies.pop(0) if self.replies else "All done!")
        names = load_example("blog_ticket", monkeypatch, self.model, **environment)
        self.graph, self.tracker = names["graph"], names["tracker"]
        self.tracker.search_for = 0

    def send(self, input, *replies, user="1"):
        self.replies += replies
        state = self.graph.invoke({"messages": input} if isinstance(input, str) else input, thread(user))
        self.asked, self.said = state.get("__interrupt__", []), state["messages"][-1].text
        self.results = [message.text for message in state["messages"] if message.type == "tool"]
        self.draft = {field: value for field, value in state["draft"].items() if field != "id"}
        return self

    def answer(self, answer, *replies):
        (asked,) = self.asked
        return self.send(Command(resume={asked.id: answer}), *replies)

    @property
    def preview(self):
        (asked,) = self.asked
        return {field: asked.value["preview"][field] for field in POST}


@pytest.fixture
def site():
    with JiraServer() as server:
        yield server


@pytest.fixture
def chat(site, monkeypatch):
    return Chat(monkeypatch, **site.environment)


@pytest.mark.parametrize("cloud", [True, False])
def test_a_post_is_collected_approved_and_filed(monkeypatch, cloud):
    with JiraServer(cloud) as site:
        chat = Chat(monkeypatch, **site.environment)
        for save in SAVE_ALL:
            assert chat.send("Here is a field", save).said == "All done!"
        assert chat.send("File it", FILE).preview == DRAFT
        assert site.requests == []
        assert chat.answer(True).said.endswith(f"{site.url}/browse/BLOG-1")
        assert site.issues[0]["summary"] == "Año nuevo"
        assert shown(site.issues[0]["description"]) == "Date: 2026-12-25\nSlug: ano-nuevo\n\nHola *mundo*"
        assert chat.draft == {}
        assert not chat.send("File it again", FILE).asked
        assert "BLOG-2" in chat.send("Another post", SAVE_ALL, FILE).answer(True, FILE).said


def test_no_ticket_while_a_field_is_missing(chat, site):
    chat.send("File it", [*SAVE_ALL[:2], FILE])
    assert chat.asked == []
    assert chat.said == "Not filed. Still missing: date, slug."
    assert site.requests == []
    assert chat.results[0] == 'Saved the title "Año nuevo". Still missing: date, slug.'
    assert "is empty" in chat.send("Slug", call("save_slug", slug=" ")).results[-1]


def test_an_approval_does_not_count_once_a_field_is_gone(chat, site):
    chat.send("All", SAVE_ALL[:3]).send("More", SAVE_ALL[3], FILE)
    chat.send(Command(resume={chat.asked[0].id: True}, update={"draft": {"title": ""}}))
    assert chat.said == "Not filed. Still missing: title."
    assert site.requests == []


def test_a_draft_can_come_with_the_input(chat):
    assert "BLOG-1" in chat.send({"messages": "File this", "draft": DRAFT}, FILE).answer(True).said


def test_two_users_never_mix(chat):
    chat.send("Mine", SAVE_ALL[:2], user="ana")
    assert chat.send("Mine", SAVE_ALL[2:], FILE, user="bo").draft.keys() == {"date", "slug"}
    assert not chat.asked


@pytest.mark.parametrize("place", [0, 1, 2])
def test_saving_and_filing_in_one_reply_files_the_new_draft(chat, site, place):
    reply = [call("save_title", title="First"), call("save_title", title="Second")]
    reply.insert(place, FILE)
    assert chat.send("All", SAVE_ALL).send("Change and file", reply).preview == {**DRAFT, "title": "Second"}
    asyncio.run(chat.graph.ainvoke(Command(resume={chat.asked[0].id: True}), thread()))
    assert [issue["summary"] for issue in site.issues] == ["Second"]


CUT_OFF = {"name": "save_title", "args": '{"title": "Ne', "id": "a", "error": "cut off"}


@pytest.mark.parametrize(
    "reply",
    [
        [FILE, call("save_date", date="03/04/2027")],
        [call("save_title"), FILE],
        AIMessage(tool_calls=[{**FILE, "id": "b"}], invalid_tool_calls=[CUT_OFF]),
    ],
)
def test_a_change_that_fails_stops_the_filing(chat, site, reply):
    chat.send("All", SAVE_ALL).send("Change and file", reply)
    assert chat.asked == []
    assert chat.draft == DRAFT
    assert site.requests == []
    assert chat.said == "Not filed: a change to the draft was not saved."


def test_two_calls_to_file_in_one_reply_make_one_ticket(chat, site):
    assert "BLOG-1" in chat.send("All", [*SAVE_ALL, FILE, FILE]).answer(True).said
    assert site.creates == 1


def test_a_change_needs_a_new_approval(chat, site):
    (old,) = chat.send("All", SAVE_ALL, FILE).asked
    chat.send("Wait, change the title", call("save_title", title="New"), FILE)
    with pytest.raises(ResumeError):
        chat.send(Command(resume={old.id: True}))
    chat.send(Command(resume={chat.asked[0].id: True}, update={"draft": {"slug": "sneaked-in"}}))
    assert chat.preview == {**DRAFT, "title": "New", "slug": "sneaked-in"}
    assert "rejected" in chat.answer(False).said
    assert site.requests == []
    assert chat.draft["title"] == "New"


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (failure(400, customfield_1="Team is required."), "customfield_1: Team is required"),
        (failure(401), "JIRA_API_TOKEN"),
        (failure(429, headers={"retry-after": 9}), "Try again in 9 s"),
    ],
)
def test_jiras_errors_reach_the_user_and_the_draft_is_kept(chat, site, reply, told):
    site.instead.append(reply)
    assert told in chat.send("All", SAVE_ALL, FILE).answer(True).said
    assert chat.draft == DRAFT
    assert "BLOG-1" in chat.send("Try again", FILE).answer(True).said
    assert len(site.issues) == 1


def test_after_an_unknown_outcome_no_yes_files_it_twice(chat, site):
    site.after.append(Reply(cut=True))
    site.lag = 1000
    assert "outcome unknown" in chat.send("All", SAVE_ALL, FILE).answer(True).said
    assert chat.send("New title", call("save_title", title="New")).draft == DRAFT
    for habit in (True, "yes"):
        assert "NO TICKET" in chat.send("Try again", FILE).asked[0].value
        assert "outcome unknown" in chat.answer(habit).said
    assert chat.send("Try again", FILE).send("Just do it", FILE).asked
    site.lag = 0
    assert "BLOG-1" in chat.send("And now?", FILE).said
    assert site.creates == 1
    assert chat.draft == {}


def test_a_user_who_has_checked_can_file_again(chat, site):
    site.instead.append(Reply(cut=True))
    chat.send("All", SAVE_ALL, FILE).answer(True, FILE)
    assert chat.answer("no ticket", FILE).preview == DRAFT
    assert "BLOG-1" in chat.answer(True).said
    assert len(site.issues) == 1


APPROVE = """
import sys
from blog_ticket import graph
from toolbind import Command, SqliteSaver
graph.checkpointer = SqliteSaver.from_conn_string(sys.argv[1])
config = {"configurable": {"thread_id": "1"}}
(asked,) = graph.invoke({"messages": "Here is my post"}, config)["__interrupt__"]
graph.invoke(Command(resume={asked.id: True}), config)
"""


@pytest.mark.slow
@pytest.mark.parametrize("then", [None, "Did it work?"], ids=["resumed", "new message"])
def test_a_process_killed_during_the_create_leaves_one_ticket(chat, site, tmp_path, then):
    def kill(request):
        child.kill()
        child.wait()
        return Reply(cut=True)

    site.after.append(kill)
    site.lag = 1000
    with Server(calls(*((each["name"], each["args"]) for each in [*SAVE_ALL, FILE])), text("Done")) as model:
        settings = {"TOOLBIND_MODEL": "openai:mock", "OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "test"}
        environment = {**os.environ, **settings, "PYTHONPATH": str(EXAMPLES)}
        child = subprocess.Popen([sys.executable, "-c", APPROVE, tmp_path / "db"], env=environment)
        assert child.wait() != 0
    assert site.creates == 1
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as chat.graph.checkpointer:
        chat.send(then, FILE)
        assert "outcome unknown" in chat.results[-1]
        assert "NO TICKET" in chat.asked[0].value
        assert chat.draft == DRAFT
        site.lag = 0
        assert "BLOG-1" in chat.answer("I see it now").said
    assert site.creates == 1


def test_without_jira_it_writes_to_the_outbox_and_says_so(monkeypatch, tmp_path, capsys):
    (tmp_path / "out").write_text("in the way")
    chat = Chat(monkeypatch, BLOG_OUTBOX=tmp_path / "out")
    assert "JIRA_URL is not set" in capsys.readouterr().err
    assert "No ticket was written" in chat.send("All", SAVE_ALL, FILE).answer(True).said
    (tmp_path / "out").unlink()
    assert "outbox" in chat.send("Again", FILE).asked[0].value["preview"]["destination"]
    chat.answer(True)
    (ticket,) = (tmp_path / "out").iterdir()
    assert chat.said == f"Filed in the local outbox, because Jira is not set up: {ticket}"
    assert json.loads(ticket.read_text(encoding="utf-8"))["summary"] == "Año nuevo"


def test_half_of_the_jira_settings_is_an_error(monkeypatch, site):
    with pytest.raises(ValueError, match="JIRA_API_TOKEN"):
        Chat(monkeypatch, JIRA_URL=site.url)


@pytest.mark.parametrize("passed", ["03/04/2027", "2027-03-04", "3 de abril de 2027"])
def test_an_ambiguous_date_is_asked_back_even_if_the_model_guesses(chat, passed):
    chat.send("Publish on 03/04/2027.", call("save_date", date=passed))
    assert "4 March 2027 or 3 April 2027" in chat.results[-1]
    assert chat.draft == {}
    assert chat.send("April", call("save_date", date="3 April 2027")).draft == {"date": "2027-04-03"}


def test_a_clear_date_is_saved_even_if_the_model_makes_it_ambiguous(chat):
    assert chat.send("Es el 3 de abril de 2027", call("save_date", date="03/04/2027")).draft == {"date": "2027-04-03"}


def test_dates_are_read_as_people_write_them(monkeypatch):
    read_date = load_example("post_fields", monkeypatch)["read_date"]
    christmas = "25/12/2026;12/25/2026;25-12-26;25.12.2026;2026-12-25;2026/12/25;2026-12-25T09:30:00Z;25 dic. 2026"
    christmas += ";25 de diciembre de 2026;el viernes 25 de Diciembre del 2026;Friday, December 25th, 2026 at 9 am"
    christmas += ";25-Dec-2026;the 25th of December 2026;２５/１２/２０２６"
    assert {read_date(each) for each in christmas.split(";")} == {date(2026, 12, 25)}
    assert read_date("04/04/2027") == date(2027, 4, 4)
    assert read_date("primero de mayo de 2027") == read_date("1º de mayo de 2027") == date(2027, 5, 1)
    assert read_date("Mañana") - read_date("today") == timedelta(1)
    for unclear in ("31/02/2026", "25 de diciembre", "December 2026", "next Friday", "25/12", "25/12/202", "9" * 5000):
        with pytest.raises(ValueError, match="not one whole date"):
            read_date(unclear)


def test_slugs_handle_accents(monkeypatch):
    make_slug = load_example("post_fields", monkeypatch)["make_slug"]
    slugs = {"¿Qué pasó, Begoña?": "que-paso-begona", "Straße_Łódź": "strasse-lodz", "/it's--ok/": "its-ok"}
    slugs |= {"../../etc": "etc", "새해 복": "새해-복", "Cafe\u0301 ❤️": "cafe"}
    assert {text: make_slug(text) for text in slugs} == slugs
    with pytest.raises(ValueError, match="no letters"):
        make_slug("!!!")
