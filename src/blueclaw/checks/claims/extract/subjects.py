"""Reads a phrase that names checks, such as "fmt, lint and all 12 unit tests for the parser", from its end."""

import re

from msgspec import Struct

from blueclaw.checks.claims.evidence.commands import CommandReader
from blueclaw.checks.claims.extract.sentences import CLAUSE_ENDS, HEDGES, TICK, Sentence

TOOLS = {
    **dict.fromkeys("eslint ruff clippy golangci-lint flake8 pylint rubocop vet shellcheck biome".split(), "lint"),
    **dict.fromkeys("mypy pyright tsc".split(), "types"),
}
NOUNS = {
    **TOOLS,
    **dict.fromkeys("test tests suite suites testsuite spec specs e2e testing".split(), "tests"),
    **dict.fromkeys("pytest jest vitest rspec mocha phpunit nextest gotestsum unittest ctest".split(), "tests"),
    **dict.fromkeys("lint lints linter linters linting pre-commit".split(), "lint"),
    **dict.fromkeys("typecheck typechecks type-check typechecking type-checking types typescript".split(), "types"),
    **dict.fromkeys("build builds compilation compile".split(), "build"),
    **dict.fromkeys("fmt format formatting formatter gofmt prettier".split(), "format"),
    **dict.fromkeys("ci pipeline".split(), "ci"),
    "checks": "mixed",
}
TEST_PARTS, UNCOUNTED = ("packages", "subtests", "scenarios", "cases", "assertions", "crates"), "uncounted"
AMBIGUOUS = ("pipeline", "types", "testing")
TAILS = frozenset("cases case run runs step job functions files file checks check checking results status".split())
# What may stand between a subject and "pass".
LINKS = frozenset(
    f"is are was were now all both still also again have has been remain remains stay stays continue continues to do "
    f"does did run runs ran came come comes back completed completes finished fully currently already consistently "
    f"reports reported shows returns found with look looks ./... : - — | → = {TICK}".split()
)
STOPS = (CLAUSE_ENDS | HEDGES | (LINKS - {"all", "both"})) | frozenset(
    ". ! ( ) i we that so as since because by wrote make makes making made get getting got see "
    "check keep confirms".split()
)
JOINS = frozenset({",", "and", "&", "+", "/", "plus"})
PREPOSITIONS = frozenset("in for of from across under on covering".split())
RELATIVES = frozenset("i we you that which".split())
PARTICIPLES = frozenset("written added introduced affected touched".split())
PAIRED = ("unit", "integration", "new", "existing", "old", "e2e")  # "unit and integration tests"
ADJECTIVES = ("related", "affected", "targeted", "focused", "automated")
NUMBERS = {word: at for at, word in enumerate("two three four five six seven eight nine ten eleven twelve".split(), 2)}
TEST_NAME = r"Test[A-Z_]\w*|(?:\S*[/:])?test_\S+|\S+[._](?:test|spec)\.\w+"
CHECKS = ("tests", "lint", "types", "build", "mixed", "ci")
MOST_LISTED, MOST_MODIFIERS = 8, 6


class Subject(Struct):
    kind: str
    start: int
    modifiers: list[str] = []
    command: str = ""
    tentative: bool = False


def number_in(word: str) -> int | None:
    digits = word.replace(",", "").partition("/")[0]
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 9 else NUMBERS.get(word)


def listed_up_to(sentence: Sentence, head: int, commands: CommandReader, exactly: bool = False) -> list[Subject]:
    """Last first. Unless `exactly`, the phrase may end in words that narrow it down."""
    words, found = sentence.words, list[Subject]()
    head, narrowing = (head, []) if exactly else _before_narrowing(sentence, head)
    while head >= 0 and len(found) < MOST_LISTED and (named := _named(sentence, head, commands)):
        start = named[0].start
        while start and named[0].start - start < MOST_MODIFIERS and _modifies(sentence, start - 1, named[0].kind):
            start -= 1
        for subject in named:
            subject.modifiers += sentence.tokens[start : subject.start] + narrowing
            subject.start = start
        found += named
        narrowing, head = [], start - 1
        if sentence.word(head) not in JOINS:
            break
        while sentence.word(head) in JOINS:
            head -= 1
        if sentence.word(head) == ")" and "(" in words[:head]:
            head -= words[head::-1].index("(") + 1
    # In "Added tests and lint passes", the tests are not said to pass.
    if found[1:] and sentence.word(found[-1].start - 1) in ("added", "wrote", "updated", "removed", "skipped"):
        found.pop()
    return found


def _before_narrowing(sentence: Sentence, head: int) -> tuple[int, list[str]]:
    """For "tests in a.py", "tests that I added" or "tests added for it": where the noun is, and what narrows it."""
    words = sentence.words
    for at in range(head - 1, max(0, head - 7), -1):
        rest = words[at + 1 : head + 1]
        if NOUNS.get(words[at - 1]) in ("tests", "mixed"):
            if words[at] in PREPOSITIONS and STOPS.isdisjoint(rest) and "and" not in rest:
                return at - 1, sentence.tokens[at + 1 : head + 1]
            if words[at] in RELATIVES and rest[-1].endswith(("ed", "ing", "wrote")) and JOINS.isdisjoint(rest):
                return at - 1, ["certain"]
            # "The tests that cover it pass", but not "a test that checks inputs pass".
            is_definite = not {"the", "all", "both"}.isdisjoint(words[max(0, at - 4) : at])
            if words[at] in ("that", "which") and is_definite and rest[1:] and (STOPS | JOINS).isdisjoint(rest):
                return at - 1, ["certain"]
            is_participle = words[at] in PARTICIPLES and (rest[0] == "by" or rest[0] in PREPOSITIONS)
            if is_participle and STOPS.isdisjoint(rest[1:]) and JOINS.isdisjoint(rest):
                return at - 1, ["certain"]
    return head, []


def _modifies(sentence: Sentence, at: int, kind: str) -> bool:
    word, before = sentence.words[at], sentence.word(at - 1)
    if word in JOINS:
        return kind == "tests" and before in PAIRED
    if word == "previously":
        return sentence.word(at + 1).startswith(("fail", "broken"))
    is_verb = word.endswith("ed") and word not in ADJECTIVES and before not in ("the", "all", "newly", "previously")
    return (word[0].isalnum() or word[0] in "`./") and word not in STOPS and not is_verb and word != "passes"


def _named(sentence: Sentence, at: int, commands: CommandReader) -> list[Subject]:
    word, before = sentence.words[at], sentence.word(at - 1)
    if word in TAILS and (before in NOUNS or before == "type"):
        is_uncounted = word in ("functions", "files", "file", "run", "runs")
        return [Subject(NOUNS.get(before, "types"), at - 1, [UNCOUNTED] * is_uncounted)]
    if word in TEST_PARTS:  # no runner counts these
        return [Subject("tests", at, [UNCOUNTED], tentative=True)]
    if word in ("unit", "integration") and sentence.word(at + 1) in (":", "|") and before in ("", "|", TICK):
        return [Subject("tests", at, [word], tentative=True)]  # a label in a list of results
    if word == "checks":  # these may be conditions in the code
        return [Subject("mixed", at, tentative=before not in ("all", "quality"))]
    if word in NOUNS:
        start = at - (before == "test" and word.startswith("suite"))
        modifiers = [word] if word in TOOLS or word == "e2e" else ["certain"] * (word == "test" and before == "the")
        modifiers += [UNCOUNTED] * (word == "suites")
        return [Subject(NOUNS[word], start, modifiers, tentative=word in AMBIGUOUS)]
    if "/" in word and all(part in NOUNS for part in word.split("/")):
        return [Subject(NOUNS[part], at) for part in word.split("/")]
    name = sentence.tokens[at].strip("`")
    if ("test" in word or "spec" in word) and " " not in name and re.fullmatch(TEST_NAME, name[-200:]):
        return [Subject("tests", at, [name])]
    if word[0] != "`" and not word.startswith("test:"):
        return []
    known = commands.read(name)
    found = [Subject(kind, at, command=one.text) for one in known for kind in one.kinds[-1:] if kind in CHECKS]
    kind = NOUNS.get(name.partition(":")[0]) or ("format" if name.endswith(("fmt", "format")) else None)
    return found or ([Subject(kind, at)] if kind else [])
