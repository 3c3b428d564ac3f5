"""`toolbind serve` on loopback, in a thread or as a process, and a client that holds it to its OpenAPI document."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cached_property
from urllib.parse import quote

import httpx2
import jsonschema

from toolbind import create_app
from toolbind.server.listener import Listener, listen

TOKEN = "test-token"
EVENTS = {"accept": "text/event-stream"}
COMMAND = [sys.executable, "-m", "toolbind", "serve"]


class Client(httpx2.Client):
    def __init__(self, url, token=TOKEN):
        headers = {"authorization": f"Bearer {token}"}
        # It is plain HTTP, and loading certificates would be most of a test's time
        super().__init__(base_url=url, headers=headers, timeout=30, trust_env=False, verify=False)
        self.url = url

    @cached_property
    def document(self):
        return super().request("GET", "/api/openapi.json").json()

    def request(self, method, url, **options):
        response = super().request(method, url, **options)
        if response.headers.get("content-type") == "application/json":
            jsonschema.Draft202012Validator(self._schema(method, url, response.status_code)).validate(response.json())
        return response

    def _schema(self, method, url, status):
        schema = {"$ref": "#/components/schemas/Error"}
        for path, operations in self.document["paths"].items():
            is_route = method.lower() in operations and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), url.split("?")[0])
            if status in (200, 202) and is_route:
                schema = operations[method.lower()]["responses"]["200"]["content"]["application/json"]["schema"]
        return {**schema, "components": self.document["components"]}

    def run(self, body, thread="t", **options):
        return self.post(f"/api/threads/{quote(thread, safe='')}/runs", json=body, **options)

    def thread(self, thread="t"):
        return self.get(f"/api/threads/{quote(thread, safe='')}").json()

    @contextmanager
    def events(self, body=None, thread="t"):
        """The events of a new run, or without a body those of the live one. Leaving the block disconnects."""
        method, tail = ("POST", "runs") if body else ("GET", "events")
        with self.stream(method, f"/api/threads/{thread}/{tail}", json=body, headers=EVENTS) as response:
            assert response.status_code == 200
            lines = response.iter_lines()
            yield ((line[7:], json.loads(next(lines)[6:])) for line in lines if line.startswith("event: "))


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return result


@contextmanager
def serving(graphs, **options):
    """A client of a server that runs in a thread of this process."""
    if "auth" not in options:
        options["token"] = TOKEN
    server = Listener(create_app(graphs, **options))
    server.deadline = 0
    with listen("127.0.0.1", 0) as socket:
        thread = threading.Thread(target=server.run, args=([socket],), daemon=True)
        thread.start()
        try:
            with Client(f"http://127.0.0.1:{socket.getsockname()[1]}") as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serve_command(file, *options, cwd, **environment):
    """The real command. Gives the process, and the link that it printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = [*COMMAND, str(file), "--port", "0", *options]
    with subprocess.Popen(words, cwd=cwd, env={**os.environ, **environment}, **pipes) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield process, line.split()[-1]
        finally:
            process.kill()
