"""Finds the claims in a message. It knows nothing of what the steps did."""

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.turns import Tables
from blueclaw.checks.claims.extract.checks import CUES, check_claims
from blueclaw.checks.claims.extract.deeds import VERBS, deed_claims
from blueclaw.checks.claims.extract.sentences import sentences

MOST_CLAIMS = 50
ALL_CUES = CUES | VERBS | {"commit", "complete", "completed", "done", "/"}


def claims_in(message: str, tables: Tables, is_coding: bool) -> list[Claim]:
    """Each claim once, with those about files last. Among changes to code, fewer verbs tell of actions."""
    found: dict[tuple[object, ...], Claim] = {}
    for sentence in sentences(message, ALL_CUES.union(tables.rules.actions)):
        checks = list(check_claims(sentence, tables.commands))
        for claim in (*checks, *deed_claims(sentence, tables, is_coding)):
            # "I ran the tests and they pass" is one claim.
            if claim.kind != "command" or not any(one.target == claim.target or claim.verb for one in checks):
                key = (claim.kind, claim.target, claim.verb, claim.names, claim.count, claim.whole, claim.tentative)
                found.setdefault(key, claim)
    return sorted(found.values(), key=lambda claim: claim.kind == "file")[:MOST_CLAIMS]
