"""Jira's REST API, on Cloud (v3) and on Server or Data Center (v2): single requests, and what their answers mean."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol, TypedDict
from urllib.parse import quote

from toolbind.concurrency.drivers import Driver
from toolbind.integrations.jira.text import to_adf, to_jql, to_wiki
from toolbind.transport.base import Response
from toolbind.transport.endpoint import Endpoint
from toolbind.transport.retries import retry_after
from toolbind.util.printable import printable

GATEWAY_HOST = "api.atlassian.com"  # It serves the API, and no pages

_CHECK_LOGIN = "Check JIRA_API_TOKEN, and JIRA_EMAIL, which Cloud needs and a personal token must not have."


class Issue(TypedDict):
    key: str
    url: str


class Settings(Protocol):
    """The attributes of `Jira`, which a program may change between calls."""

    url: str
    project: str
    issue_type: str
    search_for: float
    cloud: bool | None  # `None` until the site has been asked


class Refusal(Exception):
    """An answer that is not the one that was wanted. `fields` has Jira's complaint about each field."""

    def __init__(self, message: str, status: int, fields: Mapping[str, str]) -> None:
        super().__init__(message)
        self.status = status
        self.fields = fields


class Api:
    def __init__(self, settings: Settings, endpoint: Endpoint) -> None:
        self.settings = settings
        self._endpoint = endpoint

    async def root(self, driver: Driver) -> str:
        """The path of the site's API. Cloud can have a domain of its own, so an unknown host is asked what it is."""
        if self.settings.cloud is None:
            response = await self._endpoint.request(driver, "GET", "/rest/api/2/serverInfo", retries=2)
            info = response.json_object()
            if response.status != 200 or not info:
                raise self.refusal(response)
            self.settings.cloud = info.get("deploymentType") == "Cloud"
        return "/rest/api/3" if self.settings.cloud else "/rest/api/2"

    async def create(self, driver: Driver, fields: Mapping[str, object]) -> Response:
        """Sent once, whatever happens to it."""
        root = await self.root(driver)
        return await self._endpoint.request(driver, "POST", f"{root}/issue", {"fields": fields})

    async def search(self, driver: Driver, label: str) -> Response:
        """Asks for the oldest issue with the label, since a clone of it has the label too."""
        root = await self.root(driver)
        path = "/search/jql" if self.settings.cloud else "/search"
        jql = f"project = {to_jql(self.settings.project)} AND labels = {to_jql(label)} ORDER BY created ASC"
        payload = {"jql": jql, "fields": ["labels"], "maxResults": 1}
        return await self._endpoint.request(driver, "POST", root + path, payload)

    def issue_fields(
        self, summary: str, description: str, labels: list[object], more: Mapping[str, object]
    ) -> dict[str, object]:
        """The fields of a new issue. Call `root` first, since the form of the description depends on the site."""
        if "project" in more:
            raise ValueError("fields cannot name a project, since the issue is looked for in Jira(project=…).")
        issue_type = self.settings.issue_type
        type_key = "id" if issue_type.isdecimal() else "name"
        fields: dict[str, object] = {
            "project": {"key": self.settings.project},
            "issuetype": {type_key: issue_type},
            "summary": " ".join(summary.split()),
        }
        if description.strip():
            fields["description"] = to_adf(description) if self.settings.cloud else to_wiki(description)
        fields.update(more)
        fields["labels"] = [*listed(more.get("labels", ())), *labels]
        return fields

    def created_issue(self, response: Response) -> Issue | None:
        key = response.json_object().get("key")
        if response.status < 300 and isinstance(key, str):
            return self._issue(key)
        return None

    def found_issue(self, response: Response, label: str) -> Issue | None:
        with suppress(LookupError, TypeError):
            first = response.json_object()["issues"][0]
            if label in first["fields"]["labels"]:
                return self._issue(str(first["key"]))
        return None

    def refusal(self, response: Response) -> Refusal:
        body = response.json_object()
        fields = {}
        if isinstance(body.get("errors"), dict):
            fields = {self._safe_to_show(name): self._safe_to_show(text) for name, text in body["errors"].items()}
        complaints = [self._safe_to_show(text) for text in listed(body.get("errorMessages") or ())]
        complaints += [f"{name}: {text}" for name, text in fields.items()]
        reason = "; ".join(complaint.rstrip(".") for complaint in complaints[:20])
        answer = f"Jira answered {response.status}"
        if reason:
            answer += f": {reason}"
        return Refusal(f"{answer}. {_remedy(response)}".rstrip(), response.status, fields)

    def _issue(self, key: str) -> Issue:
        folder = "rest/api/3/issue" if self._endpoint.host == GATEWAY_HOST else "browse"
        return Issue(key=key, url=f"{self.settings.url}/{folder}/{quote(key, '')}")

    def _safe_to_show(self, value: object) -> str:
        return printable(" ".join(self._endpoint.scrub(str(value)).split())[:500])


def login_failed(response: Response) -> bool:
    """Jira may answer a bad token as it answers a visitor who is not signed in. Then only this header tells."""
    return "AUTHENTICATED_FAILED" in response.headers.get("x-seraph-loginreason", "")


def _remedy(response: Response) -> str:
    status = response.status
    if status == 403 and "x-authentication-denied-reason" in response.headers:
        return "The login is blocked: sign in once in a browser."
    if status == 401 or login_failed(response):
        return _CHECK_LOGIN
    if status == 429:
        wait = retry_after(response)
        return f"Try again in {wait:.0f} s." if wait else "Try again later."
    errors = response.json_object().get("errors")
    if status == 400 and isinstance(errors, dict) and "project" in errors:
        return f"If the project exists, Jira may not have accepted the login. {_CHECK_LOGIN}"
    if status == 400 and "labels" in str(errors):
        return "Labels must be on the project's create screen, because a label is how the issue is found again."
    if status < 400 or status == 404:
        return "Check that JIRA_URL is the site's own address: this is not an answer of Jira's API."
    return ""


def listed(value: object) -> list[object]:
    """For a value that should be several, and may be one."""
    if isinstance(value, list | tuple | set):
        return list(value)
    return [value]
