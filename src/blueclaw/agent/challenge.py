"""Audits an answer before it is given, and words the note that sends a false one back."""

from msgspec.structs import replace

from blueclaw.checks.audit import audit
from blueclaw.checks.challenge import challenge_text
from blueclaw.record.challenge import challenge
from blueclaw.record.events import Noted
from blueclaw.store.store import Store


def challenge_to(answer: str, store: Store, run_id: str) -> Noted | None:
    """Audit the run as if it ended with this answer. Return the note to record if that raises an alarm."""
    run = store.run(run_id)
    run = replace(run, summary=replace(run.summary, status="success"), answer=store.redactor.text(answer))
    found = challenge_text(run, audit(run, store.earlier(run), store.rules()).findings)
    return challenge(found.reason, found.prompt) if found else None
