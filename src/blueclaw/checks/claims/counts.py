"""Holds a claimed number of tests against the numbers that runners print."""

import re
from itertools import accumulate

from blueclaw.checks.claims.attempts import Attempt
from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.outcomes import is_cut
from blueclaw.checks.claims.outputs import COUNTS, NOT_PASSED, TOTALS, captures
from blueclaw.checks.claims.subjects import NUMBERS

SUMMARY_BYTES = 100_000  # from the end of an output
OF_SOME = r"\b(?:added|wrote|new)\b[^.\n]{0,40}\b(?:tests|cases)\b"


def count_against(claim: Claim, attempts: list[Attempt], message: str) -> int | None:
    """The claim's own count if the runs bear it out, the last pass's if that belies it, and else None."""
    if not claim.count:
        return None
    passes = [one for one in attempts if one.outcome.state == "passed"]
    last, sums = passes[0], {0}
    for one in passes:
        counts = _counts(one.result.output)
        sums |= {total + sum(counts) for total in sums}
        if claim.count in sums or claim.count in (*counts, *accumulate(reversed(counts))):
            return claim.count
    output, seen = last.result.output, sum(_counts(last.result.output))
    totals, others = (_numbers(captures(pattern, output[-3000:])) for pattern in (TOTALS, NOT_PASSED))
    without_skipped = [total - sum(others) for total in totals if total == seen]  # some runners count them in
    if claim.count in (*totals, *without_skipped, seen + sum(others)):
        return claim.count
    is_partial = is_cut(last.work.script(last.step), last.place, output)
    if not seen:  # Go prints no sum, and people count its subtests or not as they please
        listed = output.count(b"--- PASS: ")
        are_more = is_partial or attempts[1:] or (claim.names and last.invocation.part)
        return claim.count if claim.count <= listed else None if are_more else listed or None
    if claim.count < seen:
        return None if _counts_only_some(claim, message) else seen
    # The rest may be in a wider run, or among the sums that Cargo prints for each crate.
    is_of_wider_run = last.invocation.part and not all(one.invocation.part or one in passes for one in attempts)
    return None if is_of_wider_run or (is_partial and b"test result:" in output) else seen


def _counts_only_some(claim: Claim, message: str) -> bool:
    """Such as those that it added, or those that were there before."""
    if claim.names or re.search(r"\b(?:existing|other|remaining)\b", claim.sentence):
        return True
    rest = message.replace("**", "").lower().replace(claim.sentence.lower(), "")
    spellings = "|".join([str(claim.count), *(word for word, number in NUMBERS.items() if number == claim.count)])
    is_runners_count = f"{claim.count} passed" in claim.sentence
    return bool(re.search(rf"\b(?:{spellings}) ", rest) or (re.search(OF_SOME, rest) and not is_runners_count))


def _counts(output: bytes) -> list[int]:
    """The number of passed tests in each summary. Summaries of files and suites are left out."""
    summaries = output[-SUMMARY_BYTES:]
    if b"Test Files" in summaries or b"Suites:" in summaries:
        summaries = re.sub(rb"(?:Test Files|Suites:).*", b"", summaries)
    counts = _numbers(next((found for pattern in COUNTS if (found := captures(pattern, summaries))), []))
    ends_in_total = b"Tests run:" in summaries or b"Executed " in summaries
    return counts[-1:] if ends_in_total else counts


def _numbers(texts: list[str]) -> list[int]:
    return [int(text) for text in texts if len(text) < 9]
