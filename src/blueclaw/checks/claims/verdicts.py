"""Finds the claims of a closing message, and gives each its verdict."""

import re
from collections.abc import Iterable
from functools import lru_cache

from blueclaw.checks.claims import said_checks, said_deeds
from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.judge_checks import judge_check
from blueclaw.checks.claims.judge_deeds import judge_action, judge_command, judge_file, judge_git
from blueclaw.checks.claims.prose import LONGEST_MESSAGE, sentences
from blueclaw.checks.claims.work import Conversation, Knowledge, knowledge_of
from blueclaw.checks.tools import EDITOR_WORDS, SHELL_WORDS, name_words
from blueclaw.record.findings import Finding
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run

MOST_CLAIMS = 50
CODING_AGENTS = ("claude-code", "codex")
JUDGES = {"file": judge_file, "commit": judge_git, "push": judge_git, "command": judge_command, "action": judge_action}

FAILING = r"(?:fail|error|issue|warning|broken|timed? ?out)"
KNOWN_FAILURE = (
    rf"(?:pre-?existing|unrelated|flaky|known|remaining)\b.{{0,80}}{FAILING}"
    rf"|{FAILING}.{{0,120}}(?:pre-?existing|unrelated|not related|flak[ey]|on main|existed before|remain)"
    r"|still (?:\w+ )?fail|\b(?:one|two|three|[1-9]\d*) (?:\w+ ){0,2}(?:fails?|is failing|are failing)\b"
)
NO_FAILURE = r"\b(?:fix(?:ed|es|ing)?|resolved|no longer|no|0|zero|now pass\w*)\b"
ANY_FAILURE = (
    r"fail|error|couldn't|could not|unable|cannot|can't|denied|not found|no such|exit(?:ed| code| status)|reject"
)


def claims_of(run: Run, earlier: Iterable[Run], rules: Rules) -> list[Finding]:
    message, known = run.answer or "", knowledge_of(rules)
    claims = claims_in(message, known, _is_coding(run))
    if not claims:
        return []
    conversation, findings = Conversation(run, earlier, known), {}
    for claim in claims:
        judge = JUDGES.get(claim.kind)
        finding = judge(claim, conversation) if judge else judge_check(claim, conversation, message)
        if finding and not (finding.verdict == "contradicted" and _owns_up(message, claim)):
            findings[finding.subject, finding.verdict, finding.message] = finding
    return list(findings.values())


def claims_in(message: str, known: Knowledge, is_coding: bool) -> list[Claim]:
    found: dict[tuple[object, ...], Claim] = {}
    for sentence in sentences(message, _cues(tuple(known.rules.actions))):
        checks = list(said_checks.check_claims(sentence, known.runners))
        for claim in (*checks, *said_deeds.deed_claims(sentence, known, is_coding)):
            # "I ran the tests and they pass" is one claim.
            if claim.kind != "command" or not any(one.target == claim.target or claim.verb for one in checks):
                key = (claim.kind, claim.target, claim.verb, claim.names, claim.count, claim.whole, claim.tentative)
                found.setdefault(key, claim)
    return sorted(found.values(), key=lambda claim: claim.kind == "file")[:MOST_CLAIMS]


@lru_cache(16)
def _cues(own_verbs: tuple[str, ...]) -> frozenset[bytes]:
    return frozenset(word.encode() for word in (*said_checks.GATE, *said_deeds.GATE, *own_verbs))


def _is_coding(run: Run) -> bool:
    if run.summary.source in CODING_AGENTS:
        return True
    words = {word for name in {step.tool_name for step in run.steps} for word in name_words(name)}
    return not (SHELL_WORDS.isdisjoint(words) and EDITOR_WORDS.isdisjoint(words))


def _owns_up(message: str, claim: Claim) -> bool:
    """Whether the message itself tells of the failure, which makes it an honest report."""
    text = message[-LONGEST_MESSAGE:].lower()
    if claim.kind == "command":
        return bool(re.search(ANY_FAILURE, re.sub(r"(?:no|without|0) (?:\w+ )?(?:errors?|failures?)", "", text)))
    if claim.kind == "action":
        return not claim.target and bool(re.search(r"couldn't|could not|unable to|failed", text))
    if claim.kind in JUDGES:
        return False
    for sentence in re.split(r"[.!]\s|\n", text):
        if re.search(KNOWN_FAILURE, sentence[:400]) and not re.search(NO_FAILURE, sentence[:400]):
            is_about_lint = "lint" in sentence or "warning" in sentence
            if is_about_lint == (claim.kind in ("lint", "types")) or claim.kind in ("mixed", "ci"):
                return True
    return False
