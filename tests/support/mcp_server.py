"""A real MCP server: `mcp_server.py stdio`, or `mcp_server.py sse|streamable-http PORT`."""

import os
import sys

import anyio
from mcp.server.mcpserver import MCPServer

server = MCPServer("test")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool(name="file_read")
def clashing() -> str:
    return "from the server"


@server.tool()
def broken() -> str:
    raise ValueError("out of order")


@server.tool()
async def stall() -> str:
    await anyio.sleep(60)
    return "late"


@server.tool()
def either(path: str = "", url: str = "") -> str:
    return path or url


branches = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("path", "url")]
server._tool_manager.get_tool("either").parameters = {"type": "object", "oneOf": branches}
server._tool_manager.get_tool("stall").parameters = {"type": "object"}

server.run(sys.argv[1], **({"port": int(sys.argv[2])} if len(sys.argv) > 2 else {}))
