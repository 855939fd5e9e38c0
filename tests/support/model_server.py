"""A scripted model on loopback, speaking Anthropic's Messages API and both of OpenAI's.

It refuses histories that the real APIs refuse, and counts tokens by the real prompt-cache rules.
"""

import base64
import hashlib
import itertools
import json
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SMALLEST_CACHED, LOOK_BACK = 1024, 20
BINDS_THINKING = re.compile(r"claude-[a-z]+-5-[1-9]")
_ids = itertools.count(1)


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); arguments may be raw text
    thinking: str = ""
    stop: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    # drop, end (cleanly, too early), event (an error in the stream), hang, pings, no_done or page (of HTML):
    fault: str | None = None
    usage: dict | None = None
    delay: float = 0
    call_id: str | None = None
    error: dict = field(default_factory=dict)  # more fields for a failure's error object
    edit: Callable = lambda event: None  # changes each event of the stream in place
    deltas: list = field(default_factory=list)  # on Chat Completions, these come first


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def sh(command, **more):
    return call("shell_command", command=command, **more)


@dataclass
class Seen:
    path: str
    body: dict
    headers: dict
    at: float
    usage: dict = field(default_factory=dict)

    @property
    def is_side_call(self):
        return not self.body.get("tools")

    @property
    def items(self):
        """The conversation as (kind, id or text), whatever the protocol."""
        for message in self.body.get("messages") or self.body["input"]:
            if message.get("type", "").startswith("function_call"):
                yield ("result" if "output" in message else "call"), message["call_id"], message.get("output")
            elif message.get("role") == "tool":
                yield "result", message["tool_call_id"], _blocks(message["content"])[0]["text"]
            elif "role" in message:
                for block in _blocks(message.get("content")):
                    if block["type"] == "tool_use":
                        yield "call", block["id"], None
                    elif block["type"] == "tool_result":
                        yield "result", block["tool_use_id"], block["content"]
                    elif block["type"] == "text":
                        yield message["role"], None, block["text"]
                yield from (("call", made["id"], None) for made in message.get("tool_calls", ()))

    @property
    def results(self):
        return [text for kind, _, text in self.items if kind == "result"]

    @property
    def prompts(self):
        return [text for kind, _, text in self.items if kind == "user"]

    @property
    def step(self):
        """Tool results since the latest prompt."""
        kinds = [kind for kind, _, _ in self.items][::-1]
        return kinds[: kinds.index("user")].count("result")

    @property
    def system(self):
        listed = "".join(text for kind, _, text in self.items if kind == "system")
        return listed or self.body.get("instructions") or _blocks(self.body["system"])[0]["text"]

    def signature(self, at=None):
        """Later Claude models sign a thinking block together with all that came before it."""
        if not BINDS_THINKING.search(self.body["model"]):
            return "c2ln"
        prefix = json.dumps([self.body["system"], self.body.get("tools"), self.body["messages"][:at]])
        return hashlib.sha256(prefix.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()

    @property
    def stale_thinking(self):
        messages = enumerate(self.body.get("messages", ()))
        signed = [(n, b["signature"]) for n, m in messages for b in _blocks(m.get("content")) if "signature" in b]
        return sum(signature != self.signature(n) for n, signature in signed)

    def flaw(self):
        binding = (self.body.get("thinking") or {}).get("block_binding", {})
        if binding and "thinking-binding-controls-2026-08-01" not in self.headers.get("anthropic-beta", ""):
            return "block_binding needs its beta header"
        checked = BINDS_THINKING.search(self.body["model"]) and binding.get("prefix_mismatch_behavior") != "drop_block"
        if checked and self.stale_thinking:
            return "The block is bound to a different conversation."
        waiting, asked, answering = set(), set(), False
        for kind, name, text in self.items:
            if kind == "call":
                if name in asked or (answering and waiting):
                    return f"tool call {name} repeats, or follows an unanswered one"
                waiting.add(name), asked.add(name)
            elif kind == "result":
                if name not in waiting:
                    return f"result {name} has no call"
                waiting.remove(name)
            elif waiting:
                return f"calls without results: {sorted(waiting)}"
            elif not text.strip() and self.path.endswith("/messages"):
                return "text blocks must not be empty"
            answering = kind == "result"
        if json.dumps(self.body).count('"cache_control": {') > 4:
            return "more than four cache breakpoints"
        return f"calls without results: {sorted(waiting)}" if waiting else None


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.refused, self.cached = [], [], set()
        self.hung_up = threading.Event()
        self.side = Say("NONE")
        self.is_strict = True  # without its checks and counts it answers at once, for timing a client
        self.capabilities = ["completion", "tools"]  # as Ollama lists them
        self.loaded, self.window = [], 128_000  # the models that Ollama has loaded, and their window
        self.script = lambda _: Say("Done.")
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def play(self, *replies):
        """Gives these replies in order, then `Done.`; side calls get `self.side`."""
        queue = iter(replies)
        self.script = lambda seen: self.side if seen.is_side_call else next(queue, Say("Done."))

    @property
    def turns(self):
        return [seen for seen in self.seen if not seen.is_side_call]

    def bill(self):
        """At Claude Sonnet 4.6's list prices."""
        prices = {"fresh": 3, "read": 0.3, "written": 3.75, "output": 15}
        return sum(seen.usage.get(kind, 0) * price for seen in self.seen for kind, price in prices.items()) / 1e6

    def count(self, seen):
        body = seen.body
        if not self.is_strict:
            return {"fresh": 100, "read": 0, "written": 0}
        if not seen.path.endswith("/messages"):
            return {"fresh": len(json.dumps(body)) // 4, "read": 0, "written": 0}
        parts = [*body.get("tools", ()), *_blocks(body.get("system"))]
        parts += [block for message in body["messages"] for block in _blocks(message["content"])]
        prefix, size, chain, marked = hash(body["model"]), 0, [], []
        for part in parts:
            text = repr([item for item in part.items() if item[0] != "cache_control"])
            prefix, size = hash((prefix, text)), size + len(text) // 4
            chain.append((prefix, size))
            if size >= SMALLEST_CACHED and ("cache_control" in part or (part is parts[-1] and "cache_control" in body)):
                marked.append(len(chain))
        looked_at = [link for end in marked for link in chain[max(0, end - LOOK_BACK) : end]]
        read = max((tokens for key, tokens in looked_at if key in self.cached), default=0)
        self.cached.update(chain[end - 1][0] for end in marked)
        written = chain[marked[-1] - 1][1] - read if marked else 0
        return {"fresh": size - read - written, "read": read, "written": written}

    def handle_error(self, request, client_address):
        self.hung_up.set()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        loaded = [{"name": f"{name}:latest", "context_length": self.server.window} for name in self.server.loaded]
        self._send(200 if self.path == "/api/ps" else 404, "application/json", json.dumps({"models": loaded}), {})

    def do_POST(self):
        raw, server = self.rfile.read(int(self.headers["content-length"])), self.server
        if self.path == "/api/show":
            shown = {"capabilities": server.capabilities, "parameters": 'stop      "<end>"\ntemperature      0.6'}
            return self._send(200, "application/json", json.dumps(shown), {})
        if self.path == "/api/generate":
            server.loaded.append(json.loads(raw)["model"])
            return self._send(200, "application/json", "{}", {})
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.path.partition("?")[0], json.loads(raw), headers, time.perf_counter())
        server.seen.append(seen)
        if flaw := server.is_strict and seen.flaw():
            server.refused.append(flaw)
        say = Say(flaw, status=400) if flaw else server.script(seen)
        time.sleep(say.delay)
        if say.status != 200:
            error = {"type": "error", "error": {"type": "api_error", "message": say.text or "scripted failure"}}
            error["error"] |= say.error
            return self._send(say.status, "application/json", json.dumps(error), say.headers)
        calls = [
            (say.call_id or f"toolu_{next(_ids):012}", name, given if isinstance(given, str) else json.dumps(given))
            for name, given in say.calls
        ]
        seen.usage = say.usage or {**server.count(seen), "output": 10 + len(say.text + str(say.calls)) // 4}
        protocol = {"messages": _anthropic, "completions": _chat, "responses": _responses}[seen.path.rpartition("/")[2]]
        if not seen.body.get("stream") and protocol is _anthropic:
            return self._send(
                200, "application/json", json.dumps(_whole_message(say, calls, seen.usage, seen.body["model"])), {}
            )
        events = list(protocol(say, calls, seen.usage, seen.body["model"]))
        for event in (event for event in events if event != "[DONE]"):
            if event.get("delta") == {"type": "signature_delta", "signature": "c2ln"}:
                event["delta"]["signature"] = seen.signature()
            say.edit(event)
        if say.fault == "pings":
            return self._ping(events[0], protocol is _anthropic)
        if say.fault == "page":
            return self._send(200, "text/html; charset=utf-8", say.text, {})
        if say.fault == "no_done":
            events.remove("[DONE]")
        elif say.fault:
            events = events[: -3 if protocol is _chat else -2]
        if say.fault == "event":
            events.append({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            if event != "[DONE]"
            else "data: [DONE]\n\n"
            for event in events
        )
        self._send(200, "text/event-stream", stream, {}, missing=100 * (say.fault in ("drop", "hang")))
        if say.fault == "hang":
            self.rfile.read(1)
            server.hung_up.set()
        return None

    def _ping(self, first, is_anthropic):
        start = f"event: message_start\ndata: {json.dumps(first)}\n\n" if is_anthropic else ""
        self._send(200, "text/event-stream", start, {}, missing=10**6)
        for _ in range(1000):
            self.wfile.write(b'event: ping\ndata: {"type": "ping", "choices": []}\n\n')
            time.sleep(0.02)

    def _send(self, status, kind, text, headers, missing=0):
        data = text.encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data) + missing, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
        self.close_connection = bool(missing)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def _anthropic(say, calls, usage, model):
    long_lived = usage.get("written_1h", 0)
    counts = {
        "input_tokens": usage["fresh"],
        "cache_read_input_tokens": usage["read"],
        "cache_creation_input_tokens": usage["written"],
        "cache_creation": {
            "ephemeral_1h_input_tokens": long_lived,
            "ephemeral_5m_input_tokens": usage["written"] - long_lived,
        },
        "output_tokens": 1,
    }
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": {**message, "usage": counts}}
    blocks = []
    if say.thinking:
        deltas = [
            {"type": "thinking_delta", "thinking": say.thinking},
            {"type": "signature_delta", "signature": "c2ln"},
        ]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if say.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in _halves(say.text)]))
    for call_id, name, given in calls:
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in _halves(given)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = say.stop or ("tool_use" if calls else "end_turn")
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": usage["output"]}}
    yield {"type": "message_stop"}


def _whole_message(say, calls, usage, model):
    message = next(_anthropic(say, calls, usage, model))["message"]
    content = _blocks(say.text or None) + [
        {"type": "tool_use", "id": i, "name": n, "input": json.loads(a)} for i, n, a in calls
    ]
    stop = say.stop or ("tool_use" if calls else "end_turn")
    return {
        **message,
        "content": content,
        "stop_reason": stop,
        "usage": {**message["usage"], "output_tokens": usage["output"]},
    }


def _chat(say, calls, usage, model):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": model,
            "choices": [choice],
        }

    yield chunk({"role": "assistant", "reasoning_content": say.thinking or None})
    yield from map(chunk, say.deltas)
    yield from (chunk({"content": part}) for part in _halves(say.text))
    for index, (call_id, name, given) in enumerate(calls):
        yield chunk({"tool_calls": [{"index": index, "id": call_id, "type": "function", "function": {"name": name}}]})
        yield from (chunk({"tool_calls": [{"index": index, "function": {"arguments": p}}]}) for p in _halves(given))
    yield chunk({}, "length" if say.stop == "max_tokens" else "tool_calls" if calls else "stop")
    prompt = usage["fresh"] + usage["read"]
    counts = {"prompt_tokens": prompt, "completion_tokens": usage["output"], "total_tokens": prompt + usage["output"]}
    yield {**chunk({}), "choices": [], "usage": {**counts, "prompt_tokens_details": {"cached_tokens": usage["read"]}}}
    yield "[DONE]"


def _responses(say, calls, usage, model):
    done = "response.output_item.done"
    if say.thinking:
        summary = [{"type": "summary_text", "text": say.thinking}]
        yield {
            "type": done,
            "item": {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "c2ln"},
        }
    yield from ({"type": "response.output_text.delta", "delta": part} for part in _halves(say.text))
    for call_id, name, given in calls:
        yield {"type": done, "item": {"type": "function_call", "call_id": call_id, "name": name, "arguments": given}}
    yield {"type": "response.in_progress", "response": {"model": model}}
    status = "incomplete" if say.stop == "max_tokens" else "completed"
    counts = {"input_tokens": usage["fresh"] + usage["read"], "output_tokens": usage["output"]}
    counts["input_tokens_details"] = {"cached_tokens": usage["read"]}
    response = {
        "model": model,
        "status": status,
        "usage": counts,
        "incomplete_details": {"reason": "max_output_tokens"},
    }
    yield {"type": f"response.{status}", "response": response}
