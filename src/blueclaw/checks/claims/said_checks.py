"""Finds the claims that tests, lint or a build pass."""

import re
from collections.abc import Iterator

from msgspec import Struct

from blueclaw.checks.claims.claim import Claim, quoted
from blueclaw.checks.claims.prose import CLAUSE_ENDS, HEDGES, TICK, Sentence
from blueclaw.checks.claims.runners import Runners


def _each(words: str, value: str) -> dict[str, str]:
    return dict.fromkeys(words.split(), value)


NOUNS = {
    **_each("test tests suite suites testsuite spec specs pytest jest vitest rspec mocha phpunit e2e testing", "tests"),
    **_each("lint lints linter linters linting eslint ruff clippy golangci-lint flake8 pylint rubocop vet", "lint"),
    **_each("shellcheck biome pre-commit", "lint"),
    **_each("typecheck typechecks type-check typechecking type-checking types mypy pyright tsc typescript", "types"),
    **_each("build builds compilation compile", "build"),
    **_each("checks check", "mixed"),
    **_each("ci pipeline", "ci"),
    **_each("fmt format formatting formatter gofmt prettier", "format"),
}
SAYS = {
    "tests": "tests pass",
    "lint": "lint passes",
    "types": "the type check passes",
    "build": "the build passes",
    "mixed": "the checks pass",
    "ci": "CI passes",
}
PASSES = frozenset("pass passes passed passing".split())
SUCCEEDS = frozenset(f"green clean succeed succeeds succeeded successful successfully ok {TICK} cleanly happy".split())
COMPILES = frozenset("compiles builds compiled built typechecks type-checks lints".split())
PROBLEMS = frozenset("issues errors failures warnings problems violations failed failing".split())
CUES = PASSES | SUCCEEDS | COMPILES | PROBLEMS | {"lint-clean", "lint-compliant", "lint-free"}
GATE = {word for word in CUES if "-" not in word} | {"lint"}

LINKS = frozenset(
    f"is are was were now all both still also again have has been remain remains stay stays continue continues to do "
    f"does did run runs ran came come comes back completed completes finished fully currently already consistently "
    f"reports reported shows returns found with : - — | → = {TICK}".split()
)
PRONOUNS = frozenset("they it everything all both them which these they're it's everything's each".split())
JOINS = frozenset({",", "and", "&", "+", "/", "plus"})
PREPOSITIONS = frozenset("in for of from across under on including covering".split())
TAILS = frozenset("cases case run runs step job functions files file checks check results result status".split())
WHOLE = frozenset("all every full entire whole complete".split())
FILLER = WHOLE | frozenset("the a an my our your both these those its now of also total project and , +".split())
GENERAL = frozenset("existing other remaining unit local automated go python rust test tests".split())
PARTIAL = frozenset("no zero 0 some most few several many only half almost nearly fewer neither".split())
STOPS = (
    CLAUSE_ENDS | HEDGES | LINKS - {"all", "both"} | frozenset(". ! ( ) i we that so with as since because by".split())
)
# What may follow "pass". Anything else is its object, as in "the tests pass a context".
AFTER_PASS = frozenset(
    "now again and with without on in for after locally cleanly successfully too as across under including but so "
    "except at both consistently reliably fine here when which while since because against using via except plus "
    "unchanged individually together there just already even once if before".split()
)
NUMBERS = {word: at for at, word in enumerate("two three four five six seven eight nine ten eleven twelve".split(), 2)}
FAILURE_COUNT = r"(?<![\d.])[1-9]\d*+ (?:\w++ ){0,2}(?:fail|error)|\b(?:one|two|three) (?:\w++ )?fail"
MENDED = r"fix|resolv|previously|were fail|was fail|had been|no longer|now pass|originally|used to"
OTHER_TIMES = (["before"], ["on", "main"], ["on", "master"], ["previously"], ["earlier"], ["without", "the", "fix"])


class Subject(Struct):
    kind: str
    start: int
    modifiers: list[str] = []
    command: str = ""
    tentative: bool = False


def check_claims(sentence: Sentence, runners: Runners) -> Iterator[Claim]:
    words = sentence.words
    if CUES.isdisjoint(words):
        return
    for at in [at for at, word in enumerate(words) if word in CUES][:12]:
        subjects, end = _subjects(sentence, at, runners)
        if not subjects or not sentence.asserts(min(at, *(subject.start for subject in subjects)), end):
            continue
        if any(words[end : end + len(time)] == time for time in OTHER_TIMES):
            continue
        for subject in subjects:
            if claim := _claim(sentence, subject, at):
                yield claim


def _subjects(sentence: Sentence, at: int, runners: Runners) -> tuple[list[Subject], int]:
    """What the word at `at` says is well, and where that statement ends."""
    word, after = sentence.word(at), sentence.word(at + 1)
    ends = (not after[:1].isalnum() and after[:1] not in ("`", '"')) or after in AFTER_PASS or after in SUCCEEDS
    if word.startswith("lint-"):
        return [Subject("lint", at)], at + 1
    if word in PROBLEMS:
        return _free_of_problems(sentence, at, runners), at + 1
    if word in COMPILES:
        well = after in ("successfully", "cleanly", "clean", "fine", "ok") or (
            after == "without" and "err" in sentence.word(at + 2)
        )
        bare = word in ("compiles", "builds", "typechecks", "type-checks") and after in (
            "",
            ".",
            "!",
            ",",
            "and",
            "now",
        )
        speaks_of_code = sentence.word(at - 1) in ("code", "project", "everything", "it", "still", "now", "and", "app")
        kind = "types" if "type" in word else "lint" if word == "lints" else "build"
        return [Subject(kind, at, tentative=word == "built")] * (well or (bare and speaks_of_code)), at + 1
    if word == TICK and not any(before[:1].isalnum() or before[:1] == "`" for before in sentence.words[:at]):
        # "✓ Lint" and nothing more
        end = next((n for n in range(at + 1, len(sentence.words)) if sentence.words[n] in ("(", "|", ".")), None)
        end = end or len(sentence.words)
        listed = _listed(sentence, end - 1, runners)
        return listed if listed and min(one.start for one in listed) == at + 1 else [], end
    if word in PASSES and not ends:
        return _objects(sentence, at, runners)
    if not ends and not after[:1].isdigit():
        return [], at
    found = _before(sentence, at, runners)
    if word == "successfully" and not {"ran", "run", "runs", "completed", "completes"} & {*sentence.words[:at]}:
        return [], at
    if word in ("clean", "cleanly", "happy", "ok", TICK):  # tests may be clean in another sense
        loose = word in ("clean", "happy") and sentence.word(at - 1) in ("are", "is", "now")
        found = [one for one in found if not (loose and one.kind == "tests") and not one.tentative]
    return found, at + 1


def _before(sentence: Sentence, at: int, runners: Runners) -> list[Subject]:
    words, head, numbers = sentence.words, at - 1, []
    while head >= 0:
        if words[head] == ")" and "(" in words[:head]:
            opening = head - words[head::-1].index("(")
            numbers += [word for word in words[opening:head] if word[0].isdigit()][:1] * (
                "tests" in words[opening:head] or head - opening == 2
            )
            head = opening
        elif _count(words[head]) is not None:
            numbers.append(words[head])
        elif words[head] == "and" and sentence.word(head - 1) in ("ran", "run", "runs", "compile", "compiles"):
            head -= 1
        elif words[head] not in LINKS and not (words[head] == "of" and numbers):
            break
        head -= 1
    between = words[head + 1 : at]
    if "to" in between and sentence.word(head + 1) not in ("continue", "continues"):
        is_done = {"got", "fixed", "updated"} & {*words[:head]} and "still" not in between
        if not is_done or "got" not in words[:head]:
            return []
    found = _listed(sentence, head, runners)
    if found and not (
        words[at] == "pass"
        and words[head] in ("lint", "build", "compile", "format")
        and not between
        and len(found) == 1
        and sentence.word(head - 1) in ("a", "the", "another", "final")
    ):
        found[0].modifiers = found[0].modifiers + numbers[::-1] + [word for word in between if word == "all"]
        return found
    if not (numbers or sentence.word(head) in PRONOUNS or not PRONOUNS.isdisjoint(between)):
        return []
    # "I ran the tests, and they pass"
    earlier = filter(None, (_listed(sentence, n, runners, True) for n in range(head, max(-1, head - 25), -1)))
    if found := next(earlier, []):
        for one in found:
            one.start, one.modifiers = head + 1, one.modifiers + numbers[::-1]
        return found
    if (words[at] not in PASSES and words[at] != "green") or (sentence.word(head) in ("it", "which", "each")):
        return []
    return [Subject("tests" if numbers else "mixed", max(head, 0), numbers[::-1], tentative=True)]


def _listed(sentence: Sentence, head: int, runners: Runners, exact: bool = False) -> list[Subject]:
    """The checks that are named up to `head`, last first: "fmt, lint and all 12 unit tests for the parser"."""
    words, found, narrowing = sentence.words, list[Subject](), list[str]()
    if head >= 0 and not exact:
        for at in range(head - 1, max(0, head - 7), -1):
            if words[at + 1] in STOPS:
                break
            if words[at] in PREPOSITIONS and NOUNS.get(words[at - 1]) in ("tests", "mixed"):
                narrowing, head = sentence.tokens[at + 1 : head + 1], at - 1
                break
    while head >= 0 and len(found) < 8 and (subject := _named(sentence, head, runners)):
        at = subject.start - 1
        while at >= 0 and subject.start - at <= 6 and _modifies(sentence, at, subject):
            at -= 1
        subject.modifiers, subject.start = (
            subject.modifiers + sentence.tokens[at + 1 : subject.start] + narrowing,
            at + 1,
        )
        found.append(subject)
        narrowing, head = [], at
        while sentence.word(head) in JOINS:
            head -= 1
        if head == at:
            break
        if sentence.word(head) == ")" and "(" in words[:head]:
            head -= words[head::-1].index("(") + 1
    # In "Added tests and lint passes", the tests are not said to pass.
    if found[1:] and sentence.word(found[-1].start - 1) in ("added", "wrote", "updated", "removed", "skipped"):
        found.pop()
    return found


def _modifies(sentence: Sentence, at: int, subject: Subject) -> bool:
    word = sentence.words[at]
    if word in JOINS:  # "unit and integration tests"
        return subject.kind == "tests" and sentence.word(at - 1) in ("unit", "integration", "new", "existing", "old")
    is_verb = word.endswith("ed") and word not in ("related", "affected", "targeted", "focused", "automated")
    if is_verb and sentence.word(at - 1) not in ("the", "all", "newly", "both"):
        return False
    return (
        (word[0].isalnum() or word[0] in "`./") and word not in STOPS and word not in ("wrote", "make", "makes", "made")
    )


def _named(sentence: Sentence, at: int, runners: Runners) -> Subject | None:
    word, before = sentence.words[at], sentence.word(at - 1)
    if word in TAILS and (before in NOUNS or before == "type"):
        return Subject(NOUNS.get(before, "types"), at - 1)
    if word == "checking" and before == "type":
        return Subject("types", at - 1)
    if word in NOUNS:
        if NOUNS[word] == "mixed":  # a check may be any condition in the code
            return Subject("mixed", at, tentative=before not in ("all", "ci", "quality")) if word == "checks" else None
        start = at - (before == "test" and word.startswith("suite"))
        return Subject(
            NOUNS[word], start, ["one"] * (word == "test"), tentative=word in ("pipeline", "types", "testing")
        )
    name = sentence.tokens[at].strip("`")
    if "/" in word and all(part in NOUNS for part in word.split("/")):
        return Subject("mixed", at)
    if re.fullmatch(r"Test[A-Z_]\w*|(?:\S*[/:])?test_\S+|\S+[._](?:test|spec)\.\w+", name):
        return Subject("tests", at, [sentence.tokens[at]])
    if word[0] != "`" and not word.startswith("test:"):
        return None
    kinds = [kind for one in runners.read(name) for kind in one.kinds if kind in SAYS and not one.guessed]
    if kinds:
        return Subject("mixed" if len({*kinds}) > 1 and "&&" in name else kinds[-1], at, command=name)
    kind = NOUNS.get(name.partition(":")[0]) or ("format" if name.endswith(("fmt", "format")) else None)
    return Subject(kind, at) if kind else None


def _objects(sentence: Sentence, at: int, runners: Runners) -> tuple[list[Subject], int]:
    """As in "it passes all tests and lint", or "with 12 passing tests"."""
    words, last = sentence.words, None
    for end in range(at + 1, min(len(words), at + 10)):
        if words[end] in STOPS and words[end] not in ("all", "both"):
            break
        if ((words[end] in NOUNS or words[end][0] == "`") and not sentence.word(end + 1)[:1].isalpha()) or (
            words[end] in NOUNS and sentence.word(end + 1) in AFTER_PASS
        ):
            listed = _listed(sentence, end, runners, True)
            last = (listed, end + 1) if listed and listed[-1].start == at + 1 else last
    if last is None or (words[at] == "pass" and sentence.word(at - 1) not in ("changes", "they", "all", "both", "now")):
        return [], at
    if words[at] == "passing" and sentence.word(at - 1) not in ("is", "are", "now"):
        if _count(sentence.word(at - 1)) is None:
            return [], at
        last[0][0].modifiers = [words[at - 1], "new"]
    return last


def _free_of_problems(sentence: Sentence, at: int, runners: Runners) -> list[Subject]:
    """As in "no lint errors" and "Lint: 0 issues"."""
    none = next((n for n in range(at - 1, max(-1, at - 5), -1) if sentence.words[n] in ("no", "0", "zero")), None)
    if none is None:
        return []
    named = [word for word in sentence.words[none + 1 : at] if word not in ("more", "remaining", "or", "and")]
    kinds = [NOUNS.get(word, "types" if word == "type" else None) for word in named]
    if named:
        return [Subject(kind, none) for kind in kinds if kind] if all(kinds) else []
    if sentence.words[at] in ("failing", "failed") and sentence.word(at + 1) == "tests":
        return [Subject("tests", none)]
    found = _before(sentence, none, runners) if sentence.word(none - 1) in LINKS else []
    return [
        one for one in found if not one.tentative and (one.kind != "tests" or sentence.words[at].startswith("fail"))
    ]


def _count(word: str) -> int | None:
    digits = word.replace(",", "").partition("/")[0]
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 9 else NUMBERS.get(word)


def _claim(sentence: Sentence, subject: Subject, at: int) -> Claim | None:
    modifiers = [word.lower() for word in subject.modifiers]
    if (
        subject.kind not in SAYS
        or not PARTIAL.isdisjoint(modifiers[:2])
        or (sentence.word(subject.start - 1) == "but" and sentence.word(subject.start - 2) == "all")
    ):
        return None
    count, names = None, tuple[str, ...]()
    if subject.kind == "tests":
        after = sentence.words[at + 1 : at + 6]
        if (
            after[:1] in (["("], [":"], ["—"], ["-"])
            and after[2:3]
            and after[2] in ("tests", "passed", "total", ")", ".")
        ) or (after[1:2] and "/" in after[1]):
            modifiers += [after[1]] * after[1][0].isdigit()
        numbers = [word for word in modifiers if _count(word) is not None]
        ratio = (
            [part for word in numbers[:1] for part in word.split("/")]
            if "of" not in modifiers + sentence.words[max(0, at - 3) : at]
            else numbers
        )
        if len({*ratio}) > 1 or _reports_failures(sentence):
            return None
        count = _count(numbers[0]) if numbers else None
        names = tuple(word.strip("`") for word in modifiers if word not in FILLER | GENERAL and word not in numbers)
    whole = subject.kind == "tests" and not names and not WHOLE.isdisjoint(modifiers) and not subject.command
    says = f"{quoted(subject.command)} passes" if subject.command and count is None else SAYS[subject.kind]
    says = f"{'all ' * whole}{f'{count:,} ' if count else ''}{says}"
    return Claim(subject.kind, sentence.text, says, subject.command, "", names, count, whole, subject.tentative)


def _reports_failures(sentence: Sentence) -> bool:
    text = sentence.text.lower()
    return ("fail" in text or "error" in text) and bool(re.search(FAILURE_COUNT, text)) and not re.search(MENDED, text)
