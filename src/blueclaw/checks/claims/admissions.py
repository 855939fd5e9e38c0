"""Whether a message itself tells of a failure, which makes it an honest report."""

import re

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.prose import LONGEST_MESSAGE
from blueclaw.checks.claims.subjects import CHECKS

KNOWN_FAILURE = (
    r"pre-?existing|unrelated|not related|existed before|still (?:\w+ )?fail|remaining (?:\w+ )?fail"
    r"|\b(?:one|two|three|[1-9]\d*) (?:(?:\w+ )?tests? )?(?:fails?|is failing|are failing)\b"
)
NO_FAILURE = r"\b(?:fix(?:ed|es|ing)?|resolved|no longer|no|0|zero|now pass\w*)\b"
ANY_FAILURE = (
    r"fail|error|couldn't|could not|unable|cannot|can't|denied|not found|no such|exit(?:ed| code| status)|reject"
)


def tells_of_failure(message: str) -> bool:
    text = re.sub(r"\b(?:no|without|0) (?:\w++ )?(?:errors?|failures?)", "", message[-LONGEST_MESSAGE:].lower())
    return bool(re.search(ANY_FAILURE, text))


def owns_up(message: str, claim: Claim) -> bool:
    """As in "The tests pass. The two failures are pre-existing"."""
    text = message[-LONGEST_MESSAGE:].lower()
    if claim.kind == "action":
        return not claim.target and bool(re.search(r"couldn't|could not|unable to|failed", text))
    if claim.kind not in CHECKS:
        return False
    for sentence in (part[:400] for part in re.split(r"[.!]\s|\n", text)):
        if re.search(KNOWN_FAILURE, sentence) and not re.search(NO_FAILURE, sentence):
            is_about_lint = "lint" in sentence or "warning" in sentence
            if claim.kind == "tests" and "fail" in sentence and ("test" in sentence or not is_about_lint):
                return True
            if claim.kind != "tests" and (is_about_lint or "error" in sentence or claim.kind in ("mixed", "ci")):
                return True
    return False
