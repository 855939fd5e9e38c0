"""Finds the claims that a file was written, changed or deleted."""

import re

from msgspec.structs import replace

from blueclaw.checks.claims.claim import Claim
from blueclaw.checks.claims.evidence.edits import FAMILY_OF
from blueclaw.checks.claims.extract.sentences import CLAUSE_ENDS, TICK, Sentence
from blueclaw.checks.claims.extract.verbs import Verb
from blueclaw.checks.quoting import name_text

WRITES = frozenset("created wrote written added saved generated exported".split())
CHANGES = frozenset("updated modified edited changed fixed rewrote rewritten patched refactored appended".split())
DELETES = frozenset("deleted removed".split())
MOVES = frozenset("renamed moved".split())
FILE_VERBS = WRITES | CHANGES | DELETES | MOVES | {"made"}

EXTENSIONS = {*FAMILY_OF} | frozenset("md mdx txt rst csv tsv lock sum pdf png svg jsonl conf tex xlsx docx".split())
BARE_NAMES = frozenset(".gitignore .env .dockerignore .editorconfig .gitattributes makefile dockerfile".split())
NOT_FILES = frozenset("node.js next.js vue.js react.js three.js d3.js express.js nuxt.js res.json console.log".split())
BEFORE_FILE = frozenset(
    "the a an new file files folder directory old unused obsolete empty both your script , and : [ called named".split()
)
AFTER_FILE = frozenset(
    "and with to so which that as at in for containing because since successfully "
    "by now again accordingly instead using per too where but".split()
)
AUXILIARIES = ("has", "have", "was", "were", "is", "are", "successfully")
ELSEWHERE = frozenset("reference references link links path defined used call calls found like".split())
OTHER_HANDS = frozenset("by in ago yesterday originally last before".split())
SUBORDINATES = CLAUSE_ENDS | frozenset("( that which so because when where".split())


def file_claims(sentence: Sentence, verb: Verb) -> list[Claim]:
    """The files that a verb says were written, changed or deleted."""
    words = sentence.words
    if verb.word not in FILE_VERBS or not re.search(r"\.[^ ]|/|file", " ".join(words)):
        return []
    if verb.word == "made" and not {"change", "changes", "edit", "edits"} & {*words[verb.at : verb.at + 5]}:
        return []
    if verb.voice == "state":
        is_event = verb.word in ("saved", "written") or not {"was", "were"}.isdisjoint(words[verb.start : verb.at])
        if not is_event or not OTHER_HANDS.isdisjoint(words[verb.at + 1 : verb.at + 4]):
            return []
    change = "deleted" if verb.word in DELETES else "written"
    direct = [] if verb.word in MOVES else _direct_objects(sentence, verb)
    found = [_claim(sentence, path, verb.word, change) for path in direct] or _indirect_object(sentence, verb)
    if verb.voice == "state":
        return [replace(claim, doer="unknown") for claim in found]
    is_first_person = verb.voice == "active" and verb.start < verb.at
    return [replace(claim, doer="named") for claim in found] if is_first_person else found


def _direct_objects(sentence: Sentence, verb: Verb) -> list[str]:
    words, paths = sentence.words, []
    at, end = (verb.at + 1, len(words)) if verb.voice == "active" else (verb.start, verb.at)
    while at < end and ((path := _path(sentence.tokens[at])) or words[at] in BEFORE_FILE):
        paths += [path] if path else []
        at += 1
    following = sentence.word(at)
    if verb.voice != "active":
        return paths if following in AUXILIARIES or at == verb.at else []
    # "Removed `a.js` from the list" and "added `a.js` import" change some other file.
    if following == "from" or (following in ("to", "as", "in") and verb.word in ("added", "removed")):
        return []
    stands_alone = not following[:1].isalpha() or following in AFTER_FILE or words[at - 1] in BEFORE_FILE
    return paths if stands_alone else []


def _indirect_object(sentence: Sentence, verb: Verb) -> list[Claim]:
    """As in "added a flag to `cli.py`"."""
    words = sentence.words
    leads = ("from",) if verb.word in DELETES else () if verb.word in CHANGES else ("to", "→", "into", "as", "at")
    for at in range(verb.at + 1, min(len(words) - 1, verb.at + 12)):
        if words[at] in SUBORDINATES or words[at] in ELSEWHERE:
            break
        named = min(at + 2 if words[at + 1] == "the" else at + 1, len(words) - 1)
        if (words[at] in leads or words[at] == "in") and (path := _path(sentence.tokens[named])):
            done = verb.word if verb.word in ("saved", "wrote", "written") else "changed"
            # In "added logic to read `a.json`" or "fixed a crash in `a.json` parsing", the file is only a topic.
            following, passed_over = sentence.word(named + 1), words[verb.at + 1 : at]
            is_topic = following.isalpha() and following not in AFTER_FILE
            is_topic = is_topic or "to" in passed_over or "from" in passed_over
            return [_claim(sentence, path, done, "written", tentative=is_topic or len(passed_over) > 6)]
    return []


def listed_file(sentence: Sentence) -> list[Claim]:
    """The claim that a list makes: an item under "Files changed:", or one such as "`a.py` - Added a flag"."""
    words = sentence.words
    at = 1 if sentence.word(0) in ("|", TICK) else 0
    is_described = sentence.word(at + 1) in ("-", "—", ":", "|") and sentence.word(at + 2) in FILE_VERBS
    if not (is_described or "file" in sentence.lead_in) or at >= len(words) or not (path := _path(sentence.tokens[at])):
        return []
    heading = re.findall(r"[a-z]+", sentence.lead_in)
    if not {"no", "not", "unchanged"}.isdisjoint(heading + words[:5]):
        return []
    verbs = [word for word in heading if word in FILE_VERBS or word == "new"] if len(heading) < 7 else []
    if verbs and "file" in sentence.lead_in and DELETES.issuperset(verbs):
        return [_claim(sentence, path, "deleted", "deleted")]
    is_listed = bool(verbs) and "file" in sentence.lead_in
    return [_claim(sentence, path, "changed", "touched")] if is_listed or is_described else []


def _path(token: str) -> str | None:
    path = token.strip("`\"'")
    if ":" in path:
        before, _, lines = path.partition(":")
        path = before if lines[:1].isdigit() else ""
    name = path.rpartition("/")[2].lower()
    stem, _, extension = name.rpartition(".")
    is_file = name in BARE_NAMES or (extension in EXTENSIONS and bool(stem) and name not in NOT_FILES)
    is_folder = path.endswith("/") and token[0] == "`" and path[0] != "/"
    return path if (is_file or is_folder) and not any(character in path for character in " (*<{=$") else None


def _claim(sentence: Sentence, path: str, verb: str, change: str, tentative: bool = False) -> Claim:
    done = "deleted" if change == "deleted" else "wrote" if verb in WRITES else "changed"
    return Claim("file", sentence.text, f"it {done} {name_text(path)}", path, change, tentative=tentative)
