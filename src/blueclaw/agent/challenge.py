"""Audits an answer before it is given, and words the note that sends a false one back."""

from msgspec.structs import replace

from blueclaw.agent.turn import Turn
from blueclaw.checks.audit import audit
from blueclaw.checks.challenge import challenge_text
from blueclaw.record.challenge import CHALLENGE, challenge
from blueclaw.record.events import Noted
from blueclaw.record.redaction import PLACEHOLDER
from blueclaw.record.run import Run, Step


def challenge_to(answer: str, turn: Turn) -> Noted | None:
    """Audit the run as if it ended with this answer. Return the note to record if that raises an alarm.

    The note quotes the record. Where that is redacted, the model's unredacted text is put in `turn.originals`.
    """
    store = turn.recorder.store
    run = store.run(turn.recorder.run_id)
    run = replace(run, summary=replace(run.summary, status="success"), answer=store.redactor.text(answer))
    found = challenge_text(run, audit(run, store.earlier(run), store.rules()).findings)
    if found and PLACEHOLDER.search(found.prompt):
        real = replace(run, answer=answer, steps=[_unredacted(step, turn) for step in run.steps])
        findings = audit(real, store.earlier(run), store.rules()).findings
        if unredacted := challenge_text(_without_redacted_diffs(real), findings):
            turn.originals[CHALLENGE] = unredacted.prompt
    return challenge(found.reason, found.prompt) if found else None


def _unredacted(step: Step, turn: Turn) -> Step:
    given = turn.calls[step.id].input if step.id in turn.calls else step.input
    command = given.get("command") if step.command else None
    return replace(step, input=given, command=command, output=turn.originals.get(step.id, step.output))


def _without_redacted_diffs(run: Run) -> Run:
    """Drop the changes whose diff holds a placeholder, so that the step's result is quoted instead."""
    steps = [
        replace(step, changes=()) if any(PLACEHOLDER.search(change.diff or "") for change in step.changes) else step
        for step in run.steps
    ]
    return replace(run, steps=steps)
