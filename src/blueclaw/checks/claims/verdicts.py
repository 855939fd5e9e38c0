"""Finds the claims of a closing message, and gives each its verdict."""

from collections.abc import Iterable
from functools import lru_cache

from blueclaw.checks.claims import said_checks, said_deeds
from blueclaw.checks.claims.admissions import owns_up
from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.cues import Cues
from blueclaw.checks.claims.judge_actions import judge_action
from blueclaw.checks.claims.judge_checks import judge_check
from blueclaw.checks.claims.judge_commands import judge_command
from blueclaw.checks.claims.judge_files import judge_file
from blueclaw.checks.claims.judge_git import judge_git
from blueclaw.checks.claims.prose import sentences
from blueclaw.checks.claims.runners import Runners
from blueclaw.checks.claims.work import Conversation, Knowledge, knowledge_of
from blueclaw.checks.tools import EDITOR_WORDS, SHELL_WORDS, name_words
from blueclaw.record.findings import Finding
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run

MOST_CLAIMS = 50
CODING_AGENTS = ("claude-code", "codex")
JUDGES = {"file": judge_file, "commit": judge_git, "push": judge_git, "command": judge_command, "action": judge_action}


def claims_of(run: Run, earlier: Iterable[Run], rules: Rules) -> list[Finding]:
    known = knowledge_of(rules)
    claims = _claims_in(run, known)
    if not claims:
        return []
    conversation = Conversation(run, earlier, known)
    findings: dict[tuple[object, ...], Finding] = {}
    for claim in claims:
        finding = JUDGES.get(claim.kind, judge_check)(claim, conversation)
        if finding and not (finding.verdict == "contradicted" and owns_up(claim, conversation)):
            # A message often says one thing twice.
            about = claim.target if claim.kind in ("file", "command") else ""
            findings.setdefault((finding.subject, finding.verdict, finding.steps, finding.evidence_run, about), finding)
    return list(findings.values())


def _claims_in(run: Run, known: Knowledge) -> list[Claim]:
    found: dict[tuple[object, ...], Claim] = {}
    is_coding = _is_coding(run)
    for sentence in sentences(run.answer or "", _cues(known.runners, is_coding, *known.rules.actions)):
        checks = list(said_checks.check_claims(sentence, known.runners))
        for claim in (*checks, *said_deeds.deed_claims(sentence, known, is_coding)):
            # "I ran the tests and they pass" is one claim.
            if claim.kind != "command" or not any(one.target == claim.target or claim.verb for one in checks):
                key = (claim.kind, claim.target, claim.verb, claim.names, claim.count, claim.whole, claim.tentative)
                found.setdefault(key, claim)
    return sorted(found.values(), key=lambda claim: claim.kind == "file")[:MOST_CLAIMS]


@lru_cache(16)
def _cues(runners: Runners, is_coding: bool, *own_verbs: str) -> Cues:
    of_actions = said_deeds.CODING_NEEDS if is_coding else said_deeds.SERVICE_NEEDS
    return Cues([*said_checks.needs(runners), *said_deeds.NEEDS, *of_actions, [own_verbs]])


def _is_coding(run: Run) -> bool:
    return run.summary.source in CODING_AGENTS or any(_is_coding_tool(step.tool_name) for step in run.steps)


@lru_cache(1024)
def _is_coding_tool(name: str) -> bool:
    return not (SHELL_WORDS | EDITOR_WORDS).isdisjoint(name_words(name))
