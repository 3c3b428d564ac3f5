import asyncio
import re
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.examples import call, thread
from support.jira import EMAIL, TOKEN, JiraServer, failure, shown
from support.server import Reply, Server

from toolbind import Command, InMemorySaver, Jira, ScriptedModel, create_agent

MARKUP = (
    "h1. Big\n* *bold* _it_ -gone- +u+ ^s^ ~s~ ??c?? :) (y)\n# one\n\n||a|b| [~boss] !x.png! {code}\\\\ &amp; bq. ----"
)


@pytest.fixture(params=[True, False], ids=["cloud", "server"])
def either(request):
    with JiraServer(cloud=request.param) as server:
        yield server


@pytest.fixture
def site():
    with JiraServer() as server:
        yield server


def create(jira, summary="Title", description="Text", **options):
    return jira.create_issue(summary, description, **{"idempotency_key": "k", **options})


def test_an_issue_is_created_from_the_usual_variables(either, monkeypatch):
    for name, value in either.environment.items():
        monkeypatch.setenv(name, f" {value}\n")
    issue = create(Jira(), "Año\nnuevo", "Uno\r\ndos\n\n셋", labels=["blog"], fields={"priority": {"name": "Low"}})
    assert issue == {"key": "BLOG-1", "url": f"{either.url}/browse/BLOG-1"}
    (fields,) = either.issues
    assert fields["summary"] == "Año nuevo"
    assert shown(fields["description"]) == "Uno\ndos\n\n셋"
    assert fields["labels"][0] == "blog"
    assert fields["priority"] == {"name": "Low"}


def test_missing_settings_are_named():
    with pytest.raises(ValueError, match="Set JIRA_URL"):
        Jira()
    with pytest.raises(ValueError, match="Set JIRA_PROJECT"):
        Jira("https://jira.invalid", token=TOKEN)
    assert TOKEN not in repr(Jira("jira.invalid", token=TOKEN, project="A"))


def test_one_key_is_one_issue_in_sync_and_async_code(either):
    jira = either.client(issue_type="10001")
    first = asyncio.run(jira.acreate_issue("Title", idempotency_key="k"))
    assert first == create(jira) == jira.find_issue("k") == asyncio.run(jira.afind_issue("k"))
    assert create(jira, idempotency_key="other")["key"] == "BLOG-2"
    with pytest.raises(ValueError, match="idempotency_key"):
        create(jira, idempotency_key="")
    assert either.creates == 2


def test_markup_stays_text(either):
    create(either.client(), description=MARKUP)
    description = either.issues[0]["description"]
    assert shown(description) == MARKUP
    if not either.cloud:
        assert not re.search(r"[*_+^~#|\[\]{}!\\&?(-]|h1\.|bq\.|:\)", re.sub(r"&#\d+;", "", description))


def test_any_text_arrives_as_written(either):
    jira = either.client()

    @settings(max_examples=30)
    @given(st.text("a1 ñ한\n&#;{}[]\\*-?.h😀"))
    def check(text):
        either.issues.clear()
        create(jira, description=f"<{text}>")
        assert shown(either.issues[0]["description"]).split() == f"<{text}>".split()

    check()


def test_a_project_name_and_a_key_stay_text_in_jql():
    with JiraServer(project='A" OR project != "\\') as site:
        issue = create(site.client(), idempotency_key='" OR 1')
        assert site.client().find_issue('" OR 1') == issue


def test_a_401_names_the_settings_and_hides_the_token(either):
    with pytest.raises(Jira.Error, match=r"No issue was created\. Jira answered 401.*JIRA_API_TOKEN") as caught:
        create(either.client(token="wrong-0123456789"))
    assert "wrong-0123456789" not in str(caught.value)
    assert b64encode(f"{EMAIL}:wrong-0123456789".encode()).decode() not in str(caught.value)
    assert caught.value.status == 401
    assert either.issues == []


ANONYMOUS = {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}


@pytest.mark.parametrize(
    "answer",
    [
        failure(400, headers=ANONYMOUS, labels="Field 'labels' cannot be set."),
        failure(404, "No project could be found.", headers=ANONYMOUS),
        failure(400, project="valid project is required"),
    ],
    ids=["a field", "not found", "the project, with no header"],
)
def test_a_token_that_is_taken_for_no_login_is_named_whatever_jira_blames(site, answer):
    site.instead.append(answer)
    with pytest.raises(Jira.Error, match="Check JIRA_API_TOKEN"):
        create(site.client())


def test_a_search_that_finds_nothing_for_want_of_a_login_names_the_token(site):
    site.search_failures.append(Reply({"issues": []}, headers=ANONYMOUS))
    with pytest.raises(Jira.OutcomeUnknown, match="Check JIRA_API_TOKEN"):
        site.client().find_issue("key")


def test_a_400_gives_each_field_error(either):
    either.screen.remove("labels")
    with pytest.raises(Jira.Error, match=r"summary: Summary must be less than 255.*create screen") as caught:
        create(either.client(), "x" * 256)
    assert caught.value.fields.keys() == {"summary", "labels"}
    assert either.creates == 1
    assert either.issues == []


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (failure(429, headers={"retry-after": 7}), "Try again in 7 s"),
        (failure(403, headers={"x-authentication-denied-reason": "CAPTCHA_CHALLENGE"}), "login is blocked"),
        (failure(400, f"Bad token {TOKEN} \x1b[2J"), r"Bad token [hidden] \x1b[2J"),
        (Reply("<html>", 404), "JIRA_URL"),
    ],
)
def test_a_refusal_is_not_retried_and_a_later_try_makes_one_issue(site, reply, told):
    site.instead.append(reply)
    with pytest.raises(Jira.Error, match=re.escape(told)):
        create(site.client())
    assert site.creates == 1
    create(site.client())
    assert len(site.issues) == 1


@pytest.mark.parametrize("lost", [Reply(delay=2), Reply(cut=True), Reply("Bad gateway", 502), Reply("<html>")])
def test_a_lost_answer_is_found_by_its_label(either, lost):
    either.after.append(lost)
    either.lag = 3
    assert create(either.client(timeout=0.5, search_for=1.5))["key"] == "BLOG-1"
    assert either.creates == 1


def test_not_found_is_unknown_and_a_later_attempt_only_looks(either):
    either.after.append(Reply(cut=True))
    either.lag = 3
    for attempt in (1, 2):
        with pytest.raises(Jira.OutcomeUnknown, match="may have been created") as caught:
            create(either.client(), attempt=attempt)
        assert either.issues[0]["labels"][0] in str(caught.value)
    assert create(either.client(), attempt=3)["key"] == "BLOG-1"
    assert either.creates == 1


def test_a_failed_search_is_unknown_too_and_retry_after_is_obeyed(site):
    site.search_failures += [failure(429, headers={"retry-after": 600})]
    with pytest.raises(Jira.OutcomeUnknown, match="search for it failed: Jira answered 429"):
        site.client(search_for=30, cloud=True).find_issue("k")
    assert len(site.requests) == 1
    site.search_failures += [Reply({"issues": [{"key": "OTHER-1", "fields": {"labels": []}}]})]
    assert create(site.client())["key"] == "BLOG-1"


@pytest.mark.parametrize("cloud", [True, None])
def test_a_site_that_is_down_is_a_sure_failure_only_at_the_first_attempt(site, cloud):
    jira = site.client(cloud=cloud)
    site.always = Reply(status=503, headers={"retry-after": 0})
    if cloud:
        site.close()
    with pytest.raises(Jira.Error, match="No issue was created"):
        create(jira)
    with pytest.raises(Jira.OutcomeUnknown):
        create(jira, attempt=2)


@pytest.mark.parametrize("status", [302, 307])
def test_the_token_does_not_follow_a_redirect(site, status):
    with Server() as other:
        site.instead.append(Reply(status=status, headers={"location": f"{other.url}/rest/api/3/issue"}))
        with pytest.raises(Jira.Error, match="JIRA_URL"):
            create(site.client())
        assert other.requests == []


def agent_for(site, *replies):
    return create_agent(ScriptedModel(replies), [site.client().as_tool()], checkpointer=InMemorySaver())


def decide(agent, decision):
    (asked,) = agent.get_state(thread()).interrupts
    return agent.invoke(Command(resume={asked.id: decision}), thread())


ISSUE = call("create_jira_issue", summary="Fix it", description="Soon")


def test_the_tool_waits_for_approval(site):
    agent = agent_for(site, ISSUE, "Done", ISSUE, "Done")
    (asked,) = agent.invoke({"messages": "File it"}, thread())["__interrupt__"]
    assert asked.value["args"] == ISSUE["args"]
    assert "BLOG" in asked.value["preview"]
    assert site.requests == []
    result = asyncio.run(agent.ainvoke(Command(resume={asked.id: True}), thread()))
    assert "BLOG-1" in result["messages"][-2].content
    agent.invoke({"messages": "And one more of the same"}, thread())
    assert "BLOG-2" in decide(agent, True)["messages"][-2].content


def test_the_tool_only_looks_when_it_is_resumed_after_a_cancel(site):
    agent = agent_for(site, ISSUE, "Done")
    (asked,) = agent.invoke({"messages": "File it"}, thread())["__interrupt__"]

    async def cancel_during_the_create():
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        site.after.append(lambda request: loop.call_soon_threadsafe(task.cancel) and Reply(delay=5))
        await agent.ainvoke(Command(resume={asked.id: True}), thread())

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_during_the_create())
    site.lag = 1
    assert "outcome unknown" in agent.invoke(None, thread())["messages"][-2].content
    assert site.creates == 1


def test_the_tool_only_looks_when_the_model_repeats_an_unsettled_call(site):
    other = call("create_jira_issue", summary="Fix it now")
    agent = agent_for(site, ISSUE, ISSUE, other, ISSUE, "Done")
    site.after.append(Reply(cut=True))
    site.lag = 3
    agent.invoke({"messages": "File it"}, thread())
    previews = [decide(agent, each)["__interrupt__"][0].value["preview"] for each in (True, True, False)]
    assert "Nothing is created" in previews[0]
    assert "'Fix it', may exist already" in previews[1]
    assert "BLOG-1" in decide(agent, True)["messages"][-2].content
    assert site.creates == 1
