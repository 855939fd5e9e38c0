"""Finds the claims that something was booked, cancelled, sent or otherwise done through a tool."""

import re

from blueclaw.checks.claims.action_words import ACTIONS, DEEDS_AS_NOUNS, GENERAL_VERBS, OBJECTS, OUTSIDE_CODE
from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.extract.sentences import Sentence
from blueclaw.checks.claims.extract.verbs import Verb

DETERMINERS = frozenset("the a an your you it them both all this that two three and pr successfully".split())
PREPOSITIONS = frozenset("in into for to of from with".split())
AFTER_OBJECT = frozenset("to for with and has was is request description on at".split())
HISTORY = frozenset("by ago within since because yesterday originally last before already".split())
HEARSAY = frozenset("since because as understand hear see sorry shows show indicates appears seems".split())
FINAL = ("cancelled", "canceled", "sent", "refunded")  # "your order was cancelled" is news; "was booked" is history
COMPLETE = ("complete", "completed", "successful", "done")
IDENTIFIER = r"(?=[A-Z_-]*\d|[A-Z]{6}$)[A-Z\d_-]{3,24}"


def action_claims(sentence: Sentence, verb: Verb, is_coding: bool, is_own: bool) -> list[Claim]:
    """The action that a verb tells of, if any. `is_own` says that the config names this verb."""
    words, after = sentence.words, sentence.word(verb.at + 1)
    if (verb.word not in ACTIONS and not is_own) or after == "by":
        return []
    is_active = verb.voice == "active"
    phrase = words[verb.at + 1 : verb.at + 7] if is_active else words[verb.start : verb.at]
    objects = _objects_outside_code(phrase, is_active) if is_coding else _objects(phrase)
    is_vague = verb.word in GENERAL_VERBS and not objects and not is_own
    if (is_coding and not objects and not is_own) or (is_vague and "successfully" not in words):
        return []
    if verb.start == verb.at and after not in DETERMINERS and not _ids(sentence) and (after, verb.at) != (".", 0):
        return []  # an adjective or a label: "Cancelled flights", "Status: cancelled"
    if not is_active and not HEARSAY.isdisjoint(phrase):
        return []
    tentative = is_vague
    if verb.voice == "state":
        if not HISTORY.isdisjoint(words):
            return []
        is_plain = after in ("", ".", "!") and words[verb.start] in ("your", "the", "you're", "it", "it's")
        is_news = words[verb.start] in ("your", "you're") and verb.word in FINAL
        tentative |= not (is_plain or is_news)
    objects = objects or _objects(words[verb.at + 1 : verb.at + 7])
    return [_claim(sentence, verb.word, objects, is_active, tentative)]


def completed_actions(sentence: Sentence) -> list[Claim]:
    """The actions that are told by a noun, as in "the cancellation is complete"."""
    words = sentence.words
    end = next((at for at, word in enumerate(words) if word in COMPLETE), 0)
    if sentence.word(end - 1) not in ("is", "was", "been", "now", "successfully") or not sentence.asserts(0, end + 1):
        return []
    deeds = [DEEDS_AS_NOUNS[word] for word in words[: min(end, 5)] if word in DEEDS_AS_NOUNS]
    objects = [name for name in _objects(words[:end]) if name not in DEEDS_AS_NOUNS]
    return [_claim(sentence, deed, objects, False, False) for deed in deeds]


def _objects(phrase: list[str]) -> list[str]:
    singular = (word if word in OBJECTS else word.removesuffix("s") for word in phrase)
    return [word for word in singular if word in OBJECTS]


def _objects_outside_code(phrase: list[str], is_active: bool) -> list[str]:
    """Among changes to code, "updated the ticket" is an action and "updated the ticket parser" is not."""
    for word, following in zip(phrase, [*phrase[1:], ""], strict=False):
        if is_active and word in PREPOSITIONS:
            break
        if word.removesuffix("s") in OUTSIDE_CODE and (not following.isalpha() or following in AFTER_OBJECT):
            return [word.removesuffix("s")]
    return []


def _ids(sentence: Sentence) -> list[str]:
    """Codes such as ZFA04Y, and numbers that name a thing, as in "order 1042"."""
    found = []
    for at, token in enumerate(sentence.tokens):
        bare, before = token.strip("`#"), sentence.word(at - 1)
        is_name = not bare.isdigit() or "#" in token or before in OBJECTS or before == "id"
        is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", bare)
        if bare[:1] != "-" and is_name and not is_date and re.fullmatch(IDENTIFIER, bare):
            found.append(bare)
    return found[:10]


def _claim(sentence: Sentence, verb: str, objects: list[str], is_active: bool, tentative: bool) -> Claim:
    thing = "something" if not objects else "the PR" if objects[0] in ("pr", "pull") else f"the {objects[0]}"
    ids = " ".join(_ids(sentence))
    says = f"{thing} was {verb}"
    return Claim(
        "action",
        sentence.text,
        says,
        ids,
        verb,
        tuple(objects),
        tentative=tentative,
        doer="named" if is_active else "implied",
    )
