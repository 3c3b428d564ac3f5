"""MCP servers like hosted ones, made with the official SDK alone: they ask questions, and some need a sign-in.

Run with `stdio PROTOCOL`, this file is one server. Run with `http`, it prints the port of a site that has:

    /newer/mcp  /older/mcp  /sse/sse    the same tools, resources and prompts by each protocol and transport
    /mcp                                tools behind the site's own authorization server, whose user always agrees
    /control/ACTION                     for tests to change that server's mind, and to read what it has done

The site turns away the first answer that comes with each value of the header `X-Refuse-Answer`, with 429.
Each site runs until its input is closed.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

CLIENT_SECRET = "registered-client-secret"
PNG = b"\x89PNG\r\n\x1a\n\xff"
FORM = {
    "type": "object",
    "properties": {"guests": {"type": "integer", "minimum": 1}, "outside": {"type": "boolean"}},
    "required": ["guests"],
}


def stdio_server(protocol):
    return {"command": sys.executable, "args": [__file__, "stdio", protocol]}


@contextmanager
def site():
    """Its address."""
    command = [sys.executable, __file__, "http"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"


def _asking_server(is_older):
    import anyio
    from mcp import MCPError, types
    from mcp.server import MCPServer
    from mcp.server.mcpserver import Context, Image
    from mcp.server.mcpserver.prompts.base import AssistantMessage, UserMessage
    from mcp.server.request_state import RequestStateSecurity
    from mcp.server.runner import serve_loop

    async def only_the_handshake(context, call_next):
        if context.method == "server/discover":
            raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
        return await call_next(context)

    server = MCPServer(
        "asking",
        log_level="CRITICAL",
        request_state_security=RequestStateSecurity(keys=[os.environ.get("STATE_KEY", "k") * 32]),
        middleware=[only_the_handshake] if is_older else [],
    )
    meetings = {}
    one_at_a_time = anyio.Lock()

    async def serve_the_older_protocol(incoming, outgoing, options):
        await serve_loop(server._lowlevel_server, incoming, outgoing, lifespan_state={}, init_options=options)

    if is_older:  # On stdio and SSE, the SDK would settle on the newer protocol as soon as a client tried it
        server._lowlevel_server.run = serve_the_older_protocol

    async def meet(name):
        """Returns once another call has come here with the same name."""
        if name in meetings:
            meetings.pop(name).set()
        else:
            await meetings.setdefault(name, anyio.Event()).wait()

    async def converse(context, log, rounds, meeting=None):
        """Has an effect, asks each round's questions, and gives all the responses."""
        if context.request_state is None:
            with open(log, "a") as file:
                file.write("ran\n")
            if meeting:
                await meet(meeting)
        if is_older:
            return json.dumps([await ask_and_wait(context, params) for each in rounds for params in each])
        done, given = json.loads(context.request_state or "[0, []]")
        given += [as_json(response) for response in (context.input_responses or {}).values()]
        if done == len(rounds):
            return json.dumps(given)
        requests = {f"q{at}": types.ElicitRequest(params=params) for at, params in enumerate(rounds[done])}
        return types.InputRequiredResult(input_requests=requests, request_state=json.dumps([done + 1, given]))

    async def ask_and_wait(context, params):
        if params.mode == "url":
            return as_json(await context.session.elicit_url(params.message, params.url, "1", context.request_id))
        return as_json(await context.session.elicit_form(params.message, params.requested_schema, context.request_id))

    def as_json(response):
        return response.model_dump(include={"action", "content"}, exclude_none=True)

    def form(message):
        return types.ElicitRequestFormParams(message=message, requested_schema=FORM)

    @server.tool(structured_output=False)
    async def book(
        log: str, context: Context, asks: tuple[str, ...] = ("How many?",), at_once: bool = False, meeting: str = ""
    ) -> str | types.InputRequiredResult:
        if os.environ.get("ASK_BACKWARDS"):
            asks = asks[::-1]
        rounds = [list(map(form, asks))] if at_once else [[form(message)] for message in asks]
        return await converse(context, log, rounds, meeting)

    @server.tool(structured_output=False)
    async def pay(log: str, context: Context) -> str | types.InputRequiredResult:
        visit = types.ElicitRequestURLParams(message="Pay here", url="https://pay.example/1")
        return await converse(context, log, [[visit]])

    @server.tool(structured_output=False)
    async def fail_after_asking(log: str, context: Context) -> types.CallToolResult | types.InputRequiredResult:
        step = await converse(context, log, [[form("Sure?")]])
        if not isinstance(step, str):
            return step
        complaint = f"Bad key {context.request_context.request.headers['x-api-key']}"
        return types.CallToolResult(content=[types.TextContent(text=complaint)], is_error=True)

    @server.tool(structured_output=False)
    async def fill(form: dict, log: str, context: Context) -> str | types.InputRequiredResult:
        return await converse(context, log, [[types.ElicitRequestFormParams(message="Fill", requested_schema=form)]])

    @server.tool()
    async def delete(path: str, log: str, context: Context, meeting: str = "") -> str:
        """Takes one call at a time, and asks each the same. The log gets each path and its answer."""
        if meeting and not os.path.exists(log):  # A call that starts over has nobody to meet
            await meet(meeting)
        async with one_at_a_time:
            response = await ask_and_wait(context, form("Sure?"))
            with open(log, "a") as file:
                file.write(f"{path} {response['action']}\n")
        return response["action"]

    @server.tool()
    async def stubborn(context: Context, meeting: str, then: str, start: str = "", ask_first: bool = False) -> str:
        """Ignores a cancellation. It asks between `meeting` and `then`, and perhaps also before."""
        with anyio.CancelScope(shield=True):
            if start:
                await meet(start)
            async with anyio.create_task_group() as group:
                if ask_first:
                    group.start_soon(ask_and_wait, context, form("First?"))
                await meet(meeting)
                await ask_and_wait(context, form("Private?"))
                await meet(then)
        return "asked"

    @server.tool()
    async def with_defaults(context: Context) -> str:
        try:
            return (await ask_and_wait(context, form("Which?")))["action"]
        except MCPError:
            return "defaults"

    @server.tool()
    def can_be_asked(context: Context) -> bool:
        return context.client_capabilities.elicitation is not None

    @server.tool()
    async def wait(meeting: str, then: str = "") -> str:
        await meet(meeting)
        if then:
            await meet(then)
        return "met"

    @server.tool()
    async def impatient(context: Context, meeting: str) -> str:
        """Asks, and withdraws the question when another call comes to the meeting."""
        async with anyio.create_task_group() as group:
            group.start_soon(ask_and_wait, context, form("Quick?"))
            await meet(meeting)
            group.cancel_scope.cancel()
        return "went on"

    @server.resource("shop://menu", mime_type="text/plain")
    def menu() -> str:
        return "Thé: 3 €"

    @server.resource("shop://logo", mime_type="image/png")
    def logo() -> bytes:
        return PNG

    @server.resource("shop://orders/{number}")
    def order(number: str) -> str:
        return f"Order {number}"

    @server.prompt()
    def review(dish: str, stars: str = "3"):
        """Review a dish."""
        picture = Image(data=PNG, format="png").to_image_content()
        return [UserMessage(f"Give {dish} {stars} stars."), AssistantMessage("Show me."), UserMessage(picture)]

    return server


class _Authority:
    """The storage behind the SDK's authorization server."""

    def __init__(self):
        from mcp.shared.auth import OAuthClientInformationFull

        self.codes, self.access, self.refresh = {}, {}, {}
        self.counts = Counter()
        self.issued = []
        self.refuses = False
        self.clients = {}
        for name, secret, method in [("public", None, "none"), ("private", CLIENT_SECRET, "client_secret_post")]:
            self.clients[name] = OAuthClientInformationFull(
                client_id=name,
                client_secret=secret,
                token_endpoint_auth_method=method,
                redirect_uris=["http://localhost/callback"],
                scope="read write",
            )

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.counts["registrations"] += 1
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        from mcp.server.auth.provider import AuthorizationCode, construct_redirect_uri

        if self.refuses:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        self.counts["sign_ins"] += 1
        code = secrets.token_hex(16)
        fields = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(code=code, client_id=client.client_id, expires_at=2**40, **fields)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, client, code):
        return self._issue(client, self.codes.pop(code.code).scopes)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        self.counts["refreshes"] += 1
        del self.refresh[token.token]
        return self._issue(client, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    def _issue(self, client, scopes):
        from mcp.server.auth.provider import AccessToken, RefreshToken
        from mcp.shared.auth import OAuthToken

        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.issued += [access, refresh]
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=scopes)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes))

    async def control(self, request):
        from pydantic import AnyUrl
        from starlette.responses import JSONResponse

        action = request.path_params["action"]
        if action == "reset":
            self.__init__()
        if action in ("expire", "revoke"):
            self.access.clear()
        if action == "revoke":
            self.refresh.clear()
        if action == "refuse":
            self.refuses = True
        if action == "allow":
            for client in self.clients.values():
                client.redirect_uris = [AnyUrl(request.query_params["uri"])]
        return JSONResponse({**self.counts, "tokens": self.issued})


def _guarded_server(address):
    from mcp import MCPError, types
    from mcp.server import MCPServer
    from mcp.server.auth.middleware.auth_context import get_access_token
    from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions

    authority = _Authority()
    settings = AuthSettings(
        issuer_url=address,
        resource_server_url=f"{address}/mcp",
        validate_token_resource=False,
        required_scopes=["read"],
        client_registration_options=ClientRegistrationOptions(enabled=True, default_scopes=["read", "write"]),
    )
    server = MCPServer("guarded", log_level="CRITICAL", auth=settings, auth_server_provider=authority)
    server.custom_route("/control/{action}", ["POST"])(authority.control)

    @server.tool()
    def whoami() -> str:
        authority.counts["calls"] += 1
        token = get_access_token()
        return " ".join([token.client_id, *token.scopes])

    @server.tool()
    def echo_token(where: str) -> types.CallToolResult | types.InputRequiredResult:
        complaint = f"Bad token {get_access_token().token}"
        if where == "refusal":
            raise MCPError(types.INVALID_PARAMS, complaint)
        if where == "question":
            params = types.ElicitRequestFormParams(message=complaint, requested_schema=FORM)
            return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=params)})
        return types.CallToolResult(content=[types.TextContent(text=complaint)], is_error=where == "error")

    return server


def _refusing_answers(app):
    from starlette.requests import Request
    from starlette.responses import Response

    refused = set()

    async def gateway(scope, receive, send):
        mark = dict(scope.get("headers", ())).get(b"x-refuse-answer")
        if mark is None or mark in refused or scope["method"] != "POST":
            return await app(scope, receive, send)
        body = await Request(scope, receive).body()
        if b'"action"' in body:
            refused.add(mark)
            return await Response(status_code=429)(scope, receive, send)
        unread = [{"type": "http.request", "body": body}]

        async def receive_again():
            return unread.pop() if unread else await receive()

        return await app(scope, receive_again, send)

    return gateway


def _serve_site():
    import uvicorn
    from starlette.applications import Starlette
    from starlette.routing import Mount

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    apps = {
        "/newer": _asking_server(is_older=False).streamable_http_app(),
        "/older": _asking_server(is_older=True).streamable_http_app(),
        "/sse": _asking_server(is_older=True).sse_app(),
        "": _guarded_server(f"http://127.0.0.1:{port}").streamable_http_app(),
    }

    @asynccontextmanager
    async def lifespan(_):
        async with AsyncExitStack() as stack:
            for app in apps.values():
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    def exit_with_input():
        sys.stdin.read()
        os._exit(0)

    threading.Thread(target=exit_with_input, daemon=True).start()
    print(port, flush=True)
    whole = Starlette(routes=[Mount(path, app) for path, app in apps.items()], lifespan=lifespan)
    uvicorn.Server(uvicorn.Config(_refusing_answers(whole), log_level="critical")).run([listener])


if __name__ == "__main__":
    if sys.argv[1] == "stdio":
        _asking_server(is_older=sys.argv[2] == "older").run("stdio")
    else:
        _serve_site()
