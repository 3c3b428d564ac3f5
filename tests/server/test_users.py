"""Several users on one server."""

import logging
import re
import runpy
from types import SimpleNamespace

import httpx2
import pytest
from langgraph_sdk import Auth
from support.serving import TOKEN, Client, refusal, serving
from support.team import APPROVE, BANK, TEAM, bank_server, new_thread, refused, said, say, sdk_for, status_of, texts

from toolbind import InMemorySaver, SqliteSaver, create_app

SDK_AUTH = runpy.run_path(str(TEAM / "users.py"))["auth"]
SECRET = "hush-4817"


def by_function(request):
    name = request.headers.get("authorization", "").removeprefix("Bearer key-of-")
    return {"identity": name, "team": "sales"} if name in ("ann", "bob") else None


def auth_with(authenticate=by_function, **handlers):
    """A handler's keyword is its resource and its action, as in `threads_read`."""
    auth = Auth()
    auth.authenticate(authenticate)
    for name, result in handlers.items():
        resource, _, action = name.partition("_")

        async def handler(ctx, value, result=result):
            return result(ctx, value)

        auth.on(resources=None if resource == "all" else resource, actions=action or None)(handler)
    return auth


def stamp(ctx, value):
    value.setdefault("metadata", {})["owner"] = ctx.user.identity
    return own(ctx, value)


def own(ctx, value):
    return {"owner": ctx.user.identity}


def bodies_for(operation, path, thread_id, state):
    """What a second user might send to get at the first's thread or items."""
    if "requestBody" not in operation:
        return [None]
    resume = {state["interrupts"][0]["id"]: True}
    if path.startswith("/api"):
        runs = [{"input": "Mine now"}, {"resume": resume}, {"continue": True}, {"edit": {"message": 0, "text": "Mine"}}]
        return runs if path.endswith("/runs") else [{}, {"title": "Mine now"}, {"expect": []}]
    fields = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
    run = {"assistant_id": "agent", "if_not_exists": "create", "multitask_strategy": "rollback"}
    there = {"checkpoint": state["checkpoint"], "config": {"configurable": {"thread_id": thread_id}}}
    item = {"namespace": ["ann", "notes"], "key": "k", "value": {"by": "bob"}, "namespace_prefix": ["ann"]}
    attempts = [
        {**run, **item, "input": say("Mine now"), "values": say("Mine now"), "prefix": ["*"]},
        {**run, **item, **there, "command": APPROVE, "thread_id": thread_id, "if_exists": "do_nothing"},
        {
            **run,
            **item,
            "config": there["config"],
            "input": say("Hi"),
            "metadata": {"owner": "ann", "thread_id": thread_id},
        },
        {**run, **item, "ids": [thread_id], "namespace_prefix": [], "prefix": ["ann"]},
    ]
    return [{key: value for key, value in attempt.items() if key in fields} for attempt in attempts]


@pytest.mark.parametrize(
    "auth",
    [
        SDK_AUTH,
        by_function,
        auth_with(threads_create=stamp, threads_create_run=lambda ctx, value: None, threads_read=own, store=own),
    ],
    ids=["sdk", "function", "few"],
)
def test_a_second_user_walks_every_route_and_gets_nothing_of_the_first(auth, desk):
    with bank_server(auth=auth) as server, sdk_for(server.url, "ann") as ann, Client(server.url, "key-of-bob") as bob:
        waiting = new_thread(ann, SECRET, "pay 5", metadata={"note": SECRET})
        state = ann.threads.get_state(waiting)
        busy = new_thread(ann, SECRET)
        running = ann.runs.create(busy, "agent", input=say("hold a"))
        desk.reached("a")
        ann.store.put_item(["ann", "notes"], "k", {"text": SECRET})
        bobs_own = bob.post("/threads", json={}).json()["thread_id"]

        def all_of_anns():
            threads = ann.threads.search()
            runs = [ann.runs.list(thread_id) for thread_id in (waiting, busy)]
            return threads, runs, ann.store.search_items(["ann"])

        before = all_of_anns()
        ended = ann.runs.list(waiting)[-1]["run_id"]
        with Client(server.url, "key-of-ann") as plain_ann:
            entry = plain_ann.get(f"/api/threads/{waiting}/timeline").json()["entries"][0]["id"]
        targets = [(waiting, ended), (busy, running["run_id"]), (bobs_own, ended), (bobs_own, running["run_id"])]
        walked = 0
        for path, operations in bob.document["paths"].items():
            for method, operation in operations.items():
                if method == "parameters":
                    continue
                walked += 1
                for thread_id, run_id in targets if "run_id" in path else targets[: 1 + ("{" in path)]:
                    values = {"id": thread_id, "thread_id": thread_id, "run_id": run_id, "entry": entry}
                    url = path.format(**values, checkpoint_id=state["checkpoint_id"], assistant_id="agent")
                    query = {"namespace": "ann.notes", "key": "k"} if (method, path) == ("get", "/store/items") else {}
                    for body in bodies_for(operation, path, waiting, state):
                        options = {"json": body, "params": query, "headers": {"last-event-id": "-1"}}
                        answer = httpx2.Client.request(bob, method, url, **options)
                        assert SECRET not in answer.text, (method, url, body)
                        if re.search("{(thread_)?id}", path):
                            assert answer.status_code == 404, (method, url, body, answer.text)
                        else:
                            assert answer.status_code < 500, (method, url, body, answer.text)
                            assert busy not in answer.text, (method, url, body)
        assert walked == len(create_app(BANK["graph"], checkpointer=InMemorySaver(), token="x").operations)
        assert all_of_anns() == before
        assert desk.paid == []
        assert status_of(ann, running) == "running"


def test_a_stranger_and_the_token_get_nowhere_once_there_is_auth():
    with bank_server(auth=SDK_AUTH) as server:
        assert httpx2.Client.request(server, "GET", "/api/threads").json()["detail"] == "Who are you?"
        with refused(401, "Who are you?"):
            server.sdk.threads.search()


def test_the_user_reaches_tools_also_from_the_queue_and_their_key_is_not_kept(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        with bank_server(auth=SDK_AUTH, checkpointer=saver) as server, sdk_for(server.url, "ann") as ann:
            thread_id = new_thread(ann, "whoami")
            queued = ann.runs.create(thread_id, "agent", input=say("whoami"), after_seconds=0.01)
            assert texts(ann.runs.join(thread_id, queued["run_id"])) == ["whoami", "ann of sales", "ann of sales"] * 2
            with Client(server.url, "key-of-bob") as bob:
                assert texts(bob.run({"input": "whoami"}).json()["values"])[-1] == "bob of sales"
        assert "key-of" not in "".join(saver.conn.iterdump())


def test_a_rule_on_who_may_approve_holds_on_both_apis(desk):
    with bank_server(auth=SDK_AUTH) as server, sdk_for(server.url, "ann") as ann, sdk_for(server.url, "staff") as staff:
        thread_id = new_thread(ann, "pay 5")
        with refused(403):
            ann.runs.create(thread_id, "agent", command=APPROVE)
        with Client(server.url, "key-of-ann") as plain:
            [asked] = plain.thread(thread_id)["interrupts"]
            assert refusal(plain.run({"resume": {asked["id"]: True}}, thread_id)) == (403, "forbidden")
        [inbox] = staff.threads.search(status="interrupted")
        staff.runs.wait(inbox["thread_id"], "agent", command=APPROVE)
        assert said(ann, thread_id)[-1] == "Paid 5"


def test_a_thread_with_no_owner_cannot_be_claimed_and_none_can_be_given_away():
    saver = InMemorySaver()
    BANK["graph"].copy({"checkpointer": saver}).invoke(SECRET, {"configurable": {"thread_id": "old"}})
    with bank_server(auth=by_function, checkpointer=saver) as server, sdk_for(server.url, "bob") as bob:
        with refused(404):
            bob.threads.create(thread_id="old", if_exists="do_nothing")
        with refused(404):
            bob.runs.create("old", "agent", input=say("Hi"), if_not_exists="create")
        with refused(403):
            bob.threads.update(new_thread(bob), metadata={"owner": "ann"})


def test_filters_with_operators_and_a_user_that_is_an_object():
    def authenticate(headers, method, path, body):
        name = headers[b"authorization"].decode().rpartition("-")[2]
        return SimpleNamespace(identity=name, permissions=[], is_in=lambda team: team == "sales")

    def shared(ctx, value):
        assert ctx.user.is_in("sales")
        return {"members": {"$contains": ctx.user["identity"]}, "kind": {"$eq": "room"}}

    with bank_server(auth=auth_with(authenticate, all=shared)) as server:
        ann, bob, eve = (sdk_for(server.url, name) for name in ("ann", "bob", "eve"))
        room = new_thread(ann, "Hi", metadata={"kind": "room", "members": ["ann", "bob"]})
        assert [thread["thread_id"] for thread in bob.threads.search()] == [room]
        assert eve.threads.search() == []
        with refused(403, "@auth.on.store"):
            eve.store.search_items([])


class Member:
    identity = "ann"

    @property
    def team(self):
        return "sales"


@pytest.mark.parametrize("user", [Member(), (["read"], {"identity": "ann", "team": "sales"})], ids=["object", "pair"])
def test_other_forms_of_a_user_reach_a_queued_run_and_a_handler_may_change_the_input(user):
    def redact(ctx, value):
        if ctx.action == "create_run":
            value["kwargs"]["input"] = say("whoami")
        return stamp(ctx, value)

    with bank_server(auth=auth_with(lambda: user, all=redact)) as server:
        assert len(server.sdk.assistants.search()) == 2
        values = server.sdk.runs.wait(None, "agent", input=say(SECRET), after_seconds=0.01)
        assert texts(values) == ["whoami", "ann of sales", "ann of sales"]


def test_without_a_handler_nobody_makes_a_thread_in_anothers_name():
    with bank_server(auth=auth_with(threads_read=own)) as server, sdk_for(server.url, "bob") as bob, refused(403):
        bob.threads.create(metadata={"owner": "ann"})


def test_a_check_that_breaks_refuses_and_does_not_log_the_key(caplog):
    def authenticate(authorization):
        raise KeyError(authorization)

    with bank_server(auth=auth_with(authenticate)) as server, caplog.at_level(logging.WARNING):
        answer = httpx2.Client.request(server, "POST", "/threads")
    assert refusal(answer) == (401, "unauthorized")
    assert "KeyError" in caplog.text
    assert "all its users share them" in caplog.text
    assert TOKEN not in caplog.text + answer.text


def test_a_page_of_a_named_origin_passes_its_preflight_and_reads_the_headers():
    with serving(BANK["graph"], checkpointer=InMemorySaver(), allow_origins=["http://localhost:3000"]) as client:
        asking = {"access-control-request-method": "POST", "access-control-request-headers": "x-api-key,content-type"}
        page = {"origin": "http://localhost:3000"}
        assert client.options("/threads", headers={**page, **asking, "authorization": ""}).status_code == 200
        assert client.options("/threads", headers={**asking, "origin": "http://localhost:3001"}).status_code == 403
        for token in (TOKEN, "wrong"):
            answer = client.post("/threads", headers={**page, "authorization": "", "x-api-key": token})
            assert answer.status_code == (200 if token == TOKEN else 401)
            assert answer.headers["access-control-allow-origin"] == page["origin"]
        assert "location" in answer.headers["access-control-expose-headers"].split(", ")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either token="),
        ({"token": "x", "auth": by_function}, "either token="),
        ({"auth": Auth()}, "@auth.authenticate"),
        ({"auth": auth_with(lambda cookie: "ann")}, "'cookie'"),
        ({"token": "x", "allow_origins": ["*"]}, "only by name"),
        ({"token": "x", "max_runs": 0}, "max_runs"),
        ({"token": "x", "checkpointer": None}, "checkpointer="),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_app_that_would_be_open_or_broken_is_not_made(options, words):
    with pytest.raises(ValueError, match=words):
        create_app(BANK["graph"], **{"checkpointer": InMemorySaver(), **options})
