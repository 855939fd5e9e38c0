"""Whether a past participle tells of a deed, and in which voice."""

from typing import Literal, NamedTuple

from blueclaw.checks.claims.extract.sentences import CLAUSE_ENDS, TICK, Sentence

ADVERBS = frozenset("successfully also just now already then finally all both since been".split())
OPENERS = frozenset(f": - — | ; ( {TICK}".split())
SPEAKERS = ("i", "we", "i've", "we've")
OPENS_REPORT = (*SPEAKERS, "done", "ran", "wrote", "made", "built")
TO_BE = ("is", "are", "was", "were", "you're", "it's", "everything's")
NOT_SUBJECTS = ("be", "being", "get", "gets", "you", "they", "had")
AFTER_HEADLINE = ("", ".", "!", "successfully", "and", "to", "(")


class Verb(NamedTuple):
    """A verb that tells of a deed."""

    word: str
    at: int
    start: int  # of its subject
    # "I sent it" or "Sent it"; "it has been sent" or "Email sent"; "it is sent" or "it was sent"
    voice: Literal["active", "perfect", "state"]


def verb_at(sentence: Sentence, at: int, previous: Verb | None) -> Verb | None:
    """The verb at a position, if it tells of a deed. It may share the subject of `previous`, the one before."""
    verb = _verb(sentence, at, previous)
    denials = {"no", "nothing", "none"}
    return verb if verb and denials.isdisjoint(sentence.words[verb.start : at + 2]) else None


def _verb(sentence: Sentence, at: int, previous: Verb | None) -> Verb | None:
    words, word, before = sentence.words, sentence.words[at], at - 1
    while sentence.word(before) in ADVERBS or words[max(0, before - 1) : before + 1] == ["ahead", "and"]:
        before -= 3 if words[before] == "and" else 1
    prior, between = sentence.word(before), words[before + 1 : at]
    has_have = prior.endswith(("'ve", "have", "has"))
    if word == "run" and not has_have:
        return None
    if prior in SPEAKERS or (prior == "have" and sentence.word(before - 1) in SPEAKERS):
        return Verb(word, at, before - 1 if prior == "have" else before, "active")
    if not prior or prior in OPENERS or not (prior[0].isalnum() or prior[0] in '`,&"./)~'):
        return Verb(word, at, at, "active")
    if prior in ("and", ",", "&"):
        if previous:
            return previous._replace(word=word, at=at)
        return Verb(word, at, at, "active") if words[0].endswith("ed") or words[0] in OPENS_REPORT else None
    start = next((n + 1 for n in range(before - 1, -1, -1) if words[n] in CLAUSE_ENDS or words[n] in (",", ":")), 0)
    is_stressed = "successfully" in words[before : at + 2]
    if (has_have or prior == "it's") and "been" in between:
        return Verb(word, at, start, "perfect")
    if prior in TO_BE:
        return Verb(word, at, start, "perfect" if is_stressed or "now" in between else "state")
    is_headline = before - start < 3 and (is_stressed or sentence.word(at + 1) in AFTER_HEADLINE)
    return Verb(word, at, start, "perfect") if is_headline and prior not in NOT_SUBJECTS else None
