import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from blueclaw.config.settings import load_settings
from blueclaw.delivery.forwarding import forward_runs


class PickySink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        answer = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.SerializeToString())


def test_spans_that_a_sink_drops_are_reported_and_not_sent_again(world):
    world.turn()
    with HTTPServer(("127.0.0.1", 0), PickySink) as sink:
        threading.Thread(target=sink.handle_request, daemon=True).start()
        world.configure(forward={"endpoint": f"http://127.0.0.1:{sink.server_port}"})
        first, second = (forward_runs(load_settings(), world.store()) for _ in range(2))
    assert first.problem.endswith("2 of its spans, saying 'too old'.")
    assert (first.waiting, second.sent, second.problem) == (0, 0, None)
