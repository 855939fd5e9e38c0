"""An MCP server that behaves as older and less careful ones do. Run it for stdio, or use `Remote` for HTTP."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PIXEL = "R0lGODlhAQABAAAAACw="
RESULTS = {
    "pid": lambda: {"content": [{"type": "text", "text": str(os.getpid())}]},
    "both": lambda: {"content": [{"type": "text", "text": "Found 1"}], "structuredContent": {"rows": [7]}},
    "picture": lambda: {"content": [{"type": "image", "data": PIXEL, "mimeType": "image/gif"}]},
    "variables": lambda: {"content": [{"type": "text", "text": json.dumps(dict(os.environ))}]},
    "crash": lambda: sys.exit("out of memory"),
}


def answer(request):
    """A request that it does not know ends it, as on SDK 1.9.0."""
    if request["method"] == "initialize":
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "odd", "version": "1"},
        }
    elif request["method"] == "tools/list":
        result = {
            "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in RESULTS],
            "nextCursor": "again",
        }
    else:
        result = RESULTS[request["params"]["name"]]()
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})


class Remote(ThreadingHTTPServer):
    """It wants a token, and knows only its latest session."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.session, self.expired_status = f"http://127.0.0.1:{self.server_port}/mcp", 0, 404
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request, status, body = json.loads(self.rfile.read(int(self.headers["content-length"]))), 202, ""
        if self.headers["authorization"] != "Bearer open-sesame":
            status = 401
        elif request["method"] != "initialize" and self.headers["mcp-session-id"] != str(self.server.session):
            status = self.server.expired_status
        elif "id" in request:
            status, body = 200, answer(request)
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", str(self.server.session))
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(answer(request), flush=True)
