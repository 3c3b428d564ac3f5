from base64 import b64decode

import httpx2
import pytest
from support.server import Server, text

from toolbind import ChatOpenAI


@pytest.mark.parametrize("path", ["/v1", "/v1/", "/my models/v1", "/ü/v1", "/a%2Fb/v1", "/a/../v1", "/a:b@c,d/v1"])
def test_a_base_url_is_sent_as_httpx2_would_send_it(path):
    with Server(text("Hi")) as server:
        base_url = str(httpx2.URL(server.url).copy_with(path="/")).rstrip("/") + path
        ChatOpenAI(model="mock", base_url=base_url, api_key="key").invoke("Hi")
    expected = httpx2.URL(base_url.rstrip("/") + "/chat/completions")
    assert server.requests[0].path == expected.raw_path.decode()
    assert server.requests[0].headers["host"] == expected.netloc.decode()


@pytest.mark.parametrize("password", ["a[secret]b", "se[cret", "se%2Fcret", "s@cret", "se\N{ACCOUNT OF}cret"])
def test_a_login_is_sent_as_httpx2_would_send_it(password):
    with Server(text("Hi")) as server:
        base_url = server.url.replace("//", f"//user:{password}@")
        ChatOpenAI(model="mock", base_url=base_url).invoke("Hi")
    sent = b64decode(server.requests[0].headers["authorization"].removeprefix("Basic "))
    assert sent.decode() == f"user:{httpx2.URL(base_url).password}"


@pytest.mark.parametrize("value", [True, None, [1, False, None], {"x": 1}, "a b&c"])
def test_a_query_is_sent_as_httpx2_would_send_it(value):
    with Server(text("Hi")) as server:
        ChatOpenAI(model="mock", base_url=server.url, api_key="key", default_query={"a": value}).invoke("Hi")
    assert server.requests[0].path.partition("?")[2] == str(httpx2.QueryParams({"a": value}))
