"""`Jira`: creates an issue at most once.

Jira has no idempotency keys, so each issue carries a label made from ours. The create is sent once. If its answer is
lost, we search for the label. The search lags behind writes, so a miss means "unknown", never "absent".
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.control import RetryPolicy
from toolbind.errors import ToolException
from toolbind.integrations.jira.api import GATEWAY_HOST, Api, Issue, Refusal, listed, login_failed
from toolbind.transport.endpoint import Endpoint
from toolbind.transport.errors import TransportError
from toolbind.transport.retries import retry_after
from toolbind.transport.secrets import basic_authorization
from toolbind.util.values import digest

if TYPE_CHECKING:
    from toolbind.tools.base import BaseTool

_VARIABLES = {
    "url": ("JIRA_URL", "JIRA_BASE_URL"),
    "email": ("JIRA_EMAIL", "JIRA_USERNAME"),
    "token": ("JIRA_API_TOKEN", "JIRA_PERSONAL_TOKEN"),
    "project": ("JIRA_PROJECT", "JIRA_PROJECT_KEY"),
    "issue_type": ("JIRA_ISSUE_TYPE",),
}
_CLOUD_HOSTS = (".atlassian.net", ".jira.com", GATEWAY_HOST)
_NOT_CREATED = "No issue was created."


class IssueOptions(TypedDict, total=False):
    attempt: int
    labels: Sequence[str]
    fields: Mapping[str, object]


class Jira:
    """One project of a Jira site. A setting that is not given comes from its `JIRA_…` variable.

    `timeout` is for each request. `search_for` is how many seconds to keep looking for an issue whose answer was lost.
    """

    class Error(ToolException):
        """No issue was created. `fields` has Jira's complaint about each field."""

        def __init__(self, message: str, *, status: int | None = None, fields: Mapping[str, str] | None = None) -> None:
            super().__init__(message)
            self.status = status
            self.fields = dict(fields or {})

    class OutcomeUnknown(ToolException):
        """The issue may exist. Look for it again later, and do not simply create it again."""

        outcome_unknown = True

    def __init__(
        self,
        url: str | None = None,
        *,
        email: str | None = None,
        token: str | None = None,
        project: str | None = None,
        issue_type: str | None = None,
        cloud: bool | None = None,
        timeout: float = 30.0,
        search_for: float = 30.0,
    ) -> None:
        url = _required_setting("url", url)
        if "://" not in url:
            url = f"https://{url}"
        token = _required_setting("token", token)
        self.project = _required_setting("project", project)
        self.issue_type = _setting("issue_type", issue_type) or "Task"
        self.search_for = search_for
        login = _authorization(_setting("email", email), token)
        self.__endpoint = Endpoint(url, {"authorization": login, "accept": "application/json"}, timeout=timeout)
        self.url = self.__endpoint.url
        self.cloud = cloud
        if cloud is None and self.__endpoint.host.endswith(_CLOUD_HOSTS):
            self.cloud = True

    def __repr__(self) -> str:
        return f"Jira({self.url!r}, project={self.project!r})"

    def create_issue(
        self, summary: str, description: str = "", *, idempotency_key: str, **options: Unpack[IssueOptions]
    ) -> Issue:
        """Create the issue, unless one with this key is found. With an `attempt` above 1, only look for it.

        Both texts are plain text. `labels` are added to the issue, and `fields` go to Jira as they are.
        """
        return run(_create(self.__api(), SYNC, summary, description, idempotency_key, **options))

    async def acreate_issue(
        self, summary: str, description: str = "", *, idempotency_key: str, **options: Unpack[IssueOptions]
    ) -> Issue:
        return await _create(self.__api(), ASYNC, summary, description, idempotency_key, **options)

    def find_issue(self, idempotency_key: str) -> Issue:
        """The issue that was created with this key. Raises `OutcomeUnknown` if it does not show up in time."""
        return run(_find(self.__api(), SYNC, _label_for(idempotency_key)))

    async def afind_issue(self, idempotency_key: str) -> Issue:
        return await _find(self.__api(), ASYNC, _label_for(idempotency_key))

    def as_tool(self, name: str = "create_jira_issue", *, approval: bool | Callable[..., object] = True) -> BaseTool:
        """A tool that takes a summary and a description, needs approval, and is safe to resume after a crash."""
        from toolbind.integrations.jira.tool import issue_tool

        return issue_tool(self, partial(_create, self.__api()), name, approval)

    def __api(self) -> Api:
        return Api(self, self.__endpoint)


async def _create(
    api: Api,
    driver: Driver,
    summary: str,
    description: str,
    key: str,
    attempt: int = 1,
    labels: Sequence[str] = (),
    fields: Mapping[str, object] | None = None,
) -> Issue:
    label = _label_for(key)
    if attempt > 1:
        return await _find(api, driver, label)
    existing = await _look_before_creating(api, driver, label)
    if existing:
        return existing
    issue_fields = api.issue_fields(summary, description, [*listed(labels), label], fields or {})
    try:
        response = await api.create(driver, issue_fields)
    except TransportError as error:
        if not error.sent:
            raise Jira.Error(f"{_NOT_CREATED} {error}") from None
        return await _find(api, driver, label, cause=f"{error} ")
    created = api.created_issue(response)
    if created:
        return created
    refusal = api.refusal(response)
    if 300 <= response.status < 500 and response.status not in (303, 408):
        raise Jira.Error(f"{_NOT_CREATED} {refusal}", status=refusal.status, fields=refusal.fields)
    # A gateway's 5xx, or a 200 that is not Jira's, says nothing of what happened behind it
    await driver.sleep(min(retry_after(response) or 0, api.settings.search_for))
    return await _find(api, driver, label, cause=f"{refusal} ")


async def _look_before_creating(api: Api, driver: Driver, label: str) -> Issue | None:
    """A site that cannot say what it is stops the create. A search that fails does not."""
    try:
        await api.root(driver)
    except TransportError as error:
        raise Jira.Error(f"{_NOT_CREATED} {error}") from None
    except Refusal as refusal:
        raise Jira.Error(f"{_NOT_CREATED} {refusal}", status=refusal.status) from None
    with suppress(TransportError):
        return api.found_issue(await api.search(driver, label), label)
    return None


async def _find(api: Api, driver: Driver, label: str, cause: str = "") -> Issue:
    """Search until the issue shows up or `search_for` is over. `cause` says why there is any doubt."""
    search_for = api.settings.search_for
    deadline = time.monotonic() + search_for
    backoff = RetryPolicy(initial_interval=search_for / 30, max_interval=search_for, jitter=False)
    misses = 0
    while True:
        search = await _search_once(api, driver, label)
        if search.issue:
            return search.issue
        misses += 1
        time_left = deadline - time.monotonic()
        if time_left <= search.retry_after:
            break
        pause = max(backoff.delay(misses), search.retry_after)
        await driver.sleep(min(pause, time_left))
    seen = "Jira's search, which can lag, does not show it."
    if search.trouble:
        seen = f"The search for it failed: {search.trouble}"
    raise Jira.OutcomeUnknown(
        f"Error: outcome unknown. The issue may have been created, so it was not sent again. {cause}{seen} "
        f"If it exists, it is in {api.settings.project} with the label {label}."
    )


class _Search(NamedTuple):
    issue: Issue | None = None
    trouble: str = ""  # Why the search failed, if it did
    retry_after: float = 0


async def _search_once(api: Api, driver: Driver, label: str) -> _Search:
    try:
        response = await api.search(driver, label)
    except (TransportError, Refusal) as error:
        return _Search(trouble=str(error))
    wait = retry_after(response) or 0
    issue = api.found_issue(response, label)
    if not issue and ("issues" not in response.json_object() or login_failed(response)):
        return _Search(trouble=str(api.refusal(response)), retry_after=wait)
    return _Search(issue, retry_after=wait)


def _label_for(key: str) -> str:
    if not isinstance(key, str) or not key:
        raise ValueError("idempotency_key must be text that is the same for each try of one issue, and for no other.")
    return f"toolbind-{digest(key)[:20]}"


def _authorization(email: str, token: str) -> str:
    """Cloud's API tokens go with an email. A personal token of Server or Data Center goes alone."""
    if not email:
        return f"Bearer {token}"
    return basic_authorization(email, token)


def _setting(name: str, given: str | None) -> str:
    """The first that is not blank, of the argument and the setting's variables."""
    for value in (given, *map(os.environ.get, _VARIABLES[name])):
        if value and value.strip():
            return value.strip()
    return ""


def _required_setting(name: str, given: str | None) -> str:
    value = _setting(name, given)
    if not value:
        raise ValueError(f"Jira needs a {name}. Set {_VARIABLES[name][0]}, or pass {name}=.")
    return value
