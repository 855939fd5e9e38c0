"""A real `blueclaw serve` for a test."""

import re
import socket

import httpx2


class Serving:
    def __init__(self, world, port=0, **variables):
        self.process = world.spawn("serve", "--port", port, **variables)
        self.printed = ""
        while "BLUECLAW_API_KEY" not in self.printed:
            line = self.process.stdout.readline()
            assert line, self.process.stderr.read()
            self.printed += line
        self.url, self.token = re.search(r"BLUECLAW_URL=(\S+) BLUECLAW_API_KEY=(\S+)", self.printed).groups()

    def post(self, path, headers=None, **body):
        headers = {"authorization": f"Bearer {self.token}", "content-type": "application/json", **(headers or {})}
        return httpx2.post(self.url + path, headers=headers, timeout=60, **body)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
