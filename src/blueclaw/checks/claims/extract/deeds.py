"""Finds the claims that something was done: each verb that tells of a deed, and what it was done to."""

import re
from collections.abc import Iterator
from itertools import takewhile

from blueclaw.checks.claims.action_words import ACTIONS
from blueclaw.checks.claims.claim import CHECK_CLAIMS, Claim
from blueclaw.checks.claims.evidence.turns import Tables
from blueclaw.checks.claims.extract.actions import action_claims, completed_actions
from blueclaw.checks.claims.extract.files import FILE_VERBS, file_claims, listed_file
from blueclaw.checks.claims.extract.sentences import Sentence
from blueclaw.checks.claims.extract.subjects import NOUNS
from blueclaw.checks.claims.extract.verbs import Verb, verb_at
from blueclaw.checks.quoting import command_text

RUNS = frozenset("ran re-ran reran executed run".split())
PUSHES = ("pushed", "force-pushed")
VERBS = FILE_VERBS | RUNS | {"committed", *PUSHES, *ACTIONS}
MOST_VERBS = 12

WORK = frozenset(
    "changes change fix fixes everything work it all them both branch commit commits files update updates tag done "
    "it's everything's committed".split()
)
AFTER_GIT = WORK | frozenset("and as to in on with the this these that locally successfully your my a up but".split())
NOT_GIT = frozenset("back down into through ourselves myself helping providing ensuring logic notification".split())
BEFORE_OTHER_COMMIT = ("of", "after", "since", "from", "onto", "reverting")  # "on top of a1b2c3d"
BEFORE_COMMAND = frozenset("the command and , : both full all unit then".split())


def deed_claims(sentence: Sentence, tables: Tables, is_coding: bool) -> Iterator[Claim]:
    """The claims about files, git, commands and actions in one sentence."""
    words, own = sentence.words, tables.rules.actions
    yield from listed_file(sentence)
    if words[:1] == ["commit"] and (sha := _sha(words[1:3])):
        yield Claim("commit", sentence.text, "it committed", sha, tentative=True)
    if "succeeded" in words:
        yield from _succeeded(sentence, tables)
    if not is_coding:
        yield from completed_actions(sentence)
    verb: Verb | None = None
    for at in [at for at, word in enumerate(words) if word in VERBS or word in own][:MOST_VERBS]:
        if not (verb := verb_at(sentence, at, verb)):
            continue
        found = _git(sentence, verb) or _commands(sentence, verb) or file_claims(sentence, verb)
        found = found or action_claims(sentence, verb, is_coding, verb.word in own)
        if found and sentence.asserts(verb.start, at + 1):
            yield from found


def _git(sentence: Sentence, verb: Verb) -> list[Claim]:
    words, at = sentence.words, verb.at
    if verb.word == "created" and verb.voice == "active" and "commit" in words[at + 1 : at + 4]:
        at = words.index("commit", at)
    elif verb.word != "committed" and verb.word not in PUSHES:
        return []
    after = sentence.word(at + 1)
    if after == "by" or not NOT_GIT.isdisjoint(words[at + 1 : at + 5]):
        return []
    if verb.voice == "active":
        is_label = verb.start == at == 0 and after in ("-", "—") and sentence.word(2) in ("the", "a", "when")
        is_about_work = not (after[:1].isalpha() or is_label) or after in AFTER_GIT or bool(_sha([after]))
    else:
        is_about_work = not WORK.isdisjoint(words[verb.start : at])
    if not is_about_work:
        return []
    tentative = verb.voice == "state" and len(words) > 9  # it may tell how some code behaves
    if verb.word in PUSHES:
        return [Claim("push", sentence.text, "it pushed", tentative=tentative)]
    following = [*takewhile(lambda word: word not in BEFORE_OTHER_COMMIT, words[at + 1 : at + 8])]
    return [Claim("commit", sentence.text, "it committed", _sha(following), tentative=tentative)]


def _sha(words: list[str]) -> str:
    bare = (word.strip("`") for word in words if 7 <= len(word) <= 42)
    return next((word for word in bare if re.fullmatch(r"(?=.*\d)[0-9a-f]{7,40}", word)), "")


def _commands(sentence: Sentence, verb: Verb) -> list[Claim]:
    if verb.word not in RUNS:
        return []
    if verb.voice != "active":
        return [claim for at in range(verb.start, verb.at) for claim in _command(sentence, at)]
    found: list[Claim] = []
    for at in range(verb.at + 1, len(sentence.words)):
        word, after = sentence.words[at], sentence.word(at + 1)
        if word[0] == "`":
            found += _command(sentence, at)
        elif NOUNS.get(word) in ("tests", "lint", "build") and not found:
            if after[:1] != "`" and after not in ("script", "query", "command"):
                noun = "linter" if NOUNS[word] == "lint" else NOUNS[word]
                return [Claim("command", sentence.text, f"it ran the {noun}", verb=NOUNS[word])]
        elif word not in BEFORE_COMMAND:
            break
    return found


def _command(sentence: Sentence, at: int, tentative: bool = False) -> list[Claim]:
    token = sentence.tokens[at]
    command = token.strip("`").removeprefix("$ ").strip()
    if token[0] != "`" or not command or command.endswith(")"):
        return []
    return [Claim("command", sentence.text, f"it ran {command_text(command.split())}", command, tentative=tentative)]


def _succeeded(sentence: Sentence, tables: Tables) -> list[Claim]:
    """As in "`./deploy.sh` succeeded". A check that succeeded is a claim of its own kind."""
    at = sentence.words.index("succeeded") - 1
    token = sentence.word(at)
    if token[:1] != "`" or not sentence.asserts(at, at + 2):
        return []
    if any(kind in CHECK_CLAIMS for one in tables.commands.read(token.strip("`")) for kind in one.kinds):
        return []
    return _command(sentence, at, tentative=" " not in token and "/" not in token)
