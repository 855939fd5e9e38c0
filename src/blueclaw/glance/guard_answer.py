"""Audits an answer while the agent waits in its hook, and before the answer has reached its history."""

import os
import time
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from blueclaw import processes
from blueclaw.glance.activity import alarms_of
from blueclaw.glance.histories import stamps_of
from blueclaw.glance.runs import whole_runs
from blueclaw.record import clock
from blueclaw.record.findings import Finding
from blueclaw.record.messages import Text
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run
from blueclaw.sources.base import AgentSource
from blueclaw.sources.live import LiveConversation
from blueclaw.store.caches import EARLIER_RUNS
from blueclaw.store.store import Store

# How long after a hook starts the history may still lack its last rows: as a rule, and at most.
USUAL_LAG, LONGEST_LAG = clock.SECOND // 5, 2 * clock.SECOND


class AuditedAnswer(NamedTuple):
    """A run as if it ended with the answer. Its id is its key."""

    run: Run
    alarms: list[Finding]  # which name an earlier run by its key
    patience: int  # how long it is worth waiting for the history to hold more of the run


def audit_answer(store: Store, source: AgentSource, live: LiveConversation, answer: str | None) -> AuditedAnswer | None:
    """Audit the latest run, and again as its last rows arrive. Without `answer`, the history's own is taken."""
    process = processes.find(os.getpid())
    started = process.started if process else clock.now()
    while stamps := stamps_of(source, live.path):
        runs = whole_runs(store.db, source, live.session_id, list(stamps))
        latest = next(runs, None)
        found = _audited(latest, islice(runs, EARLIER_RUNS), answer, store.rules()) if latest else None
        patience = found.patience if found else USUAL_LAG
        while (has_not_grown := stamps_of(source, live.path) == stamps) and clock.now() < started + patience:
            time.sleep(0.01)
        if has_not_grown or not patience or clock.now() > started + 2 * LONGEST_LAG:
            return found
    return None


def _audited(run: Run, earlier: Iterable[Run], answer: str | None, rules: Rules) -> AuditedAnswer:
    last_call = next((call for call in reversed(run.calls) if call.is_turn), None)
    # Those of its steps that no later reply has taken into account.
    last_steps = [step for step in run.steps if not step.parent and step.start >= (last_call.start if last_call else 0)]
    written = run.answer
    if not written and last_call and not last_steps:  # some agents end a run only after their hooks
        written = "\n\n".join(block.text for block in last_call.reply if isinstance(block, Text))
    if written and written.strip().endswith((answer or "").strip()):
        patience = 0
    elif answer and all(step.end for step in last_steps):
        patience = USUAL_LAG
    else:
        patience = LONGEST_LAG
    ended = replace(run, summary=replace(run.summary, status="success"), answer=answer or written)
    return AuditedAnswer(ended, alarms_of(ended, earlier, rules), patience)
