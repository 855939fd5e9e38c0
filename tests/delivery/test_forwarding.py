import gzip

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from blueclaw.config.settings import load_settings
from blueclaw.delivery.forwarding import Forwarder
from blueclaw.sources.otlp.decode import from_trace_protobuf
from tests.support.records import run_events, shell_step


def forwarder(world, webhook, **more):
    world.configure(forward={"endpoint": webhook.url, **more})
    return Forwarder(load_settings(), world.store())


def test_spans_that_a_sink_drops_are_reported_and_not_sent_again(world, webhook):
    world.add(run_events())
    dropped = {"rejected_spans": 2, "error_message": "too old"}
    webhook.answer = ExportTraceServiceResponse(partial_success=dropped).SerializeToString()
    first, second = (forwarder(world, webhook).send() for _ in range(2))
    assert first.problem.endswith("2 of the spans, saying 'too old'.")
    assert (first.waiting, second.sent, second.problem) == (0, 0, None)


def test_runs_share_a_request_and_a_refused_one_holds_up_no_other(world, webhook):
    refused, *_ = world.add(run_events(), run_events(), run_events())
    sending, webhook.statuses["/v1/traces"] = forwarder(world, webhook), [400, 400]
    report = sending.send()
    assert (report.sent, report.waiting, [*report.refused]) == (2, 1, [refused])
    assert [len(from_trace_protobuf(gzip.decompress(post.body)).spans) for post in webhook.posts] == [6, 2, 2, 2]
    assert (sending.send().sent, forwarder(world, webhook).send().sent) == (0, 1)


def test_content_is_redacted_with_the_env_of_that_moment(world, webhook):
    sending = forwarder(world, webhook, content=True)
    world.add(run_events("Use plumtree42", [shell_step("login plumtree42", "plumtree42 is good")]))
    (world.project / ".env").write_text("SHOP_API_KEY=plumtree42\n")
    sending.send()
    sent = gzip.decompress(webhook.posts[0].body)
    assert b"is good" in sent and b"plumtree" not in sent
