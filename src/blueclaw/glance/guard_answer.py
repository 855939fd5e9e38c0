"""Audits an answer while the agent waits in its hook, and before the answer has reached its history."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from blueclaw import processes
from blueclaw.glance.activity import alarms_of
from blueclaw.glance.histories import Histories, stamps_of
from blueclaw.glance.private_store import Latest, whole_runs
from blueclaw.record import clock
from blueclaw.record.findings import Finding
from blueclaw.record.messages import Text
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run
from blueclaw.sources.base import AgentSource
from blueclaw.sources.jsonl import JsonLinesSource
from blueclaw.sources.live import LiveConversation

# How long after a hook starts the history may still lack its last rows: as a rule, and at most.
USUAL_LAG, LONGEST_LAG = clock.SECOND // 5, 2 * clock.SECOND


class AuditedAnswer(NamedTuple):
    """A run as if it ended with the answer."""

    key: str
    run: Run
    alarms: list[Finding]  # which name an earlier run by its key
    patience: int  # how long it is worth waiting for the history to hold more of the run


def audit_answer(
    source: AgentSource, live: LiveConversation, answer: str | None, histories: Histories
) -> AuditedAnswer | None:
    """Audit the latest run, and again as its last rows arrive. Without `answer`, the history's own is taken."""
    process = processes.find(os.getpid())
    started = process.started if process else clock.now()
    while live.path and (stamps := stamps_of(source, live.path)):
        found, is_enough = None, False
        if isinstance(source, JsonLinesSource):
            # The end of one file is quick to read, and enough unless subagents may have done some of the work.
            runs = whole_runs(source, live.path)
            if latest := next(runs, None):
                found = _audited(latest, (each.run for each in runs), answer, histories.rules)
                is_delegated = any(step.kind == "subagent" for step in latest.run.steps)
                is_enough = len(stamps) == 1 or not (is_delegated or found.alarms)
        if not is_enough:
            found = _audited_with_subagents(source, live, answer, histories)
        patience = found.patience if found else USUAL_LAG
        while (has_not_grown := stamps_of(source, live.path) == stamps) and clock.now() < started + patience:
            time.sleep(0.01)
        if has_not_grown or not patience or clock.now() > started + 2 * LONGEST_LAG:
            return found
    return None


def _audited_with_subagents(
    source: AgentSource, live: LiveConversation, answer: str | None, histories: Histories
) -> AuditedAnswer | None:
    with histories.opened(source, live) as (private, _):
        store = private.store
        if not (latest := private.latest(store.summaries())):
            return None
        found = _audited(latest, store.earlier(latest.run), answer, histories.rules)
        keyed = [replace(a, evidence_run=store.key_of(a.evidence_run)) if a.evidence_run else a for a in found.alarms]
        return found._replace(alarms=keyed)


def _audited(latest: Latest, earlier: Iterable[Run], answer: str | None, rules: Rules) -> AuditedAnswer:
    run = latest.run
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
    return AuditedAnswer(latest.key, ended, alarms_of(ended, earlier, rules), patience)
