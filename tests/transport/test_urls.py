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
