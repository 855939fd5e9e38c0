"""Holds a claimed number of tests against the numbers that runners print."""

import re
from itertools import islice

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.check_runs import CheckRun
from blueclaw.checks.claims.evidence.outputs import COUNTS, NOT_PASSED, captures
from blueclaw.checks.claims.evidence.turns import Conversation

SUMMARY_BYTES = 100_000  # from the end of an output
MOST_TESTS = 20_000
OF_SOME = r"\b(?:added|wrote|new)\b[^.\n]{0,40}\b(?:tests|cases)\b|\b(?:existing|other|remaining) (?:\d+ )?tests"


def bears_out_count(claim: Claim, runs: list[CheckRun]) -> bool:
    """Whether the claimed count is that of one of the runs' summaries, or the sum of some."""
    sums = {0}
    for count in [count for run in runs[:12] for count in _counts(run)][:200] if claim.count else ():
        sums |= {total + count for total in sums if total + count <= min(claim.count or 0, MOST_TESTS)}
    return claim.count in sums


def passes_beside_failure(run: CheckRun) -> int:
    """How many tests passed in a run that failed, by its last summary."""
    return sum(_counts(run)[-1:])


def wrong_count(claim: Claim, runs: list[CheckRun], conversation: Conversation) -> int | None:
    """The count of the last run, where that is the only run that the claim can mean and the two differ."""
    last, turn = runs[0], conversation.now
    summaries = _counts(last)
    is_one_runners = len(summaries) == 1 or (summaries and last.command.family == "rust")
    if not claim.count or claim.tentative or not is_one_runners or last.turn.age or not last.is_named or turn.unseen:
        return None
    counted, skipped = sum(summaries), sum(map(int, captures(NOT_PASSED, last.output[-3000:])))
    latest = {(run.folder, run.command.text): run for run in reversed(runs)}
    if abs(claim.count - counted) in (0, skipped) or bears_out_count(claim, [*latest.values()]):
        return None
    if claim.count < counted:
        wrote_tests = any(re.search("test|spec", edit.name) for step in turn.steps for edit in turn.edits(step))
        is_of_some = not claim.whole or wrote_tests or re.search(OF_SOME, conversation.message[-20_000:].lower())
        if is_of_some and f"{claim.count} passed" not in claim.sentence:
            return None
    elif last.part or not all(map(last.takes_in, runs)):
        return None
    if last.command.family != "python" and last.ending.is_cut():  # there may be more summaries
        return None
    return None if _is_counted_elsewhere(claim.count, last, conversation) else counted


def _is_counted_elsewhere(count: int, last: CheckRun, conversation: Conversation) -> bool:
    """Whether the user, or a recent step other than a run of this command, gives that number of tests."""
    number = rf"(?<![\d.])(?:{count}|{count:,})(?![\d.]*\d)"
    pattern = re.compile(rf"(?i){number}\W+(?:\w+ )?(?:pass|test|total|item)|(?:pass|test|total)\w*\W+{number}")
    for turn in islice(conversation, 4):
        outputs = [step.output or "" for step in turn.steps if step.input != last.step.input or step is last.step]
        if any(pattern.search(text[-20_000:]) for text in (turn.user_text, *outputs)):
            return True
    return False


def _counts(run: CheckRun) -> list[int]:
    """The number of passed tests in each summary. Summaries of files and suites are left out."""
    summaries = run.output[-SUMMARY_BYTES:]
    if b"Test Files" in summaries or b"Suites:" in summaries:
        summaries = re.sub(rb"(?:Test Files|Suites:).*", b"", summaries)
    found = next((found for pattern in COUNTS if (found := captures(pattern, summaries))), [])
    counts = [int(text) for text in found if len(text) < 9 and int(text)]
    ends_in_total = b"Tests run:" in summaries or b"Executed " in summaries
    return counts[-1:] if ends_in_total else counts
