import gzip

import msgspec
import pytest
from msgspec.structs import replace

from blueclaw.config.settings import load_settings
from blueclaw.delivery.pushing import Pusher
from blueclaw.record.events import Compacted, FileChange
from tests.support.records import run_events, shell_step


@pytest.mark.parametrize("content", [False, True])
def test_words_go_only_with_content_and_are_redacted_with_the_env_of_that_moment(world, webhook, content):
    events = run_events("PRIVATE", [shell_step("x")], branch="PRIVATE", title="PRIVATE", repository="/code/app")
    change = FileChange("PRIVATE.py", "changed", diff="@@ -1 +1 @@\n+PRIVATE plumtree42\n")
    events[3] = replace(events[3], kind="command", command="PRIVATE plumtree42", paths=("PRIVATE",))
    events[4] = replace(events[4], changes=(change,), tool_time=7, output_file="PRIVATE")
    world.add([*events, Compacted(at=events[4].at, strategy="summarize", summary="PRIVATE")])
    pusher, webhook.statuses["/v1/push"] = Pusher(load_settings(), world.store(), webhook.url, "t", content), [204]
    (world.project / ".env").write_text("SHOP_API_KEY=plumtree42\n")
    assert pusher.send().sent == 1
    body = gzip.decompress(webhook.posts[0].body)
    assert (b"PRIVATE" in body, b"+PRIVATE [REDACTED" in body, b"plumtree" in body) == (content, content, False)
    (run,) = msgspec.msgpack.decode(body)["parcels"]  # the name that released servers know
    by_type = {event["type"]: event for event in run["events"]}
    assert (by_type["step"]["kind"], by_type["step_end"]["tool_time"]) == ("command", 7)
