"""The guard's two processes: one answers a hook, and one follows a conversation so that most hooks need not ask.

Starting Python takes longer than a tool call should wait. So a monitor checks the conversation as it grows, and keeps
a mark for as long as all is well. The hook looks for that mark, and only asks when it is missing.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from blueclaw.app.opening import opened_store
from blueclaw.atomic import replace_file
from blueclaw.background import in_background
from blueclaw.config.glance import GuardConfig
from blueclaw.config.location import has_config
from blueclaw.config.paths import config_files, data_home
from blueclaw.error_log import log_internal_error
from blueclaw.glance import disk
from blueclaw.glance.activity import UNDER_WAY
from blueclaw.glance.guard import Guard, Intervention
from blueclaw.glance.histories import stamps_of
from blueclaw.record import clock
from blueclaw.sources.base import AgentSource
from blueclaw.sources.hooks import GuardRequest, Moment
from blueclaw.sources.live import names_in, stamp
from blueclaw.sources.registry import source_named
from blueclaw.store.database import StoreError

POLL_SECONDS, SWITCH_SECONDS = 0.05, 0.5  # between looks at the history, and at the kill switch
# A monitor leaves when the history has not grown for this long: after a turn, and in the middle of one.
AT_REST_SECONDS, SILENT_SECONDS = 20, 1800
REPLY_LAG_SECONDS = 0.5  # the reply that asks for a tool, and names the model, can reach the history after the hook
OUTAGE_PAUSE = 60 * clock.SECOND  # a store that is down can take long to fail, so not every hook tries it
COPIES_KEPT, CAUSES_KEPT = clock.DAY, 90 * clock.DAY


def answer_hook(agent: str, moment: Moment, event: bytes) -> str:
    """Return the reply to a hook's event, which is empty if the agent may go on. So it is on any fault of ours."""
    outage = disk.glance_folder(data_home(), disk.GUARD) / "store.down"
    try:
        source = source_named(agent)
        if not (source and (hooks := source.hooks())) or clock.now() - stamp(outage).written < OUTAGE_PAUSE:
            return ""
        payload = json.loads(event.decode("utf-8-sig", "replace"))
        request = hooks.read_request(payload)
        if not request.session_id:
            return ""
        with _opened(source, request) as guard:
            guard.note_model()
            found = None if moment in ("model", "start") else _check_for_hook(guard, moment)
            if found and guard.step_in(found):
                hooks.tell_user(moment, found.message)
                return json.dumps(hooks.refusal(moment, found.message, payload))
            if moment not in ("model", "answer") and not guard.awaits_model():
                _start_monitor(agent, request)
    except Exception as error:
        log_internal_error(f"guarding {agent}, which went on", error)
        if isinstance(error, StoreError):
            disk.save(outage, None)
    return ""


def run_monitor(agent: str, encoded_request: bytes) -> None:
    """Keep a conversation's mark until there is a reason to step in, or nothing more happens in it."""
    source, request = source_named(agent), msgspec.json.decode(encoded_request, type=GuardRequest)
    mark = _mark_of(request)
    with disk.locked(mark.with_suffix(".running"), 0) as is_the_only_one:
        if not (source and is_the_only_one):
            return
        try:
            with _opened(source, request) as guard:
                _follow(guard, source, request, mark)
        finally:
            mark.unlink(missing_ok=True)
        _sweep()


@contextmanager
def _opened(source: AgentSource, request: GuardRequest) -> Iterator[Guard]:
    with suppress(OSError):
        os.chdir(request.cwd or ".")  # whose config and store apply
    config = GuardConfig()
    if has_config():
        from blueclaw.config.settings import load_settings

        config = load_settings().config.guard
    with opened_store() as store:
        yield Guard(store, config, data_home(), source, request)


def _check_for_hook(guard: Guard, moment: Moment) -> Intervention | None:
    """Check, and before a tool call check again while the history has yet to name a model that may be disabled."""
    found, deadline = guard.check(moment), time.monotonic() + REPLY_LAG_SECONDS
    while moment == "tool" and guard.awaits_model() and time.monotonic() < deadline:
        time.sleep(0.01)
        found = guard.check(moment)
    return found


def _follow(guard: Guard, source: AgentSource, request: GuardRequest, mark: Path) -> None:
    stamps, grown, checked = None, time.monotonic(), 0.0
    configs = _config_stamps()
    while mark.exists():
        now, latest = time.monotonic(), stamps_of(source, request.path)
        if latest != stamps or now > checked + SWITCH_SECONDS:
            grown, stamps, checked = now if latest != stamps else grown, latest, now
            if guard.check("tool") or guard.awaits_model() or _config_stamps() != configs:
                return
            if mark.read_bytes() != (ours := _mark_line(os.getpid(), request)):
                replace_file(mark, ours)
        if now - grown > (SILENT_SECONDS if guard.activity.status in UNDER_WAY else AT_REST_SECONDS):
            return
        time.sleep(POLL_SECONDS)


def _start_monitor(agent: str, request: GuardRequest) -> None:
    from subprocess import PIPE

    mark = _mark_of(request)
    with disk.locked(mark.with_suffix(".running"), 0) as is_free:
        if not is_free:
            return
    monitor = in_background("hooks", "monitor", agent, stdin=PIPE)
    replace_file(mark, _mark_line(monitor.pid, request))
    assert monitor.stdin
    with monitor.stdin:
        monitor.stdin.write(msgspec.json.encode(replace(request, tool_input=None)))


def _mark_of(request: GuardRequest) -> Path:
    return disk.glance_folder(data_home(), disk.GUARD) / f"{disk.name_for(request.session_id)}.monitor"


def _mark_line(pid: int, request: GuardRequest) -> bytes:
    return f"{pid} {request.session_id}\n".encode()


def _config_stamps() -> list[tuple[int, int]]:
    return [stamp(path) for path in config_files()]


def _sweep() -> None:
    """Delete what is kept of old conversations, as a user of the guard may never look at the glance."""
    for name in (disk.CONVERSATIONS, disk.GUARD):
        folder = disk.glance_folder(data_home(), name)
        for path in map(folder.joinpath, names_in(folder)):
            holds_causes = name == disk.GUARD and not path.suffix
            if clock.now() - stamp(path).written > (CAUSES_KEPT if holds_causes else COPIES_KEPT):
                disk.remove(path)
