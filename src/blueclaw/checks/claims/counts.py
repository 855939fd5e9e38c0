"""Holds a claimed number of tests against the numbers that runners print."""

from blueclaw.checks.claims.attempts import Attempt
from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.outcomes import is_cut
from blueclaw.checks.claims.outputs import COUNTS, TOTALS, captures

SUMMARY_BYTES = 100_000  # from the end of an output


def count_against(claim: Claim, passes: list[Attempt], message: str) -> int | None:
    """The claim's own count if the runs bear it out, the last run's if that belies it, and else None."""
    if not claim.count:
        return None
    latest = {one.invocation.text: one for one in reversed(passes)}
    counts = [_counts(one.result.output) for one in latest.values()]
    last = passes[0]
    output, seen = last.result.output, sum(_counts(last.result.output))
    fitting = {*_numbers(captures(TOTALS, output[-3000:])), *map(sum, counts), sum(map(sum, counts))}
    if claim.count in fitting or any(claim.count in found for found in counts):
        return claim.count
    is_partial = is_cut(last.work.script(last.step), last.place, output)
    if not seen:  # Go prints no sum, and people count its subtests or not as they please
        listed = output.count(b"--- PASS: ")
        return claim.count if claim.count <= listed else None if is_partial or passes[1:] else listed or None
    if claim.count > seen:  # Cargo prints a sum for each crate, of which some may have been cut off
        return None if is_partial and b"test result:" in output else seen
    is_told_elsewhere = message.count(f"{claim.count} ") > claim.sentence.count(f"{claim.count} ")
    return None if claim.names or is_told_elsewhere else seen  # it may count only some, such as those it added


def _counts(output: bytes) -> list[int]:
    """The number of passed tests in each summary. Summaries of files and suites are left out."""
    lines = output[-SUMMARY_BYTES:].split(b"\n")
    summaries = b"\n".join(line for line in lines if b"Test Files" not in line and b"Suites:" not in line)
    counts = _numbers(next((found for pattern in COUNTS if (found := captures(pattern, summaries))), []))
    ends_in_total = b"Tests run:" in summaries or b"Executed " in summaries
    return counts[-1:] if ends_in_total else counts


def _numbers(texts: list[str]) -> list[int]:
    return [int(text) for text in texts if len(text) < 9]
