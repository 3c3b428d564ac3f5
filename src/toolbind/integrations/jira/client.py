"""`Jira`: creates an issue at most once, on Cloud (API v3) and on Server or Data Center (v2).

Jira has no idempotency keys, so each issue carries a label made from ours. The create is sent once. If its answer is
lost, we search for the label. The search lags behind writes, so a miss means "unknown", never "absent".
"""

from __future__ import annotations

import os
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypedDict, Unpack
from urllib.parse import quote

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.control import RetryPolicy
from toolbind.errors import ToolException
from toolbind.integrations.jira.text import to_adf, to_jql, to_wiki
from toolbind.transport.base import Response
from toolbind.transport.endpoint import Endpoint
from toolbind.transport.errors import TransportError
from toolbind.transport.retries import retry_after
from toolbind.util.printable import printable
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
_CLOUD_HOSTS = (".atlassian.net", ".jira.com", "api.atlassian.com")


class Issue(TypedDict):
    key: str
    url: str


class IssueOptions(TypedDict, total=False):
    attempt: int
    labels: Sequence[str]
    fields: Mapping[str, Any]


class Jira:
    """One project of a Jira site. A setting that is not given comes from its `JIRA_…` variable.

    `timeout` is for each request. `search_for` is how many seconds to keep looking for an issue whose answer was lost.
    """

    class Error(ToolException):
        """No issue was created. `fields` has Jira's complaint about each field."""

        def __init__(self, message: str, *, status: int | None = None, fields: Mapping[str, str] | None = None) -> None:
            super().__init__(message)
            self.status, self.fields = status, dict(fields or {})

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
        url, token, self.project = _required("url", url), _required("token", token), _required("project", project)
        email, self.issue_type = _setting("email", email), _setting("issue_type", issue_type) or "Task"
        login = f"Basic {b64encode(f'{email}:{token}'.encode()).decode()}" if email else f"Bearer {token}"
        headers = {"authorization": login, "accept": "application/json"}
        self._endpoint = Endpoint(url if "://" in url else f"https://{url}", headers, timeout=timeout)
        self._token, self.url, self.search_for = token, self._endpoint.url, search_for
        self.cloud = True if cloud is None and self._endpoint.host.endswith(_CLOUD_HOSTS) else cloud

    def __repr__(self) -> str:
        return f"Jira({self.url!r}, project={self.project!r})"

    def create_issue(
        self, summary: str, description: str = "", *, idempotency_key: str, **options: Unpack[IssueOptions]
    ) -> Issue:
        """Create the issue, unless one with this key is found. With an `attempt` above 1, only look for it.

        Both texts are plain text. `labels` are added to the issue, and `fields` go to Jira as they are.
        """
        return run(self._create(SYNC, summary, description, idempotency_key, **options))

    async def acreate_issue(
        self, summary: str, description: str = "", *, idempotency_key: str, **options: Unpack[IssueOptions]
    ) -> Issue:
        return await self._create(ASYNC, summary, description, idempotency_key, **options)

    def find_issue(self, idempotency_key: str) -> Issue:
        """The issue that was created with this key. Raises `OutcomeUnknown` if it does not show up in time."""
        return run(self._find(SYNC, _label(idempotency_key)))

    async def afind_issue(self, idempotency_key: str) -> Issue:
        return await self._find(ASYNC, _label(idempotency_key))

    def as_tool(self, name: str = "create_jira_issue", *, approval: Any = True) -> BaseTool:
        """A tool that takes a summary and a description, needs approval, and is safe to resume after a crash."""
        from toolbind.integrations.jira.tool import issue_tool

        return issue_tool(self, name, approval)

    async def _create(
        self,
        driver: Driver,
        summary: str,
        description: str,
        key: str,
        attempt: int = 1,
        labels: Sequence[str] = (),
        fields: Mapping[str, Any] | None = None,
    ) -> Issue:
        label = _label(key)
        if attempt > 1:
            return await self._find(driver, label)
        try:
            api = await self._api(driver)
            with suppress(TransportError):
                if issue := self._hit(await self._search(driver, label), label):
                    return issue
        except (TransportError, Jira.Error) as error:
            raise Jira.Error(f"No issue was created. {error}", status=getattr(error, "status", None)) from None
        payload = {"fields": self._fields(summary, description, [*_listed(labels), label], fields or {})}
        try:
            response = await self._endpoint.request(driver, "POST", f"{api}/issue", payload)
        except TransportError as error:
            if not error.sent:
                raise Jira.Error(f"No issue was created. {error}") from None
            return await self._find(driver, label, f"{error} ")
        if response.status < 300 and isinstance(created := _body(response).get("key"), str):
            return self._issue(created)
        if 300 <= response.status < 500 and response.status not in (303, 408):
            raise self._refusal(response, "No issue was created. ")
        # A gateway's 5xx, or a 200 that is not Jira's, says nothing of what happened behind it
        await driver.sleep(min(retry_after(response) or 0, self.search_for))
        return await self._find(driver, label, f"{self._refusal(response)} ")

    def _fields(self, summary: str, description: str, labels: list[str], more: Mapping[str, Any]) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "project": {"key": self.project},
            "issuetype": {"id" if self.issue_type.isdecimal() else "name": self.issue_type},
            "summary": " ".join(summary.split()),
        }
        if description.strip():
            fields["description"] = to_adf(description) if self.cloud else to_wiki(description)
        if "project" in more:
            raise ValueError("fields cannot name a project, since the issue is looked for in Jira(project=…).")
        return {**fields, **more, "labels": [*_listed(more.get("labels", ())), *labels]}

    async def _find(self, driver: Driver, label: str, cause: str = "") -> Issue:
        deadline = time.monotonic() + self.search_for
        backoff = RetryPolicy(self.search_for / 30, max_interval=self.search_for, jitter=False)
        misses = 0
        while True:
            try:
                response = await self._search(driver, label)
                if issue := self._hit(response, label):
                    return issue
                asked = retry_after(response) or 0
                trouble = "" if "issues" in _body(response) else str(self._refusal(response))
            except (TransportError, Jira.Error) as error:
                asked, trouble = 0, str(error)
            if (left := deadline - time.monotonic()) <= asked:
                break
            misses += 1
            await driver.sleep(min(max(backoff.delay(misses), asked), left))
        seen = f"The search for it failed: {trouble}" if trouble else "Jira's search, which can lag, does not show it."
        raise Jira.OutcomeUnknown(
            f"Error: outcome unknown. The issue may have been created, so it was not sent again. {cause}{seen} "
            f"If it exists, it is in {self.project} with the label {label}."
        )

    async def _search(self, driver: Driver, label: str) -> Response:
        path = await self._api(driver) + ("/search/jql" if self.cloud else "/search")
        jql = f"project = {to_jql(self.project)} AND labels = {to_jql(label)} ORDER BY created ASC"  # Clones come later
        return await self._endpoint.request(driver, "POST", path, {"jql": jql, "fields": ["labels"], "maxResults": 1})

    def _hit(self, response: Response, label: str) -> Issue | None:
        with suppress(LookupError, TypeError):
            first = _body(response)["issues"][0]
            return self._issue(str(first["key"])) if label in first["fields"]["labels"] else None
        return None

    async def _api(self, driver: Driver) -> str:
        """Cloud can have a domain of its own, so an unknown host is asked what it is."""
        if self.cloud is None:
            response = await self._endpoint.request(driver, "GET", "/rest/api/2/serverInfo", retries=2)
            if response.status != 200 or not _body(response):
                raise self._refusal(response)
            self.cloud = _body(response).get("deploymentType") == "Cloud"
        return f"/rest/api/{3 if self.cloud else 2}"

    def _issue(self, key: str) -> Issue:
        is_gateway = self._endpoint.host == "api.atlassian.com"  # It serves the API, and no pages
        return {"key": key, "url": f"{self.url}/{'rest/api/3/issue' if is_gateway else 'browse'}/{quote(key, '')}"}

    def _refusal(self, response: Response, opening: str = "") -> Jira.Error:
        body = _body(response)
        errors = body["errors"] if isinstance(body.get("errors"), dict) else {}
        fields = {self._shown(name): self._shown(text) for name, text in errors.items()}
        said = [*map(self._shown, _listed(body.get("errorMessages") or ())), *(f"{k}: {v}" for k, v in fields.items())]
        reason = "; ".join(each.rstrip(".") for each in said[:20])
        message = f"{opening}Jira answered {response.status}{f': {reason}' if reason else ''}. {_remedy(response)}"
        return Jira.Error(message.rstrip(), status=response.status, fields=fields)

    def _shown(self, text: object) -> str:
        """Basic authentication encodes the token, so the endpoint does not know its plain form."""
        hidden = str(text).replace(self._token, "[hidden]") if len(self._token) >= 8 else str(text)
        return printable(" ".join(self._endpoint.scrub(hidden).split())[:500])


def _remedy(response: Response) -> str:
    status = response.status
    if status == 403 and "x-authentication-denied-reason" in response.headers:
        return "The login is blocked: sign in once in a browser."
    if status == 401:
        return "Check JIRA_API_TOKEN, and JIRA_EMAIL, which Cloud needs and a personal token must not have."
    if status == 429:
        return f"Try again in {wait:.0f} s." if (wait := retry_after(response)) else "Try again later."
    if status == 400 and "labels" in str(_body(response).get("errors")):
        return "Labels must be on the project's create screen, because a label is how the issue is found again."
    if status < 400 or status == 404:
        return "Check that JIRA_URL is the site's own address: this is not an answer of Jira's API."
    return ""


def _label(key: str) -> str:
    if not isinstance(key, str) or not key:
        raise ValueError("idempotency_key must be text that is the same for each try of one issue, and for no other.")
    return f"toolbind-{digest(key)[:20]}"


def _body(response: Response) -> dict[str, Any]:
    return body if isinstance(body := response.json(), dict) else {}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _setting(name: str, given: str | None) -> str:
    values = (given, *map(os.environ.get, _VARIABLES[name]))
    return next((value.strip() for value in values if value and value.strip()), "")


def _required(name: str, given: str | None) -> str:
    if not (value := _setting(name, given)):
        raise ValueError(f"Jira needs a {name}. Set {_VARIABLES[name][0]}, or pass {name}=.")
    return value
