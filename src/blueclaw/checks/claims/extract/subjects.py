"""Gives each word of a sentence a one-letter tag, and reads the phrases that name checks.

The forms of a claim are then patterns over the tags. "All 12 unit tests and lint now pass" is `ANwT&TLP`.

    T  a check: tests, lint, `make test`      P  passes                A  all, both       N  a number
    L  a link: are, now, still, `:`           G  green, succeeds       Z  no, zero        E  errors, failures
    &  and, or a comma                        C  clean, ok, a tick     I  they, it        w  any other word
    i  in, for, across                        r  that, which, I        ( )  themselves    x  ends a phrase
"""

import re

from msgspec import Struct

from blueclaw.checks.claims.claim import CHECK_CLAIMS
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
    **dict.fromkeys("packages subtests scenarios cases assertions crates".split(), "tests"),
    **dict.fromkeys("lint lints linter linters linting pre-commit".split(), "lint"),
    **dict.fromkeys("typecheck typechecks type-check typechecking type-checking types typescript".split(), "types"),
    **dict.fromkeys("build builds compilation compile".split(), "build"),
    **dict.fromkeys("fmt format formatting formatter gofmt prettier".split(), "format"),
    **dict.fromkeys("ci pipeline".split(), "ci"),
    **dict.fromkeys("checks gates".split(), "mixed"),
}
TAILS = frozenset("cases case run runs step job functions files file checks check checking results hook hooks".split())
# These may mean something else, and no runner counts those of the second line.
AMBIGUOUS = frozenset("pipeline types testing checks gates packages subtests scenarios cases assertions crates".split())
UNCOUNTED = frozenset("suites functions files file run runs packages subtests scenarios assertions crates".split())
WORDS = {
    "x": " ".join(CLAUSE_ENDS | HEDGES) + " . ! so as since because by wrote make makes making made get getting got "
    "see check keep confirms",
    "P": "pass passes passed passing",
    "G": "green succeed succeeds succeeded successful successfully success",
    "C": f"clean cleanly happy ok good fine {TICK}",
    "A": "all both",
    "Z": "no 0 zero without none",
    "E": "issues errors failures warnings problems violations regressions fail failed failing",
    "L": "is are was were now still also again have has been remain remains stay stays continue continues to do does "
    "did run runs ran came come comes back complete completed completes finish finishes finished fully currently "
    "already consistently reports reported shows returns found with look looks exits exited ./... : - — | → =",
    "&": ", and & + / plus",
    "I": "they it everything them these they're it's everything's each",
    "i": "in for of from across under on covering including",
    "r": "i we you that which written",
    "(": "(",
    ")": ")",
}
TAGS = {word: tag for tag, words in WORDS.items() for word in words.split()}
PAIRED = ("unit", "integration", "new", "existing", "old", "e2e")  # "unit and integration tests" is one phrase
ADJECTIVES = ("related", "affected", "targeted", "focused", "automated")
NUMBERS = {word: at for at, word in enumerate("two three four five six seven eight nine ten eleven twelve".split(), 2)}
TEST_NAME = r"Test[A-Z_]\w*|(?:\S*[/:])?test_\S+|\S+[._](?:test|spec)\.\w+"
PHRASE = "[wANT]{0,7}T"


class Subject(Struct):
    """A check that a sentence speaks of."""

    kind: str
    start: int
    modifiers: list[str] = []  # the words that count it or narrow it down
    command: str = ""
    tentative: bool = False
    is_counted: bool = True  # a number in it is one of tests


def number_in(word: str) -> int | None:
    """The number that a word gives: 42 for "42/45", and 3 for "three"."""
    digits = word.replace(",", "").partition("/")[0]
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 9 else NUMBERS.get(word)


class Tagged:
    """A sentence with its tags."""

    def __init__(self, sentence: Sentence, commands: CommandReader) -> None:
        self.sentence, self.words, self._commands = sentence, sentence.words, commands
        self._named = [self._checks_named(at) for at in range(len(self.words))]
        self.tags = "".join(map(self._tag, range(len(self.words))))

    def subjects(self, start: int, end: int) -> list[Subject]:
        """The checks that a stretch of the sentence lists, such as "fmt, lint and all 12 unit tests"."""
        found = []
        for phrase in re.compile(rf"{PHRASE}|\([^()]*\)").finditer(self.tags, start, end):
            first, last = phrase.start(), phrase.end() - 1
            noun = self.words[last]
            before = self.sentence.word(last - 1)
            is_compound = (noun in TAILS and (before in NOUNS or before == "type")) or (before, noun) == (
                "test",
                "suite",
            )
            head = last - 1 if is_compound else last
            modifiers = [word.strip("`") for word in self.words[first : max(first, head)]]
            name = self.words[head].strip("`")
            is_test_name = name not in NOUNS and self._named[head] == [("tests", "")]
            if is_test_name or name in (*TOOLS, "e2e", "pre-commit"):
                modifiers.append(name)
            elif noun == "test" and "the" in modifiers:
                modifiers.append("certain")
            is_vague = noun in AMBIGUOUS and not is_compound
            is_vague = is_vague and not (NOUNS[noun] == "mixed" and modifiers[-1:] in (["all"], ["quality"]))
            for kind, command in self._named[last]:
                found.append(Subject(kind, first, [*modifiers], command, is_vague, noun not in UNCOUNTED))
        # In "Added tests and lint passes", the tests are not said to pass.
        is_object = self.sentence.word(start - 1) in ("added", "wrote", "updated", "removed", "skipped")
        return found[1:] if found[1:] and is_object else found

    def _checks_named(self, at: int) -> list[tuple[str, str]]:
        """The kind of each check that one word names, with its command."""
        word, before = self.words[at], self.sentence.word(at - 1)
        if word in TAILS and (before in NOUNS or before == "type"):
            return [(NOUNS.get(before, "types"), "")]
        if word in NOUNS or ("/" in word and all(part in NOUNS for part in word.split("/"))):
            return [(NOUNS[part], "") for part in word.split("/")]
        name = self.sentence.tokens[at].strip("`")
        if ("test" in word or "spec" in word) and " " not in name and re.fullmatch(TEST_NAME, name[-200:]):
            return [("tests", "")]
        if word in PAIRED[:2] and self.sentence.word(at + 1) in (":", "|") and before in ("", "|", TICK):
            return [("tests", "")]  # a label in a list of results
        if word[0] != "`" and not word.startswith("test:"):
            return []
        run = [(one.kinds[-1], one.text) for one in self._commands.read(name) if one.kinds]
        kind = NOUNS.get(name.partition(":")[0]) or ("format" if name.endswith(("fmt", "format")) else None)
        return [one for one in run if one[0] in CHECK_CLAIMS] or ([(kind, "")] if kind else [])

    def _tag(self, at: int) -> str:
        word, before, after = self.words[at], self.sentence.word(at - 1), self.sentence.word(at + 1)
        if self._named[at]:
            return "T"
        is_pair = TAGS.get(word) == "&" and before in PAIRED and after not in NOUNS.keys() - PAIRED
        is_ratio = (word, after) == ("out", "of") or (word == "of" and after[:1].isdigit())
        if is_pair or is_ratio or "previously fail" in (f"{before} {word}"[:15], f"{word} {after}"[:15]):
            return "w"
        if tag := TAGS.get(word):
            return tag
        if number_in(word) is not None:
            return "N"
        if word.endswith("ed") and word not in ADJECTIVES and before not in ("the", "all", "newly", "previously"):
            return "r" if self._named[at - 1] and at else "x"
        return "w" if word[0].isalnum() or word[0] in "`./" else "x"
