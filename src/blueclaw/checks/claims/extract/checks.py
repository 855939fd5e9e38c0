"""Finds the claims that tests, lint or a build pass: each word of success, and the checks that it is said of."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.commands import CommandReader
from blueclaw.checks.claims.extract.sentences import TICK, Sentence
from blueclaw.checks.claims.extract.subjects import NOUNS, PHRASE, TAGS, Subject, Tagged, number_in
from blueclaw.checks.quoting import command_text

SAYS = {
    "tests": "tests pass",
    "lint": "lint passes",
    "types": "the type check passes",
    "build": "the build passes",
    "mixed": "the checks pass",
    "ci": "CI passes",
}
# Words that are a whole claim, with a word of success after them or the code itself before.
VERBS = {"compiles": "build", "compiled": "build", "builds": "build", "built": "build", "typechecks": "types"}
CUES = frozenset({*(word for word, tag in TAGS.items() if tag in "PGCE"), *VERBS, "lint-clean", "exits", "exited"})
MOST_CUES, REACH = 12, 40

# The forms of a claim, over the tags. Each of these three ends where the word of success begins.
LIST = rf"{PHRASE}(?:(?:\([^()]*\))?&+{PHRASE}){{0,7}}"
LINKS = r"(?P<links>(?:[LANC]|L&|\([^()]*\)|&i[^&]{1,9}&|\($)*)$"
SUBJECT_FIRST = rf"(?P<list>{LIST})(?P<narrow>i[wANTir]{{1,6}}|r[wANTirLExI]{{1,6}}?)??{LINKS}"  # "the tests in a.py"
NONE_FIRST = r"Z(?P<named>[wTi&]{0,3})$"  # "no lint errors"

WHOLE = frozenset("all every full entire whole complete".split())
# Words before "tests" that do not narrow them down.
FILLER = WHOLE | frozenset(
    "the a an your both these those its now of also total project and , + existing local "
    "automated quality verification go python rust test tests out packages package repo codebase".split()
)
PARTIAL = frozenset("some most few several many only half almost nearly fewer neither".split())
# What may follow "pass". Any other word is its object, as in "the tests pass a context".
AFTER_PASS = frozenset(
    "now again and with without on in for after locally too as across under including but so except at both "
    "here when which while since because against using via plus unchanged together there just already even once if "
    "before unmodified untouched first along alongside though although yet end-to-end inside within outside instead "
    "rather despite regardless afterwards afterward twice today either everywhere throughout overall anyway per "
    "post-merge".split()
)
CODE_ITSELF = frozenset("code project everything it still now and app package crate all also".split())
URGES = frozenset("get getting check see keep make making".split())  # "to get the tests passing"
OTHER_TIMES = r"before (?:my|the|this|i)\b|previously|earlier|without the fix|even without|on (?:clean )?main"
# Before and after a word of success, these limit it: "the new files are clean", "it passes when run alone".
OWN_PART = r"\b(?:my|our|new|changed|modified|touched|edited) (?:code|files?|changes)\b|\bthe rest\b"
LIMITED = r"(?:\w+ly )?(?:on|in|for|from|related|introduced|when|within|alone)\b(?! [\d~]| every| all| both| each)"
FAILURE_COUNT = (
    r"(?<![\d.])(?:[1-9]\d*+|\bone|\btwo|\bthree) (?:\w++ ){0,2}"
    r"(?:fail(?!\w+ (?:case|mode|path|scenario|tests? pass))|errors?\b(?! \w))"
)
MENDED = r"fix|resolv|previously|\bwere\b|\bwas\b|had been|no longer|now pass|originally|used to"


def check_claims(sentence: Sentence, commands: CommandReader) -> Iterator[Claim]:
    """The claims about checks in one sentence."""
    cues = [at for at, word in enumerate(sentence.words) if word in CUES or _is_full_score(word)]
    tagged = Tagged(sentence, commands) if cues else None
    for at in cues[:MOST_CUES]:
        subjects = _subjects(tagged, at) if tagged else []
        if subjects and _holds_now(sentence, min(at, *(subject.start for subject in subjects)), at + 1):
            yield from filter(None, (_claim(sentence, subject, at) for subject in subjects))


def _is_full_score(word: str) -> bool:
    passed, _, total = word.partition("/")
    return passed == total and passed.isdigit()


def _holds_now(sentence: Sentence, start: int, end: int) -> bool:
    before = sentence.word(start - 2 if sentence.word(start - 1) == "that" else start - 1)
    is_past = re.match(OTHER_TIMES, " ".join(sentence.words[end : end + 3])) or "was passing" in sentence.text
    is_purpose = before == "so" and not {"let", "i'll", "will"}.isdisjoint(sentence.words[:start])
    return before not in URGES and not is_purpose and not is_past and sentence.asserts(start, end)


def _subjects(tagged: Tagged, at: int) -> list[Subject]:
    """The checks that the cue at `at` says are well."""
    sentence, tags = tagged.sentence, tagged.tags
    word, before, after = sentence.word(at), sentence.word(at - 1), sentence.word(at + 1)
    if word == "lint-clean":
        return [Subject("lint", at)]
    if word in VERBS:
        is_bare = word.endswith("s") and after in ("", ".", "!", ",", "and", "now") and before in CODE_ITSELF
        is_well = re.match(r"[CG]|Zw?E", tags[at + 1 :])
        return [Subject(VERBS[word], at, tentative=word == "built")] if is_well or is_bare else []
    if word in ("exits", "exited"):
        return _before(tagged, at) if re.match(r"[Lw]{0,2}[ZC]", tags[at + 1 :]) else []
    if tags[at] == "E":
        return _free_of_problems(tagged, at)
    if tags[at] == "N":  # "Tests: 42/42"
        found = [one for one in _before(tagged, at) if one.kind == "tests" and not one.tentative]
        return [Subject("tests", one.start, [*one.modifiers, word], one.command) for one in found]
    if word == TICK and not re.search(r"[^xL(]", tags[:at]):  # "✓ Lint", with nothing more
        ticked = re.match(r"(?:[wAN]{0,2}T+&*)+(?=$|[(x])|(?:[wAN]{0,2}T+)(?=L)", tags[at + 1 : at + 12])
        stands_alone = ticked and sentence.word(at + 1 + ticked.end()) in ("", "(", "|", ".")
        return tagged.subjects(at + 1, at + 1 + ticked.end()) if ticked and stands_alone else []
    if before == "to" and tagged.tags[at + 1 : at + 2] == "T":  # "to pass tests"
        return []
    if tags[at] == "P" and (found := _objects(tagged, at)):
        return found
    has_object = bool(re.match(r'[^\W\d]|[`"]', after)) and after not in AFTER_PASS
    has_object = has_object or (word == "passing" and tags[at + 1 : at + 3] == "Nw")
    is_adverb = (
        after.endswith(("ly", "ing", "-wide")) or tags[at + 1 : at + 2] in "GC" or sentence.word(at + 2) == "time"
    )
    if has_object and not is_adverb and not (word == TICK and after in NOUNS):
        return []
    if word == "successfully" and before not in ("ran", "run", "runs", "completed"):
        return []
    found = _before(tagged, at)
    if tags[at] == "C":  # tests may be clean or good in another sense
        is_loose = word not in (TICK, "ok") and before in ("are", "is", "now")
        return [one for one in found if not (one.tentative or (is_loose and one.kind == "tests"))]
    is_noun = word == "pass" and tags[at - 1] == "T" and sentence.word(at - 2) in ("a", "another", "final", "one")
    return [] if is_noun else found  # as "a lint pass" is


def _before(tagged: Tagged, at: int) -> list[Subject]:
    """The checks that are named before a word of success, or that a pronoun or number before it stands for."""
    tags, words = tagged.tags, tagged.words
    if form := re.compile(SUBJECT_FIRST).search(tags, max(0, at - REACH), at):
        found, links = tagged.subjects(*form.span("list")), words[form.start("links") : at]
        is_purpose = "to" in links and links[0] not in ("continue", "continues") and "got" not in words[:at]
        is_relative = (form["narrow"] or "").startswith("r")
        if not found or is_purpose or (is_relative and {"a", "an"} & {*found[-1].modifiers}):
            return []
        narrowing = ["certain"] if is_relative else [w.strip("`") for w in words[slice(*form.span("narrow"))][1:]]
        found[-1].modifiers += narrowing + _numbers(tagged, form.start("links"), at) + [w for w in links if w == "all"]
        return found
    form = re.compile(r"(?:I|(?<![wT])[AN]|&(?=L))[LAN]*(?:wN)?$").search(tags, max(0, at - 8), at)
    if words[:at] == ["still"] and words[at] in ("passing", "green"):
        return [Subject("mixed", 0, tentative=True)]
    if not form or (form[0][0] == "&" and not (tags[at] == "P" and re.match(rf"{PHRASE}Lx&", tags))):
        return []
    start, numbers = form.start(), _numbers(tagged, form.start(), at)
    lists = re.compile(rf"{LIST}|(?P<aside>\([^()]*\))").finditer(tags, max(0, start - 25), start)
    earlier = [found for found in lists if not found["aside"]]
    if earlier and (found := tagged.subjects(*earlier[-1].span())):  # "I ran the tests, and they pass"
        are_new = tagged.sentence.word(earlier[-1].start() - 1) in ("added", "wrote", "created", "with")
        for one in found:
            one.start = start
            one.modifiers += [*numbers, "new"] if are_new else numbers
        return found
    said = ("pass", "passed", "passing") if numbers else ("pass", "passes", "passed", "passing", "green")
    is_of_a_row = words[0] == "|" and not numbers
    if words[start] in ("it", "each") or is_of_a_row or words[at] not in said:
        return []
    return [Subject("tests" if numbers else "mixed", start, numbers, tentative=True)]


def _numbers(tagged: Tagged, start: int, end: int) -> list[str]:
    """The counts in a stretch of links. One in brackets must stand alone, or count tests."""
    counts = re.compile(r"(N)|\((N)T?\)|\([^()]*\)|&i[^&]*&").finditer(tagged.tags, start, end)
    return [tagged.words[found.start(found.lastindex)] for found in counts if found.lastindex]


def _objects(tagged: Tagged, at: int) -> list[Subject]:
    """As in "it passes all tests and lint", or "with 12 passing tests"."""
    form = re.compile(rf"{LIST}(?![wT])").match(tagged.tags, at + 1, at + 12)
    word, before = tagged.words[at], tagged.tags[max(0, at - 2) : at]
    found = tagged.subjects(*form.span()) if form else []
    if found and word == "passing" and re.fullmatch(r"L?N", before):
        found[0].modifiers = [tagged.words[at - 1], "new"]
        return found
    speaker = tagged.sentence.word(at - 3 if before in ("T&", "L&") else at - 1)
    speakers = {"pass": ("changes", "branches", "they", "all", "both", "now", "packages"), "passing": ("is", "are")}
    return found if speaker in speakers.get(word, (speaker,)) else []


def _free_of_problems(tagged: Tagged, at: int) -> list[Subject]:
    """As in "no lint errors" and "Lint: 0 issues"."""
    words, form = tagged.words, re.compile(NONE_FIRST).search(tagged.tags, max(0, at - 4), at)
    if not form:
        return []
    none, is_of_runs = form.start(), words[at].startswith("fail") or words[at] == "regressions"
    if named := [word for word in words[none + 1 : at] if word not in ("more", "remaining", "or", "and", "of", "the")]:
        kinds = [NOUNS.get(word, "types" if word == "type" else "") for word in named]
        return [Subject(kind, none) for kind in kinds] if all(kinds) else []
    if is_of_runs and not {"tests", "suite"}.isdisjoint(words[at + 1 : at + 5]):
        return [Subject("tests", none)]
    if words[:3] in (["no", "failures"], ["no", "failures", "."]):
        return [Subject("tests", none, tentative=True)]
    found = _before(tagged, none) if tagged.tags[none - 1 : none] == "L" else []
    return [one for one in found if not one.tentative and (one.kind != "tests" or is_of_runs or words[at] == "errors")]


def _claim(sentence: Sentence, subject: Subject, at: int) -> Claim | None:
    modifiers, before = subject.modifiers, sentence.words[max(0, subject.start - 2) : subject.start]
    words = modifiers[:2] + (before if before[-1:] == ["of"] else [])
    is_denied = TAGS.get("".join(before[-1:])) == "Z" and TAGS.get(sentence.word(at)) != "E"
    if subject.kind not in SAYS or is_denied or before == ["all", "but"] or not PARTIAL.isdisjoint(words):
        return None
    count, names = None, tuple(word for word in modifiers if word not in FILLER and not number_in(word))
    if subject.kind == "tests":
        numbers = [word for word in modifiers if _is_count(word, modifiers, sentence)] or _number_after(sentence, at)
        is_ratio = "of" in modifiers or "of" in sentence.words[max(0, at - 3) : at]
        if len({*(numbers if is_ratio else "".join(numbers[:1]).split("/"))}) > 1 or _counts_failures(sentence):
            return None
        count = number_in(numbers[0]) if numbers and subject.is_counted else None
        names = tuple(word for word in modifiers if word not in FILLER and word not in numbers)
    whole = subject.kind == "tests" and not names and not WHOLE.isdisjoint(modifiers) and not subject.command
    says = f"{command_text([subject.command])} passes" if subject.command and not count else SAYS[subject.kind]
    says = " ".join(filter(None, ("all" if whole else "", f"{count:,}" if count else "", says)))
    claim = Claim(subject.kind, sentence.text, says, subject.command, "", names, count, whole, subject.tentative)
    return replace(claim, is_plain=_is_plain(sentence, subject, at, claim))


def _is_plain(sentence: Sentence, subject: Subject, at: int, claim: Claim) -> bool:
    """Whether it reports a result, and could hardly be about how the code behaves or what some test shows."""
    before = sentence.words[max(0, subject.start - 2) : subject.start]
    if subject.tentative:  # "All green", "42 passed"
        if sentence.word(subject.start) in ("they", "these", "both"):
            return False
        return subject.start < at <= subject.start + 3 and "".join(before[-1:]) in ("", ":", "—", "|", "-", TICK)
    before_cue, after_cue = " ".join(sentence.words[max(0, at - 6) : at]), " ".join(sentence.words[at + 1 : at + 4])
    if re.search(OWN_PART, before_cue) or re.match(LIMITED, after_cue):
        return bool(claim.count)
    if not {"because", "but"}.isdisjoint(sentence.words[at + 1 : at + 4]) or sentence.word(at - 1) == "(":
        return bool(claim.count or claim.target or claim.whole)
    if sentence.word(at) == TICK and at > subject.start and sentence.word(at + 1)[:1].isalpha() and claim.target:
        return False  # the tick may be for what follows, as in "`cli --bad` ✓ rejected"
    if before[-1:] in (["that"], ["which"]) and before[0] not in ("verified", "confirmed", "now"):
        return False
    return len(claim.names) < 3 or bool(claim.count)


def _is_count(word: str, modifiers: list[str], sentence: Sentence) -> bool:
    """In "phase 3 tests" and "the HTTP 404 test", the number is part of a name."""
    if number_in(word) is None or word not in sentence.words:
        return False
    before = sentence.word(sentence.words.index(word) - 1)
    return before not in modifiers or before in FILLER or before == "new" or not before.isalpha()


def _number_after(sentence: Sentence, at: int) -> list[str]:
    """As in "tests pass (42/42)" and "tests pass: 42 passed"."""
    mark, number, unit = (sentence.word(at + n) for n in (1, 2, 3))
    is_score = "/" in number and unit not in ("runs", "times")
    counts_tests = is_score or unit in ("tests", "passed", "total", ")", ".", "")
    return [number] if mark in ("(", ":", "—", "-") and counts_tests and number_in(number) else []


def _counts_failures(sentence: Sentence) -> bool:
    text = sentence.text.lower()
    return bool(re.search(FAILURE_COUNT, text)) and not re.search(MENDED, text)
