"""An HTTP server on loopback that notes what is posted to it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int


class Webhook(ThreadingHTTPServer):
    """Answers each post to a path with the next of `statuses[path]`, and then with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.statuses, self.posts, self.answer = f"http://127.0.0.1:{self.server_port}", {}, [], b""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, waiting = self.rfile.read(int(self.headers["content-length"])), self.server.statuses.get(self.path)
        status = waiting.pop(0) if waiting else 200
        self.server.posts.append(Post(self.path, self.headers, body, status))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.server.answer)

    def log_message(self, *_):
        pass
