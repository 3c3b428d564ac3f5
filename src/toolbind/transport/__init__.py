"""HTTP, for models and for tools that call a JSON API.

endpoint.py      what callers use: one server, with redirects and retries
target.py        that server's address, headers and timeouts, checked
secrets.py       the credentials among them, and how they are kept out of errors
base.py          the interface: `Transport` and `Response`
direct.py        the usual implementation, over sockets.py, loop_sockets.py and http_parser.py
via_httpx.py     the other one, for proxies and for users' own clients
connections.py   the pool of idle connections, by the `Route` of route.py
retries.py       which failures are tried again, and after how long
framing.py       a request's JSON as bytes
sse.py           a stream's bytes as JSON events
"""
