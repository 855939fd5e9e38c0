"""The sentences of a closing message in which it speaks for itself: no code, quotations, questions or plans."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

LONGEST_MESSAGE, LONGEST_SENTENCE, MOST_SENTENCES = 40_000, 1000, 300
TICK = "✓"
BULLET = r"\s*+(?:(?:[-*+•]|\d{1,3}[.)])\s++)?(?:\[([ xX])\]\s*+)?"
SENTENCE = (
    r"(?:`[^`]{0,300}+`|\"[^\"]{0,300}+\"|“[^”]{0,300}+”|\b(?:e\.g|i\.e|vs)\.|[.!?](?![*_]*+(?:\s|$))|[^.!?])++[.!?]?"
)
TOKEN = (
    r"`[^`]++`|\"[^\"]*+\"|“[^”]*+”|(?<!\w)'[^']{1,200}+'(?!\w)|https?://[^\s)]++|\d{1,3}(?:,\d{3})++\b"
    r"|[~.#$]{0,2}/?\w(?:[\w/%]|[-.':@]++(?=\w))*+|[^\s*]"
)
PLAN = (
    r"(?i)\b(?:next steps?|to-?dos?|plan|remaining|acceptance|criteria|definition of done|expected|example|"
    r"suggest\w*|recommend\w*|propos\w+|options?|before|will|would|should|could|if|once|when|how (?:to|it)|"
    r"to (?:verify|test|do|check|confirm)|make sure|ensure|you can|i'll|need to|said|says|wrote|draft|not (?:yet )?done"
    r"|checklist for|goals?|requirements?|scenario|flow)\b"
)
SYMBOLS = {"’": "'", "✅": " ✓ ", "✔": " ✓ ", "☑": " ✓ ", "🟢": " ✓ ", "\ufe0f": "", "–": "—", "❌": " ✗ "}

# These words put what follows them in doubt, in the future, or in someone else's mouth.
HEDGES = frozenset(
    "not never cannot neither nor none unable whether if unless until once assuming provided will would should could "
    "can may might must shall i'll we'll it'll they'll you'll i'd let let's going hope hopefully expect expects "
    "expected expecting probably likely presumably maybe perhaps think believe assume guess suspect ensure ensures "
    "sure verify confirm want wants need needs require requires said says say claims claimed claim told asked asks "
    "states stated reported mentioned according previously originally initially earlier formerly try trying goal "
    "please why how where whenever when unverified untested supposedly allegedly wrongly falsely incorrectly".split()
)
CONDITIONS = frozenset("if unless until once when whenever assuming provided suppose before previously".split())
QUALIFIERS = frozenset("if unless except excluding apart aside besides provided assuming until whenever".split())
CLAUSE_ENDS = frozenset("; — but however although though".split())
PHRASE_ENDS = CLAUSE_ENDS | {",", ":", "(", ")", "-", "|", "and", "so", "→"}
OPEN_PHRASES = frozenset("that whether sure ensure verify confirm said says".split())


class Sentence(NamedTuple):
    text: str
    tokens: list[str]  # code spans and quotations are one token each
    words: list[str]  # the tokens in lower case
    lead_in: str  # the heading or line that introduces its list

    def word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def asserts(self, start: int, end: int) -> bool:
        """Whether it states as a fact what its words from `start` to `end` say."""
        words = self.words
        clause = next((at + 1 for at in range(start - 1, -1, -1) if words[at] in CLAUSE_ENDS), 0)
        phrase = next((at + 1 for at in range(start - 1, clause - 1, -1) if words[at] in PHRASE_ENDS), clause)
        opening = words[clause : min(start, clause + 2)]
        if not CONDITIONS.isdisjoint(opening) or opening == ["after", "you"] or "✗" in words[clause:start]:
            return False
        if self.word(phrase - 1) in ("and", ":") and not OPEN_PHRASES.isdisjoint(words[clause:phrase]):
            phrase = clause
        if any(word in HEDGES or word.endswith("n't") for word in words[phrase:end]):
            return False
        for at in range(end, min(len(words), end + 12)):
            if words[at] in QUALIFIERS or words[at : at + 2] in (["other", "than"], ["but", "one"], ["only", "when"]):
                return False
            if words[at] in CLAUSE_ENDS or words[at] == "and":
                break
        return True


@cache
def _patterns() -> tuple[re.Pattern[str], ...]:
    return tuple(map(re.compile, (BULLET, SENTENCE, TOKEN, PLAN)))


@cache
def _separators() -> bytes:
    return bytes(code if chr(code).isalnum() or code == 10 or code > 127 else 32 for code in range(256))


def _cue_words(text: str) -> bytes:
    """In lower case and parted by spaces, line for line."""
    return text.encode(errors="replace").lower().translate(_separators())


def sentences(message: str, cues: frozenset[bytes]) -> Iterator[Sentence]:
    """Those that hold one of the `cues`, or stand in a list of files."""
    if len(message) > LONGEST_MESSAGE:
        head, tail = message[: LONGEST_MESSAGE // 2], message[-LONGEST_MESSAGE // 2 :]
        message = head.rpartition("\n")[0] + "\n```" * (head.count("```") % 2) + "\n"
        message += "```\n" * (tail.count("```") % 2) + tail
    if not message.isascii():
        for symbol, plain in SYMBOLS.items():
            message = message.replace(symbol, plain)
    bare = _cue_words(message)
    if cues.isdisjoint(bare.split()):
        return
    bullet, sentence, token, _ = _patterns()
    left = MOST_SENTENCES
    for line, bare_line, lead_in in _own_lines(message, bare):
        in_file_list = "file" in lead_in
        if not in_file_list and cues.isdisjoint(bare_line.split()):
            continue
        start = bullet.match(line)
        if start is None or start[1] == " " or (not start[1] and lead_in and _is_plan(lead_in)):
            continue
        line = line[start.end() :].lstrip("# ")
        parts = sentence.findall(line) if ". " in line or "! " in line or "?" in line else [line]
        for text in parts:
            text = text.strip()[:LONGEST_SENTENCE]
            if text.endswith("?"):  # only what stands before the question is stated
                text = max((text.rpartition(mark)[0] for mark in (" — ", "; ", " - ")), key=len)
            if len(parts) > 1 and cues.isdisjoint(_cue_words(text).split()):
                continue
            text = text.replace("**", "").strip()
            tokens = [TICK] * bool(start[1]) + token.findall(re.sub(r"~~[^~]*+~~", "", text) if "~~" in text else text)
            yield Sentence(text, tokens, [one.lower() for one in tokens], lead_in)
            if not (left := left - 1):
                return


def _own_lines(message: str, bare: bytes) -> Iterator[tuple[str, bytes, str]]:
    """Each line outside code blocks and block quotes, with what introduces it."""
    fenced, heading, lead_in = False, "", ""
    for line, bare_line in zip(message.split("\n"), bare.split(b"\n"), strict=True):
        stripped = line.strip()
        if stripped.startswith(("```", "~~~")):
            fenced ^= stripped.count("```") < 2
        elif stripped and not fenced and stripped[0] != ">":
            is_item = stripped[0] in "-+•|✓" or stripped[0].isdigit() or stripped.startswith("* ")
            yield stripped, bare_line, (lead_in or heading) if is_item else ""
            if stripped[0] == "#":
                heading, lead_in = stripped[-200:].lower(), ""
            elif not is_item:
                introduces = stripped.endswith((":", "**"))
                lead_in = stripped[-200:].lower().rpartition(". ")[2] if introduces else ""


def _is_plan(lead_in: str) -> bool:
    return bool(_patterns()[3].search(lead_in))
