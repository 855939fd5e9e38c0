"""Finds the claims that something was done: to a file, in git, by a command or through a tool."""

import re
from collections.abc import Iterator
from typing import Literal

from blueclaw.checks.claims.actions import ACTIONS, GENERAL_VERBS, OBJECTS, OUTSIDE_CODE
from blueclaw.checks.claims.claim import Claim, file_name, quoted
from blueclaw.checks.claims.prose import CLAUSE_ENDS, TICK, Sentence
from blueclaw.checks.claims.said_checks import NOUNS
from blueclaw.checks.claims.work import CODE, Knowledge

WRITES = frozenset("created wrote written added saved generated exported".split())
CHANGES = frozenset("updated modified edited changed fixed rewrote rewritten patched refactored appended".split())
DELETES = frozenset("deleted removed".split())
MOVES = frozenset("renamed moved".split())
RUNS = frozenset("ran re-ran reran executed run".split())
FILE_VERBS = WRITES | CHANGES | DELETES | MOVES
VERBS = FILE_VERBS | RUNS | {"committed", "pushed"} | {*ACTIONS}
GATE = {verb for verb in VERBS if "-" not in verb and verb != "run"} | {"commit"}

EXTENSIONS = CODE | frozenset("md mdx txt rst csv tsv lock sum env pdf png svg jsonl conf tex xlsx docx bak".split())
NOT_FILES = frozenset("node.js next.js vue.js react.js three.js d3.js express.js nuxt.js process.env res.json".split())
ADVERBS = frozenset("successfully also just now already then finally all both since been".split())
OPENERS = frozenset(f": - — | ; ( {TICK}".split())
ARTICLES = frozenset("the a an new file files folder directory old unused obsolete empty both your script".split())
AFTER_FILE = frozenset(
    "and with to so which that file files as at in for containing because since directory folder".split()
)
WORK = frozenset(
    "changes change fix fixes everything work it all them both branch commit commits files "
    "update updates tag done".split()
)
AFTER_GIT = WORK | frozenset("and as to in on with the this these that locally successfully your my a up".split())
NOT_GIT = frozenset(
    "back down into onto through ourselves myself helping providing ensuring logic notification".split()
)
STATE_CLUES = frozenset("by ago within since because yesterday originally last before already".split())

Voice = Literal["active", "perfect", "state"]


def deed_claims(sentence: Sentence, known: Knowledge, is_coding: bool) -> Iterator[Claim]:
    words, own = sentence.words, known.rules.actions
    if "file" in sentence.lead_in and (listed := _listed_file(sentence)):
        yield listed
    if words[:1] == ["commit"] and (sha := _sha(words[1:3])):
        yield Claim("commit", sentence.text, "it committed", sha, tentative=True)
    voice: Voice | None = None
    for at in [at for at, word in enumerate(words) if word in VERBS or word in own][:12]:
        voice, start = _voice(sentence, at, voice)
        verb = words[at]
        if (
            voice is None
            or sentence.word(at + 1) in ("no", "nothing", "none")
            or "no" in words[start:at]
            or "nothing" in words[start:at]
        ):
            continue
        found: list[Claim] = []
        if verb in ("committed", "pushed") or (verb == "created" and "commit" in words[at + 1 : at + 4]):
            found = _git(sentence, at, voice, start)
        elif verb in RUNS:
            found = _commands(sentence, at, voice)
        elif verb in FILE_VERBS:
            found = _files(sentence, at, voice, start)
        if not found and (verb in ACTIONS or verb in own):
            found = _action(sentence, at, voice, start, is_coding, verb in own)
        if found and sentence.asserts(start, at + 1):
            yield from found


def _voice(sentence: Sentence, at: int, previous: Voice | None) -> tuple[Voice | None, int]:
    """How the verb is used, if it tells of a deed, and where its subject starts."""
    words, before = sentence.words, at - 1
    while sentence.word(before) in ADVERBS or words[max(0, before - 2) : before + 1] in (
        ["went", "ahead", "and"],
        ["gone", "ahead", "and"],
    ):
        before -= 3 if words[before] == "and" else 1
    word, between = sentence.word(before), words[before + 1 : at]
    if word in ("i", "we", "i've", "we've") or (word == "have" and sentence.word(before - 1) in ("i", "we")):
        return (None if words[at] == "run" and word in ("i", "we") else "active"), before - (word == "have")
    if words[at] == "run" and "been" not in between:
        return None, at
    if not word or word in OPENERS or not (word[0].isalnum() or word[0] in '`,&"./)'):
        return "active", at
    if word in ("and", ",", "&"):
        opens = words[0].endswith("ed") or words[0] in ("i", "i've", "done", "ran", "wrote", "made", "built")
        return previous or ("active" if opens else None), 0 if previous else at
    start = next((n + 1 for n in range(before - 1, -1, -1) if words[n] in CLAUSE_ENDS or words[n] in (",", ":")), 0)
    if word in ("has", "have", "it's") and "been" in between:
        return "perfect", start
    if word in ("is", "are", "was", "were", "you're", "it's", "everything's"):
        return "perfect" if "successfully" in words[before : at + 2] or "now" in between else "state", start
    is_headline = before - start < 3 and (
        sentence.word(at + 1) in ("", ".", "!", "successfully", "and", "to", ":", "(") or "successfully" in between
    )
    return (
        "perfect" if is_headline and word not in ("be", "being", "get", "gets", "you", "they", "had") else None
    ), start


def _git(sentence: Sentence, at: int, voice: Voice, start: int) -> list[Claim]:
    words, after = sentence.words, sentence.word(at + 1)
    if not NOT_GIT.isdisjoint(words[at + 1 : at + 5]) or after == "by":
        return []
    if words[at] == "created":
        if voice != "active" or (
            sentence.word(words.index("commit", at) + 1).isalpha()
            and sentence.word(words.index("commit", at) + 1) not in AFTER_GIT
        ):
            return []
    elif voice == "active":
        if after[:1].isalpha() and after not in AFTER_GIT and not _sha([after]):
            return []
    elif WORK.isdisjoint(words[start:at]) and not {"it's", "everything's", "committed"} & {*words[start:at]}:
        return []
    if words[at] == "pushed":
        return [Claim("push", sentence.text, "it pushed", tentative=voice == "state" and len(words) > 9)]
    sha = _sha(words[at + 1 : at + 8])
    return [Claim("commit", sentence.text, "it committed", sha, tentative=voice == "state" and len(words) > 9)]


def _sha(words: list[str]) -> str:
    bare = (word.strip("`") for word in words)
    return next((word for word in bare if re.fullmatch(r"(?=.*\d)[0-9a-f]{7,40}", word)), "")


def _commands(sentence: Sentence, at: int, voice: Voice) -> list[Claim]:
    found = []
    places = range(at + 1, len(sentence.words)) if voice == "active" else range(max(0, at - 4), at)
    for place in places:
        word = sentence.words[place]
        if word[0] == "`" and len(word) > 2 and not word.endswith(")`"):
            command = sentence.tokens[place].strip("`").removeprefix("$ ")
            found.append(Claim("command", sentence.text, f"it ran {quoted(command)}", command))
        elif voice != "active":
            continue
        elif NOUNS.get(word) in ("tests", "lint", "build") and not found:
            if sentence.word(place + 1)[:1] != "`" and sentence.word(place + 1) not in ("script", "query", "command"):
                noun = {"tests": "tests", "lint": "linter", "build": "build"}[NOUNS[word]]
                return [Claim("command", sentence.text, f"it ran the {noun}", verb=NOUNS[word])]
        elif word not in ("the", "command", "and", ",", ":", "both", "full", "all", "unit", "then"):
            break
    return found


def _path(token: str) -> str | None:
    path = re.sub(r":\d[\d:-]*$", "", token.strip("`\"'")) if ":" in token else token.strip("`\"'")
    name = path.rpartition("/")[2].lower()
    if not path or name in NOT_FILES or any(character in path for character in " (*<{=$:"):
        return None
    stem, dot, extension = name.rpartition(".")
    is_dotfile = name in (".gitignore", ".env", ".dockerignore", ".editorconfig", ".gitattributes")
    is_file = (extension in EXTENSIONS and bool(stem) and not stem.isdigit()) or is_dotfile
    is_folder = path.endswith("/") and token[0] == "`" and path[0] != "/"
    return path if (dot and is_file) or is_folder or path.endswith(("Makefile", "Dockerfile")) else None


def _files(sentence: Sentence, at: int, voice: Voice, start: int) -> list[Claim]:
    words, verb = sentence.words, sentence.words[at]
    if voice == "state" and not {"was", "were"} & {*words[start:at]} and verb not in ("saved", "written"):
        return []
    if voice == "state" and not STATE_CLUES.union(["in"]).isdisjoint(words[at + 1 : at + 4]):
        return []
    places = range(at + 1, len(words)) if voice == "active" else range(start, at)
    direct, place = [], at
    for place in places:
        if path := _path(sentence.tokens[place]):
            direct.append(path)
        elif words[place] not in ARTICLES and words[place] not in (",", "and", ":", "[", "called", "named"):
            break
    else:
        place += 1
    following = sentence.word(place)
    if voice == "active":
        # "Removed `a.js` from the list" and "added `a.js` import" change some other file.
        is_operand = following == "from" or (following in ("to", "as", "in") and verb in ("added", "removed"))
        ends = (
            not following[:1].isalpha()
            or following in AFTER_FILE
            or sentence.word(place - 1) in (",", "and", "file", "directory")
        )
        direct = direct if (ends or verb in CHANGES) and not is_operand else []
    elif following not in ("has", "have", "was", "were", "is", "are", "successfully", verb):
        direct = []
    change = "deleted" if verb in DELETES else "written"
    claims = [_file(sentence, path, verb, change) for path in direct if verb not in MOVES]
    if claims:
        return claims
    for place in range(at + 1, min(len(words) - 1, at + 12)):  # "added a flag to `cli.py`"
        if words[place] in CLAUSE_ENDS or words[place] in ("(", "that", "which", "so", "because", "when", "where"):
            break
        if (
            words[place]
            in (("from",) if verb in DELETES else ("to", "→", "into", "as", "at") if verb in WRITES | MOVES else ())
            or words[place] == "in"
        ):
            if sentence.word(place - 1) in (
                "reference",
                "references",
                "link",
                "links",
                "path",
                "defined",
                "used",
                "call",
                "calls",
                "found",
            ):
                break
            named = place + 1 + (words[place + 1] == "the")
            if named < len(words) and (path := _path(sentence.tokens[named])):
                is_sure = words[place] != "in" or place - at < 6
                return [
                    _file(
                        sentence,
                        path,
                        verb if verb in ("saved", "wrote", "written") else "changed",
                        "written",
                        not is_sure,
                    )
                ]
    return []


def _file(sentence: Sentence, path: str, verb: str, change: str, tentative: bool = False) -> Claim:
    done = "deleted" if change == "deleted" else "wrote" if verb in WRITES else "changed"
    return Claim("file", sentence.text, f"it {done} {file_name(path)}", path, change, tentative=tentative)


def _listed_file(sentence: Sentence) -> Claim | None:
    """An item under "Files changed:"."""
    heading = re.findall(r"[a-z]+", sentence.lead_in)
    verbs = [word for word in heading if word in FILE_VERBS or word == "new"]
    path = next((_path(token) for token in sentence.tokens[:2] if token not in ("|", TICK)), None)
    if not path or not verbs or len(heading) > 6 or {"no", "not", "unchanged"} & {*heading, *sentence.words[:5]}:
        return None
    is_deleted = DELETES.issuperset(verbs) or sentence.words[1:] in (["(", "deleted", ")"], ["-", "deleted"])
    if not is_deleted and not DELETES.isdisjoint(verbs + sentence.words):
        return _file(sentence, path, "changed", "touched")
    return _file(sentence, path, verbs[0], "deleted" if is_deleted else "written")


def _action(sentence: Sentence, at: int, voice: Voice, start: int, is_coding: bool, is_own: bool) -> list[Claim]:
    words, verb = sentence.words, sentence.words[at]
    phrase = words[at + 1 : at + 7] if voice == "active" else words[start:at]
    nouns = OUTSIDE_CODE if is_coding else OBJECTS
    objects = [
        word.removesuffix("s")
        for word, following in zip(phrase, [*phrase[1:], ""], strict=False)
        if word.removesuffix("s") in nouns
        and not (
            is_coding
            and following.isalpha()
            and following not in ("to", "for", "with", "and", "has", "was", "is", "request", "description", "on", "at")
        )
    ]
    if (
        is_coding
        and objects
        and voice == "active"
        and any(
            word in ("in", "for", "to", "of", "from", "with")
            for word in phrase[: next(n for n, word in enumerate(phrase) if word.removesuffix("s") == objects[0])]
        )
    ):
        objects = []
    is_general = verb in GENERAL_VERBS and not is_own
    if not objects and not is_own and (is_coding or (is_general and "successfully" not in words)):
        return []
    rest = words[at + 1 :]
    if "by" in rest[:2] or (voice == "state" and not STATE_CLUES.isdisjoint(words)):
        return []
    is_plain = rest[:1] in ([], ["."], ["!"]) and words[start] in ("your", "the", "you're", "it", "it's")
    if (
        voice == "state"
        and not is_plain
        and not (words[start] == "your" and verb in ("cancelled", "canceled", "sent", "refunded"))
    ):
        tentative = True
    else:
        tentative = is_general and not objects
    ids = [
        token.strip("`#")
        for token in sentence.tokens
        if re.fullmatch(r"`?#?(?=[A-Z]*\d|[A-Z]{6}\b)[A-Z\d_-]{4,24}`?", token)
    ]
    thing = f"the {objects[0]}" if objects else "something"
    says = f"{thing.replace('the pr', 'the PR') if objects[:1] == ['pr'] else thing} was {verb}"
    return [
        Claim(
            "action",
            sentence.text,
            says,
            " ".join(ids),
            verb,
            tuple(objects),
            whole=voice == "active",
            tentative=tentative,
        )
    ]
