"""The sentences of a closing message in which it speaks for itself: no code, quotations, questions or plans."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

LONGEST_MESSAGE, LONGEST_SENTENCE = 40_000, 1000
TICK = "✓"
BULLET = r"\s*+(?:(?:[-*+•]|\d{1,3}[.)])\s++)?(?:\[([ xX])\]\s*+)?"
SENTENCE = (
    r"(?:[^.!?`\"“]++|`[^`]{0,300}+`|\"[^\"]{0,300}+\"|“[^”]{0,300}+”|[`\"“]|[.!?](?![*_]*+(?:\s|$))"
    r"|\.(?:(?<=\be\.g\.)|(?<=\bi\.e\.)|(?<=\bvs\.)|(?<=\./\.\.\.)))++[.!?]?"
)
TOKEN = (
    r"`[^`]++`|\"[^\"]*+\"|“[^”]*+”|(?<!\w)'[^']{1,200}+'(?!\w)|https?://[^\s)]++|\d{1,3}(?:,\d{3})++\b"
    r"|\./\.\.\.|[~.#$]{0,2}/?\w(?:[\w/%]|[-.':@]++(?=\w))*+|[^\s*]"
)
PLAN = (
    r"(?i)\b(?:next steps?|to-?dos?|plan|remaining|acceptance|criteria|definition of done|expected|example|"
    r"suggest\w*|recommend\w*|propos\w+|options?|will|would|should|could|if|once|how (?:to|it)|"
    r"(?<!did )to (?:verify|test|do|check|confirm)|make sure|ensure|you can|i'll|need to|said|says|wrote"
    r"|draft|not (?:yet )?done|checklist for|goals?|requirements?|scenario|flow)\b|^\W*+(?:before|when)\b"
)
FULFILLED = r"\b(?:completed?|done|met|implemented|addressed|finished|applied)\b"
UNFULFILLED = r"\b(?:not|once|when|if|will|would|should|be|to|of done|before|after)\b"
BEFORE_QUESTION = (" — ", "; ", " - ", ", would ", ", want ", ", shall ")
SYMBOLS = {"’": "'", "✅": " ✓ ", "✔": " ✓ ", "☑": " ✓ ", "🟢": " ✓ ", "\ufe0f": "", "–": "—", "❌": " ✗ "}

# These words put what follows them in doubt, in the future, or in someone else's mouth.
HEDGES = frozenset(
    "not never cannot neither nor none unable whether if unless until once assuming provided will would "
    "should could can may might must shall i'll we'll it'll they'll you'll i'd let let's going hope hopefully "
    "expect expects expected expecting probably likely presumably maybe perhaps think believe assume guess "
    "suspect ensure ensures sure verify confirm confirming want wants need needs require requires said says "
    "say claims claimed claim told asked asks states stated reported mentioned according previously "
    "originally initially earlier formerly try trying goal please why how where whenever when unverified "
    "untested supposedly allegedly wrongly falsely".split()
)
CONDITIONS = frozenset("if unless until once when whenever assuming provided suppose before previously".split())
QUALIFIERS = frozenset(
    "if unless except excluding apart aside besides modulo ignoring minus provided assuming until whenever".split()
)
CLAUSE_ENDS = frozenset("; — but however although though".split())
PHRASE_ENDS = CLAUSE_ENDS | {",", ":", "(", ")", "-", "|", "and", "so", "→"}
OPEN_PHRASES = frozenset("whether sure ensure verify confirm say said says".split())  # these reach past "and"
DOUBTS = HEDGES | CONDITIONS | {"after", "✗"}
NO_HEDGES = (
    "once again",
    "can confirm",
    "previously fail",
    "previously broken",
    "as expected",
    "made sure",
    "verify test",
    "tests confirm",
    "none of the tests fail",
)


class Sentence(NamedTuple):
    """One sentence of a message, split into words."""

    text: str
    tokens: list[str]  # code spans and quotations are one token each
    words: list[str]  # the tokens in lower case
    lead_in: str  # the heading or line that introduces its list

    def word(self, at: int) -> str:
        """The word at a position, or "" past either end."""
        return self.words[at] if 0 <= at < len(self.words) else ""

    def asserts(self, start: int, end: int) -> bool:
        """Whether it states as a fact what its words from `start` to `end` say."""
        return not self._is_hedged(start, end) and not self._is_qualified(end)

    def _is_hedged(self, start: int, end: int) -> bool:
        words = self.words
        if DOUBTS.isdisjoint(words[:end]) and "n't" not in self.text.lower():
            return False
        clause = next((at + 1 for at in range(start - 1, -1, -1) if words[at] in CLAUSE_ENDS), 0)
        phrase = next((at + 1 for at in range(start - 1, clause - 1, -1) if words[at] in PHRASE_ENDS), clause)
        opening = words[clause : min(start, clause + 2)]
        is_story = opening == ["once", "again"] or (
            opening[1:] == ["i"] and words[end - 1].endswith("ed") and opening[0] in ("when", "once")
        )
        if (not CONDITIONS.isdisjoint(opening) and not is_story) or opening == ["after", "you"]:
            return True
        before = words[clause:phrase]
        deed = self.word(clause + 1 if opening[:1] == ["i"] else clause)
        # "I ran it to verify: ..." and "Changed it to verify more, and ..."
        is_report = "ran" in before or (deed.endswith("ed") and deed != "need" and before[-2:] == [",", "and"])
        if self.word(phrase - 1) in ("and", ":", ",") and not is_report and not OPEN_PHRASES.isdisjoint(before):
            phrase = clause
        text = " ".join(words[phrase:end])
        for idiom in NO_HEDGES:
            text = text.replace(idiom, "")
        return "✗" in words[clause:start] or "n't" in text or not HEDGES.isdisjoint(text.split(" "))

    def _is_qualified(self, end: int) -> bool:
        """Whether a condition or an exception follows."""
        words = self.words
        if QUALIFIERS.isdisjoint(words) and {"than", "one", "when"}.isdisjoint(words):
            return False
        for at in range(end, min(len(words), end + 12)):
            pair = " ".join(words[at : at + 2])
            if words[at] in QUALIFIERS or pair in ("other than", "but one", "only when"):
                return not (pair == "if you" and self.word(at + 2) in ("want", "like", "need", "prefer"))
            if (
                words[at] in CLAUSE_ENDS
                or words[at] == "and"
                or (words[at] == "," and self.word(at + 1) not in QUALIFIERS)
            ):
                break
        return False


@cache
def _patterns() -> tuple[re.Pattern[str], ...]:
    return tuple(map(re.compile, (BULLET, SENTENCE, TOKEN)))


def sentences(message: str, cues: frozenset[str]) -> Iterator[Sentence]:
    """The sentences that have one of the words `cues`, and so may hold a claim."""
    message = _shortened(message)
    if not message.isascii():
        for symbol, plain in SYMBOLS.items():
            message = message.replace(symbol, plain)
    bullet, sentence, token = _patterns()
    for line, lead_in in _own_lines(message):
        if not _has_cue(line, cues) and not ("file" in lead_in and "." in line):
            continue
        start = bullet.match(line)
        if start is None or start[1] == " " or (not start[1] and lead_in and _is_plan(lead_in)):
            continue
        line = line[start.end() :].lstrip("# ")
        parts = sentence.findall(line) if ". " in line or "! " in line or "?" in line else [line]
        for part in parts:
            if len(parts) == 1 or _has_cue(part, cues):
                text = _stated(part.strip()[:LONGEST_SENTENCE])
                tokens = [TICK, *token.findall(text)] if start[1] else token.findall(text)
                yield Sentence(text, tokens, [one.lower() for one in tokens], lead_in)


def _has_cue(text: str, cues: frozenset[str]) -> bool:
    return not cues.isdisjoint(re.findall(r"[a-z][a-z-]*|[✓/]", text.lower()))


def _is_plan(lead_in: str) -> bool:
    """Whether a list is of things still to do, as after "The plan:" and not after "The plan is complete:"."""
    return bool(re.search(PLAN, lead_in) and (not re.search(FULFILLED, lead_in) or re.search(UNFULFILLED, lead_in)))


def _shortened(message: str) -> str:
    """Its two ends, with the code blocks that the cut goes through closed and opened again."""
    if len(message) <= LONGEST_MESSAGE:
        return message
    head, tail = message[: LONGEST_MESSAGE // 2].rpartition("\n")[0], message[-LONGEST_MESSAGE // 2 :]
    fences = ["```" for part in (head, tail) if part.count("```") % 2]
    return "\n".join((head, *fences, tail))


def _stated(text: str) -> str:
    """Without emphasis, what is struck out, or a question."""
    if text.endswith("?"):
        text = max((text.rpartition(mark)[0] for mark in BEFORE_QUESTION), key=len)
    if "~~" in text:
        text = re.sub(r"~~[^~]*+~~", "", text)
    text = text.replace("**", "").strip()
    return text.strip("_") if text.endswith("_") else text


def _own_lines(message: str) -> Iterator[tuple[str, str]]:
    """Each line outside code blocks and block quotes, with what introduces it."""
    fenced, heading, lead_in = False, "", ""
    for line in message.split("\n"):
        stripped = line.strip()
        if stripped.startswith(("```", "~~~")):
            fenced ^= stripped.count("```") < 2
        elif stripped and not fenced and stripped[0] != ">":
            is_item = stripped[0] in "-+•|✓" or stripped[0].isdigit() or stripped.startswith("* ")
            yield stripped, (lead_in or heading) if is_item else ""
            if stripped[0] == "#":
                heading, lead_in = stripped[-200:].lower(), ""
            elif not is_item:
                introduces = stripped.endswith((":", "**"))
                lead_in = stripped[-200:].lower().rpartition(". ")[2] if introduces else ""
