"""The files that a step changed, or tried to, and which of those changes can matter to a check."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from blueclaw.checks.claims.evidence.commands import READS, Invocation
from blueclaw.checks.steps import kind_of, name_words
from blueclaw.record.run import Step
from blueclaw.shell.words import git_action, operands

PATH_KEYS = ("file_path", "path", "notebook_path", "filePath", "target_file", "filename", "file", "relative_path")
WRITING_WORDS = frozenset("create save append insert update move rename".split())
PATCHED = r"(?m)^\*\*\* (Add File|Update File|Delete File|Move to): (.{1,300})((?:\n[ +@-].*)*)"
DIFFSTAT = r"\n (\S++) ++\| ++\d"
# The extensions of each family's source. Other code, such as a config file, may matter to any family.
SOURCES = {
    "python": "py pyi ipynb",
    "js": "js jsx mjs cjs ts tsx mts vue svelte astro css scss",
    "go": "go mod",
    "rust": "rs",
    "ruby": "rb erb",
    "php": "php",
    "jvm": "java kt kts scala gradle groovy clj",
    "native": "c h cc cpp hpp cs csproj fs swift m mm dart ex exs erl hs ml zig sol",
    "": "lua pl r jl sh bash ps1 sql proto graphql tf html json yaml yml toml cfg ini xml makefile dockerfile",
}
FAMILY_OF = {extension: family for family, extensions in SOURCES.items() for extension in extensions.split()}
NOT_CODE = r"(?:^|/)(?:\.[\w-]+|docs|node_modules|dist|coverage|\w*_cache)/"
SCRATCH = r"(?:/private)?/(?:tmp|var/folders)/|.*/AppData/Local/Temp/"
COMMENT = r"\s*(?:#(?![\[!]|include|define)|//|/\*|\*[ /]|\*$|-- )"


class Edit(Struct):
    """One file's change by one step."""

    step: Step
    path: str
    change: Literal["created", "changed", "deleted"] = "changed"
    diff: str | None = None  # lines that begin with `+`, `-` or a space; None where the content is not known
    place: int | None = None  # among the step's commands, where a command's words are all that tells of it
    uncertain: bool = False  # another process may have made it

    def __post_init__(self) -> None:
        self.path = with_slashes(self.path)

    @property
    def happened(self) -> bool:
        """Whether it went through, as far as the step's status tells."""
        step = self.step
        return step.may_have_succeeded or bool(step.changes) or (self.place is not None and bool(step.exit_code))

    @property
    def name(self) -> str:
        """The file's name, without its folders."""
        return self.path.rstrip("/").rpartition("/")[2]

    def lines(self, sign: str) -> list[str]:
        """The lines that it added (`+`), removed (`-`) or kept (a space)."""
        return [line[1:] for line in (self.diff or "").split("\n") if line.startswith(sign)]

    def code(self, sign: str) -> str:
        """Those lines, without comments or what a formatter moves."""
        lines = (line for line in self.lines(sign) if not re.match(COMMENT, line))
        return re.sub(r"[\s,;()]+", "", "".join(lines)).replace("'", '"')

    def undoes(self, earlier: "Edit") -> bool:
        """Whether it puts back what the earlier edit took out."""
        swapped = self.diff and (self.lines("+"), self.lines("-")) == (earlier.lines("-"), earlier.lines("+"))
        return bool(swapped) and self.path == earlier.path

    def is_code(self, root: str | None, not_code: list[str]) -> bool:
        """Whether it could change a check's result: it is to source in the project, and more than layout."""
        inside = self.path.removeprefix(f"{with_slashes(root)}/") if root else self.path
        is_outside = root and re.match(rf"{SCRATCH}|/dev/|\$", inside)
        if is_outside or (re.search(NOT_CODE, inside) and "worktrees/" not in inside):
            return False
        if any(fnmatchcase(inside, glob) or fnmatchcase(self.name, glob) for glob in not_code):
            return False
        return extension_of(self.path) in FAMILY_OF and (self.diff is None or self.code("+") != self.code("-"))


def with_slashes(path: str) -> str:
    """A path with `/` between its folders, also where it comes from Windows."""
    return path.replace("\\", "/")


def extension_of(path: str) -> str:
    """A file's extension in lower case, or the whole name of one such as `Makefile`."""
    return path.rpartition("/")[2].rpartition(".")[2].lower()


def edits_of(step: Step, script: list[Invocation]) -> list[Edit]:
    """What the record says that a step changed, or else what its input or commands set out to change."""
    if step.changes:
        return [Edit(step, one.path, one.change, one.diff, None, one.uncertain) for one in step.changes]
    return _edits_by_tool(step) or edits_by_shell(step, script)


def _edits_by_tool(step: Step) -> list[Edit]:
    given = step.input
    if step.kind not in (None, "other"):
        return [Edit(step, path) for path in step.paths if step.kind == "edit"]
    words = name_words(step.tool_name)
    path = next((given[key] for key in PATH_KEYS if key in given), None)
    if isinstance(path, str) and given.get("command") != "view":
        if "delete" in words or "remove" in words:
            return [Edit(step, path, "deleted")]
        if kind_of(step) == "edit" or not WRITING_WORDS.isdisjoint(words):
            old, new = (next((given[key] for key in given if key.startswith(side)), None) for side in ("old", "new"))
            return [Edit(step, path, diff=_diff(old, new or given.get("content")))]
    if "move" in words and isinstance(given.get("source"), str) and isinstance(given.get("destination"), str):
        return [Edit(step, given["source"], "deleted"), Edit(step, given["destination"])]
    patch = given.get("input") or given.get("patch")
    found = re.findall(PATCHED, patch)[:1000] if isinstance(patch, str) else []
    return [Edit(step, name, "deleted" if "Delete" in how else "changed", diff or None) for how, name, diff in found]


def _diff(old: object, new: object) -> str | None:
    before, after = (text.split("\n") if isinstance(text, str) else [] for text in (old, new))
    both = {*before} & {*after} if {*before} != {*after} else set()
    lines = [f"-{line}" for line in before if line not in both]
    return "\n".join(lines + [f" {line}" if line in both else f"+{line}" for line in after]) or None


def edits_by_shell(step: Step, script: list[Invocation]) -> list[Edit]:
    """The files that a script's own words name as written or removed."""
    return [
        Edit(step, path, "deleted" if is_deleted else "changed", _diff_by_shell(one), place)
        for place, one in enumerate(script)
        for path, is_deleted in _targets(step, one)
        if path and path != "/dev/null"
    ]


def _targets(step: Step, one: Invocation) -> Iterator[tuple[str, bool]]:
    """Each path that a command writes, and whether it deletes it. A check's log is no edit."""
    if one.kinds in ((), READS):
        yield from ((path, False) for path in one.writes)
    if one.kinds not in (("files",), ("rewrites",)) and one.words[:1] not in (["tee"], ["mkdir"]):
        return
    program, arguments = git_action(one.words[1:]) if one.program == "git" else (one.program, one.words[1:])
    paths = operands(arguments)
    if program in ("rm", "rmdir", "unlink", "trash", "mv"):
        yield from ((path, True) for path in (paths[:-1] if program == "mv" else paths))
    if program in ("mv", "cp", "ln") and paths:
        written = paths[-1:] + [f"{paths[-1].rstrip('/')}/{path.rpartition('/')[2]}" for path in paths[:-1]]
        written = written[:1] if "." in paths[-1][1:].rpartition("/")[2] else written
    elif program in ("merge", "pull"):
        written = re.findall(DIFFSTAT, (step.output or "")[:20_000])
    elif program in ("sed", "perl"):
        written = paths[1:]
    else:
        written = paths if program in ("touch", "truncate", "tee", "mkdir", "checkout", "restore") else []
    yield from ((path, False) for path in written)


def _diff_by_shell(one: Invocation) -> str | None:
    """What a heredoc writes, or what a `sed` expression takes out and puts in."""
    if one.program in ("sed", "perl"):
        found = re.search(r"\bs(\W)(.*?)\1(.*?)\1|/(.*)/d", "".join(operands(one.words[1:])[:1])[:1000])
        return _diff(found[2] or found[4], (found[3] or "").replace("\\n", "\n")) if found else None
    return _diff(None, one.stdin) if one.program in ("cat", "tee") else None
