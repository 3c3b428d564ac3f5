"""An MCP server made with the official SDK alone. Run it with `stdio`, or with some `http` and `sse` for ports.

With ports, it prints each one. Write a port to its input, and it answers with a line once that server has exited.
"""

import os
import signal
import socket
import sys

import anyio
import uvicorn
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("fixture", log_level="CRITICAL")


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def about(context: Context) -> dict[str, str]:
    """Describe this process."""
    headers = getattr(context.request_context.request, "headers", {})
    return {"pid": str(os.getpid()), "given": headers.get("x-given") or os.environ.get("GIVEN", "")}


@server.tool()
def append(path: str, then_die: bool = False) -> str:
    """Add a line to a file."""
    with open(path, "a") as file:
        file.write("ran\n")
    if then_die:
        os._exit(1)
    return "done"


@server.tool()
def picture() -> types.CallToolResult:
    """Text, an image and a sound."""
    media = [
        types.ImageContent(data="AAAA", mime_type="image/png"),
        types.AudioContent(data="AAAA", mime_type="audio/wav"),
    ]
    return types.CallToolResult(content=[types.TextContent(text="Look:"), *media])


@server.tool()
def fail() -> types.CallToolResult:
    """Report an error."""
    return types.CallToolResult(content=[types.TextContent(text="No such city.")], is_error=True)


@server.tool()
async def hang() -> str:
    """Never answer."""
    await anyio.sleep_forever()


if sys.argv[1] == "stdio":
    server.run("stdio")
else:
    children = {}  # Process ids, by port
    for transport in sys.argv[1:]:  # Forked, since importing the SDK is most of what a server costs
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            children[port] = os.fork()
            if children[port] == 0:
                app = server.sse_app() if transport == "sse" else server.streamable_http_app()
                uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
                sys.exit()
        print(port, flush=True)
    for line in sys.stdin:
        os.waitpid(children.pop(int(line)), 0)
        print("exited", flush=True)
    for child in children.values():
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
