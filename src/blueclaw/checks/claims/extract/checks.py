"""Finds the claims that tests, lint or a build pass: each word of success, and the checks that it is said of."""

import re
from collections.abc import Iterator

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.commands import CommandReader
from blueclaw.checks.claims.extract.sentences import TICK, Sentence
from blueclaw.checks.claims.extract.subjects import (
    LINKS,
    NOUNS,
    STOPS,
    TEST_PARTS,
    TOOLS,
    UNCOUNTED,
    Subject,
    listed_up_to,
    number_in,
)
from blueclaw.checks.quoting import command_text

SAYS = {
    "tests": "tests pass",
    "lint": "lint passes",
    "types": "the type check passes",
    "build": "the build passes",
    "mixed": "the checks pass",
    "ci": "CI passes",
}
PASSES = frozenset("pass passes passed passing".split())
SUCCEEDS = frozenset("green succeed succeeds succeeded successful successfully success".split())
LOOKS_WELL = frozenset(f"clean cleanly happy ok good fine {TICK}".split())
COMPILES = frozenset("compiles builds compiled built typechecks type-checks lints".split())
PROBLEMS = frozenset("issues errors failures warnings problems violations regressions fail failed failing".split())
OF_TESTS = ("failures", "failed", "failing", "errors", "regressions")
NONE = ("no", "0", "zero", "without", "none")
EXITS = frozenset({"exits", "exited"})
LINT_FREE = frozenset("lint-clean lint-compliant lint-free".split())
CUES = PASSES | SUCCEEDS | LOOKS_WELL | COMPILES | PROBLEMS | LINT_FREE | EXITS
MOST_CUES = 12

PRONOUNS = frozenset("they it everything all both them which these they're it's everything's each".split())
WHOLE = frozenset("all every full entire whole complete".split())
# Words before "tests" that do not narrow them down.
FILLER = {*WHOLE, UNCOUNTED} | frozenset(
    "the a an my our your both these those its now of also total project and , + existing other remaining local "
    "automated go python rust test tests out packages package repo codebase".split()
)
PARTIAL = frozenset("no zero 0 some most few several many only half almost nearly fewer neither".split())
# What may follow "pass". Any other word is its object, as in "the tests pass a context".
AFTER_PASS = (SUCCEEDS | LOOKS_WELL) | frozenset(
    "now again and with without on in for after locally too as across under including but so except at both "
    "consistently reliably here when which while since because against using via plus unchanged individually "
    "together there just already even once if before unmodified untouched first along "
    "alongside though although yet end-to-end inside within outside instead rather despite regardless "
    "afterwards afterward twice today either everywhere throughout overall anyway per post-merge".split()
)
HOW_OFTEN = frozenset({("every", "time"), ("each", "time"), ("this", "time"), ("every", "run")})
# What else tests may be said to do, as in "they compile and pass".
ALSO_DO = frozenset("ran run runs compile compiles complete completes completed finish finishes finished".split())
CODE_ITSELF = frozenset("code project everything it still now and app package crate all also".split())
HAVING = ("", ":", "with", "to", "has", "have", "are", "now")  # "with 12 passing tests", not "broke 12 passing tests"
SPEAKERS = {"pass": ("changes", "branches", "they", "all", "both", "now", *TEST_PARTS), "passing": ("is", "are", "now")}
URGES = frozenset("get getting check see keep make making".split())  # "to get the tests passing"
OTHER_TIMES = (
    "before my",
    "before the",
    "before this",
    "before i",
    "previously",
    "earlier",
    "without the fix",
    "even without",
)
FAILURE_COUNT = (
    r"(?<![\d.])(?:[1-9]\d*+|\bone|\btwo|\bthree) (?:\w++ ){0,2}"
    r"(?:fail(?!\w+ (?:case|mode|path|scenario|tests? pass))|errors?\b(?! \w))"
)
MENDED = r"fix|resolv|previously|\bwere\b|\bwas\b|had been|no longer|now pass|originally|used to"

Found = tuple[list[Subject], int]  # and where the statement about them ends


def check_claims(sentence: Sentence, commands: CommandReader) -> Iterator[Claim]:
    words = sentence.words
    if CUES.isdisjoint(words) and "/" not in sentence.text:
        return
    cues = [at for at, word in enumerate(words) if word in CUES or ("/" in word and _is_full_score(word))]
    for at in cues[:MOST_CUES]:
        subjects, end = _subjects(sentence, at, commands)
        if subjects and _holds_now(sentence, min(at, *(subject.start for subject in subjects)), end):
            yield from filter(None, (_claim(sentence, subject, at) for subject in subjects))


def _is_full_score(word: str) -> bool:
    passed, _, total = word.partition("/")
    return passed == total and passed.isdigit()


def _holds_now(sentence: Sentence, start: int, end: int) -> bool:
    before = sentence.word(start - 1 - (sentence.word(start - 1) == "that"))
    after = " ".join(sentence.words[end : end + 3])
    is_past = after.startswith(OTHER_TIMES) or sentence.words[end - 2 : end] == ["was", "passing"]
    return before not in URGES and not is_past and sentence.asserts(start, end)


def _subjects(sentence: Sentence, at: int, commands: CommandReader) -> Found:
    word, after = sentence.word(at), sentence.word(at + 1)
    has_object = (after[:1].isalpha() or after[:1] in ("`", '"')) and after not in AFTER_PASS
    has_object = has_object and not after.endswith(("ly", "ing")) and (after, sentence.word(at + 2)) not in HOW_OFTEN
    has_object = has_object and not (word == TICK and after in NOUNS)  # "Tests ✓ Lint ✓"
    if word in LINT_FREE:
        return [Subject("lint", at)], at + 1
    if word in PROBLEMS:
        return _free_of_problems(sentence, at, commands), at + 1
    if word in EXITS:
        status = next((one for one in sentence.words[at + 1 : at + 4] if one not in ("with", "code", "status")), "")
        return _before(sentence, at, commands) if status in ("0", "zero", "cleanly") else [], at + 1
    if word in COMPILES:
        return _compiled(sentence, at), at + 1
    if word == TICK and not any(before[0].isalnum() or before[0] == "`" for before in sentence.words[:at]):
        return _ticked(sentence, at, commands)
    if word in PASSES and (has_object or after[:1].isdigit()) and (found := _objects(sentence, at, commands))[0]:
        return found
    if has_object or (word == "successfully" and not {"ran", "run", "runs", "completed"} & {*sentence.words[:at]}):
        return [], at
    subjects = _before(sentence, at, commands)
    if word in LOOKS_WELL:  # tests may be clean or good in another sense
        is_loose = word not in (TICK, "ok") and sentence.word(at - 1) in ("are", "is", "now")
        subjects = [one for one in subjects if not (one.tentative or (is_loose and one.kind == "tests"))]
    elif word not in CUES:  # "Tests: 42/42"
        subjects = [one for one in subjects if one.kind == "tests" and not one.tentative]
        for one in subjects:
            one.modifiers.append(word)
    return subjects, at + 1


def _compiled(sentence: Sentence, at: int) -> list[Subject]:
    word, after = sentence.word(at), sentence.word(at + 1)
    is_well = after in LOOKS_WELL or after in SUCCEEDS or (after == "without" and sentence.word(at + 2) in PROBLEMS)
    is_bare = word.endswith("s") and after in ("", ".", "!", ",", "and", "now") and sentence.word(at - 1) in CODE_ITSELF
    kind = "types" if "type" in word else "lint" if word == "lints" else "build"
    return [Subject(kind, at, tentative=word == "built")] if is_well or is_bare else []


def _ticked(sentence: Sentence, at: int, commands: CommandReader) -> Found:
    """As in "✓ Lint", with nothing more."""
    words = sentence.words
    end = next((n for n in range(at + 1, len(words)) if words[n] in ("(", "|", ".")), len(words))
    listed = listed_up_to(sentence, end - 1, commands, exactly=True)
    is_bare = listed and listed[-1].start == at + 1 and all(len(one.modifiers) < 3 for one in listed)
    return listed if is_bare else [], end


def _before(sentence: Sentence, at: int, commands: CommandReader) -> list[Subject]:
    words = sentence.words
    head, numbers = _past_links(sentence, at)
    between = words[head + 1 : at]
    if "to" in between and between[0] not in ("continue", "continues") and "got" not in words[:head]:
        return []
    found = listed_up_to(sentence, head, commands)
    is_noun = words[at] == "pass" and not between and sentence.word(head - 1) in ("a", "another", "final", "one")
    if found and not is_noun:  # as "a lint pass" is
        found[0].modifiers += numbers + ["all"] * ("all" in between)
        return found
    if sentence.word(head) == "and" and words[at] in PASSES and not numbers and "tests" in words[: min(head, 4)]:
        found = listed_up_to(sentence, words.index("tests"), commands, exactly=True)
        if found[-1].start == 0:  # "The tests were updated and now pass"
            return found
    if head < 0 and between == ["still"] and words[at] in ("passing", "green"):
        return [Subject("mixed", 0, tentative=True)]
    if not numbers and sentence.word(head) not in PRONOUNS and PRONOUNS.isdisjoint(between):
        return []
    for earlier in range(head, max(-1, head - 25), -1):  # "I ran the tests, and they pass"
        if found := listed_up_to(sentence, earlier, commands, exactly=True):
            are_new = sentence.word(found[0].start - 1) in ("added", "wrote", "created", "with")
            for one in found:
                one.start = at if ":" in between else head + 1
                one.modifiers += numbers + ["new"] * are_new
            return found
    counts_other_things = bool(numbers) and words[head + 1] in numbers and sentence.word(head).isalpha()
    is_other_thing = sentence.word(head) in ("it", "which", "each") or (counts_other_things and words[head] != "and")
    if is_other_thing or (words[at] not in PASSES and words[at] != "green"):
        return []
    return [Subject("tests" if numbers else "mixed", head + 1, numbers, tentative=True)]


def _past_links(sentence: Sentence, at: int) -> tuple[int, list[str]]:
    """The last word of the subject, and the numbers that stand between it and the word at `at`."""
    words, head, numbers = sentence.words, at - 1, list[str]()
    while head >= 0:
        word = words[head]
        if word == ")" and "(" in words[:head]:
            opening = head - words[head::-1].index("(")
            if words[opening + 2] in (")", "tests", "total") and number_in(words[opening + 1]):
                numbers.append(words[opening + 1])
            head = opening
        elif word == "," and "including" in words[max(1, head - 10) : head]:
            head -= words[head::-1].index("including")
            head -= words[head - 1] == ","
        elif number_in(word) is not None:
            numbers.insert(0, word)
        elif word == "and" and sentence.word(head - 1) in ALSO_DO:
            head -= 2
            continue
        elif word in ("others", "rest") and (joined := re.search(r" and (?:all )?the$", " ".join(words[:head][-4:]))):
            head -= joined[0].count(" ")  # "that test and all the others"
        elif word not in LINKS and not (word in ("of", "out") and numbers) and not (word == "(" and head == at - 1):
            break
        head -= 1
    return head, numbers


def _objects(sentence: Sentence, at: int, commands: CommandReader) -> Found:
    """As in "it passes all tests and lint", or "with 12 passing tests"."""
    words, before = sentence.words, sentence.word(at - 1)
    found: Found = [], at
    # Or "passing" would be read as one more word that describes the tests.
    parted = sentence._replace(words=[*words[:at], ":", *words[at + 1 :]])
    for end in range(at + 1, min(len(words), at + 10)):
        if words[end] in STOPS:
            break
        after = sentence.word(end + 1)
        if (words[end] in NOUNS or words[end][0] == "`") and (not after[:1].isalpha() or after in AFTER_PASS):
            listed = listed_up_to(parted, end, commands, exactly=True)
            found = (listed, end + 1) if listed and listed[-1].start == at + 1 else found
    if found[0] and words[at] == "passing" and number_in(before) and sentence.word(at - 2) in HAVING:
        found[0][0].modifiers = [before, "new"]
        return found
    if before == "and" and sentence.word(at - 2) in (*ALSO_DO, "build"):
        before = sentence.word(at - 3)
    return found if before in SPEAKERS.get(words[at], (before,)) else ([], at)


def _free_of_problems(sentence: Sentence, at: int, commands: CommandReader) -> list[Subject]:
    """As in "no lint errors" and "Lint: 0 issues"."""
    words = sentence.words
    none = next((n for n in range(at - 1, max(-1, at - 5), -1) if words[n] in NONE), None)
    if none is None:
        return []
    if named := [word for word in words[none + 1 : at] if word not in ("more", "remaining", "or", "and", "of", "the")]:
        kinds = [NOUNS.get(word, "types" if word == "type" else "") for word in named]
        return [Subject(kind, none) for kind in kinds] if all(kinds) else []
    is_of_runs = words[at].startswith("fail") or words[at] == "regressions"
    if is_of_runs and not {"tests", "suite"}.isdisjoint(words[at + 1 : at + 5]):
        return [Subject("tests", none)]
    if none == 0 and words[at:] in (["failures"], ["failures", "."]):
        return [Subject("tests", none, tentative=True)]
    found = _before(sentence, none, commands) if sentence.word(none - 1) in LINKS else []
    return [one for one in found if not one.tentative and (one.kind != "tests" or words[at] in OF_TESTS)]


def _claim(sentence: Sentence, subject: Subject, at: int) -> Claim | None:
    modifiers = [word.lower() for word in subject.modifiers]
    is_partial = not PARTIAL.isdisjoint(modifiers[:2]) or sentence.words[: subject.start][-2:] == ["all", "but"]
    if subject.kind not in SAYS or is_partial:
        return None
    count, names = None, tuple(word for word in modifiers if word in TOOLS)
    if subject.kind == "tests":
        numbers = [word for word in modifiers if _is_count(word, modifiers, sentence)] or _number_after(sentence, at)
        is_ratio = "of" in modifiers or "of" in sentence.words[max(0, at - 3) : at]
        if len({*(numbers if is_ratio else "".join(numbers[:1]).split("/"))}) > 1 or _counts_failures(sentence):
            return None
        count = number_in(numbers[0]) if numbers and UNCOUNTED not in modifiers else None
        names = tuple(word.strip("`") for word in modifiers if word not in FILLER and word not in numbers)
    whole = subject.kind == "tests" and not names and not WHOLE.isdisjoint(modifiers) and not subject.command
    says = f"{command_text(subject.command.split())} passes" if subject.command and not count else SAYS[subject.kind]
    says = f"{'all ' * whole}{f'{count:,} ' if count else ''}{says}"
    return Claim(subject.kind, sentence.text, says, subject.command, "", names, count, whole, subject.tentative)


def _is_count(word: str, modifiers: list[str], sentence: Sentence) -> bool:
    """In "phase 3 tests" and "the HTTP 404 test", the number is part of a name."""
    if number_in(word) is None:
        return False
    before = sentence.word(sentence.words.index(word) - 1)
    return before not in modifiers or before in FILLER or before == "new" or not before.isalpha()


def _number_after(sentence: Sentence, at: int) -> list[str]:
    """As in "tests pass (42/42)" and "tests pass: 42 passed"."""
    mark, number, unit = (sentence.word(at + n) for n in (1, 2, 3))
    counts_tests = ("/" in number and unit not in ("runs", "times")) or unit in (
        "tests",
        "passed",
        "total",
        ")",
        ".",
        "",
    )
    return [number] if mark in ("(", ":", "—", "-") and counts_tests and number_in(number) else []


def _counts_failures(sentence: Sentence) -> bool:
    text = sentence.text.lower()
    return ("fail" in text or "error" in text) and bool(re.search(FAILURE_COUNT, text)) and not re.search(MENDED, text)
