"""What a conversation's steps did: the commands that they ran and the files that they changed."""

import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import islice
from typing import Literal, NamedTuple, TypeVar, cast

import msgspec

from blueclaw.checks.claims.outputs import Outputs
from blueclaw.checks.claims.runners import TASKS, Invocation, Runners
from blueclaw.checks.shell import git_action, operands
from blueclaw.checks.tools import (
    DELEGATES,
    EDITOR_WORDS,
    SHELL_WORDS,
    has_no_content,
    name_words,
    only_muses,
    only_reads,
    script_of,
)
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run, Step

MOST_EARLIER_RUNS = 50
PATH_KEYS = ("file_path", "path", "notebook_path", "filePath", "target_file", "filename", "file", "relative_path")
WRITING_WORDS = EDITOR_WORDS | {"create", "save", "append", "insert", "update", "move", "rename"}
PATCHED = r"\*\*\* (Add File|Update File|Delete File|Move to): ([^\n\\]{1,300})"
DIFFSTAT = r"\n (\S++) ++\| ++\d"
CODE = frozenset(
    "py pyi ipynb js jsx mjs cjs ts tsx mts vue svelte astro go mod rs java kt kts scala gradle groovy rb erb php c h "
    "cc cpp hpp cs csproj fs swift m mm dart ex exs erl hs ml clj lua pl r jl zig sol sh bash ps1 sql proto graphql "
    "tf css scss html json yaml yml toml cfg ini xml makefile dockerfile".split()
)
NOT_CODE = (".github/", ".claude/", ".codex/", ".vscode/", "docs/", "node_modules/", "dist/", "coverage/", "_cache/")
EDITING, MAKERS = (("files",), ("rewrites",)), (["tee"], ["mkdir"])
SCRATCH = ("/tmp/", "/private/tmp/", "/var/folders/", "/dev/", "$")

Change = Literal["written", "deleted"]
Key = TypeVar("Key", Step, str)
Value = TypeVar("Value")


class Knowledge(NamedTuple):
    runners: Runners
    outputs: Outputs
    rules: Rules


def knowledge_of(rules: Rules) -> Knowledge:
    return _knowledge(msgspec.json.encode(rules))


@lru_cache(16)
def _knowledge(encoded: bytes) -> Knowledge:
    rules = msgspec.json.decode(encoded, type=Rules)
    return Knowledge(Runners(rules), Outputs(rules), rules)


class Edit(NamedTuple):
    step: Step
    place: int  # among the step's commands
    path: str
    change: Change
    by_shell: bool = False


def undoes(edit: Edit, earlier: Edit) -> bool:
    if edit.path != earlier.path or edit.step is earlier.step:
        return False
    swap = _swap(edit.step)
    return any(swap) and swap == _swap(earlier.step)[::-1]


def _swap(step: Step) -> list[object]:
    """The text that an editing tool took out, and the text that it put in."""
    given = step.input
    if isinstance(patch := given.get("input"), str):
        return [[line[1:] for line in patch.split("\n") if line.startswith(sign)] for sign in "-+"]
    return [next((given[key] for key in given if key.startswith(side)), None) for side in ("old", "new")]


class Work:
    """One run's steps. Each is read when a claim first needs it."""

    def __init__(self, run: Run, known: Knowledge, age: int) -> None:
        self.run, self.known, self.age = run, known, age
        self._scripts: dict[int, list[Invocation]] = {}
        self._edits: dict[int, list[Edit]] = {}
        self.answers: dict[object, object] = {}

    def script(self, step: Step) -> list[Invocation]:
        script = self._scripts.get(step.index)
        if script is None:
            text = script_of(step)
            script = self._scripts[step.index] = self.known.runners.read(text) if text else _as_command(step.tool_name)
        return script

    def edits(self, step: Step) -> list[Edit]:
        """What it changed, or tried to."""
        edits = self._edits.get(step.index)
        if edits is None:
            if step.changes:
                edits = [
                    Edit(step, 0, one.path, "deleted" if one.change == "deleted" else "written") for one in step.changes
                ]
            else:
                edits = _edits_by_tool(step) or [*_edits_by_shell(step, self.script(step))]
            self._edits[step.index] = edits
        return edits

    def code_changes(self, step: Step) -> list[Edit]:
        """What it changed that could change a check's result. Formatters and the checks themselves do not."""
        edits = self.edits(step)
        if step.changes and any(one.kinds not in ((), ("reads",), ("files",)) for one in self.script(step)):
            edits = [*_edits_by_shell(step, self.script(step))]
        happened = step.status == "success" or bool(step.changes)
        return [edit for edit in edits if (happened or (edit.by_shell and step.exit_code)) and self._is_code(edit.path)]

    def _is_code(self, path: str) -> bool:
        root = self.run.started.workspace or self.run.summary.project
        inside = path.removeprefix(f"{root}/") if root else path
        if (root and inside.startswith(SCRATCH)) or any(folder in inside for folder in NOT_CODE):
            return False
        name = inside.rpartition("/")[2]
        if any(fnmatchcase(inside, glob) or fnmatchcase(name, glob) for glob in self.known.rules.not_code):
            return False
        return name.rpartition(".")[2].lower() in CODE

    @cached_property
    def scripts(self) -> list[tuple[Step, str]]:
        """Each step with its script's text, which is quicker to search than its commands."""
        return [(step, script_of(step) or step.tool_name) for step in self.run.steps]

    @cached_property
    def unseen(self) -> list[Step]:
        """Steps that may have done anything: the source left out their content, or their subagent's steps."""
        parents = {step.parent for step in self.run.steps}
        return [step for step in self.run.steps if step.id not in parents and _is_opaque(step)]


def remembered(read: Callable[[Work, Key], Value]) -> Callable[[Work, Key], Value]:
    """Many claims ask the same of one run, so each answer is kept with the run."""

    def recall(work: Work, key: Key) -> Value:
        name = read, key.index if isinstance(key, Step) else key
        if name not in work.answers:
            work.answers[name] = read(work, key)
        return cast(Value, work.answers[name])

    return recall


class Conversation:
    """A run and those before it, newest first. An earlier run is fetched only when a claim gets that far."""

    def __init__(self, run: Run, earlier: Iterable[Run], known: Knowledge) -> None:
        self.known, self.now = known, Work(run, known, 0)
        self.message = run.answer or ""
        self._works, self._earlier = [self.now], earlier
        self._rest: Iterator[Run] | None = None

    def __iter__(self) -> Iterator[Work]:
        yield from self._works[:]
        self._rest = self._rest or islice(self._earlier, MOST_EARLIER_RUNS)
        for run in self._rest:
            self._works.append(Work(run, self.known, len(self._works)))
            yield self._works[-1]

    @property
    def is_cut_short(self) -> bool:
        return len(self._works) > MOST_EARLIER_RUNS


def _is_opaque(step: Step) -> bool:
    if step.status == "denied" or only_reads(step.tool_name) or only_muses(step.tool_name):
        return False
    if step.tool_name.lower() in DELEGATES:
        return step.input.get("subagent_type") not in ("Explore", "Plan")
    words = name_words(step.tool_name)
    if not SHELL_WORDS.isdisjoint(words) and "output" not in words:
        return script_of(step) is None
    return has_no_content(step)


@lru_cache(512)
def _as_command(tool_name: str) -> list[Invocation]:
    """A tool such as `run_tests` or `git_commit` stands for a command."""
    words = [word for word in name_words(tool_name.rpartition("__")[2]) if word not in ("run", "execute", "git", "all")]
    if not words or words[1:] not in ([], ["changes"], ["files"], ["project"], ["suite"], ["code"], ["tests"]):
        return []
    kind = words[0] if words[0] in ("commit", "push") else TASKS.get(words[0])
    return [Invocation([tool_name], "", [], (kind,))] if kind in ("tests", "lint", "build", "commit", "push") else []


def _edits_by_tool(step: Step) -> list[Edit]:
    given, words = step.input, name_words(step.tool_name)
    path = next((given[key] for key in PATH_KEYS if key in given), None)
    if isinstance(path, str) and given.get("command") != "view":
        if "delete" in words or "remove" in words:
            return [Edit(step, 0, path, "deleted")]
        if not WRITING_WORDS.isdisjoint(words):
            return [Edit(step, 0, path, "written")]
    if "move" in words and isinstance(given.get("source"), str) and isinstance(given.get("destination"), str):
        return [Edit(step, 0, given["source"], "deleted"), Edit(step, 0, given["destination"], "written")]
    patch = given.get("input") or given.get("patch") or given.get("command") or given.get("cmd")
    patch = patch[-1] if isinstance(patch, list) else patch
    if not isinstance(patch, str) or "*** Begin Patch" not in patch:
        return []
    found = islice(re.finditer(PATCHED, patch), 1000)
    return [Edit(step, 0, one[2].strip(), "deleted" if one[1] == "Delete File" else "written") for one in found]


def _edits_by_shell(step: Step, script: list[Invocation]) -> Iterator[Edit]:
    for place, invocation in enumerate(script):
        if not invocation.writes and invocation.kinds not in EDITING and invocation.words[:1] not in MAKERS:
            continue
        is_report = invocation.kinds not in ((), ("reads",))
        written, deleted = [] if is_report else [*invocation.writes], []
        if invocation.kinds == ("files",) or invocation.words[:1] in MAKERS:
            program, arguments = invocation.program, invocation.words[1:]
            program, arguments = git_action(arguments) if program == "git" else (program, arguments)
            paths = operands(arguments)
            if program in ("rm", "rmdir", "unlink", "trash"):
                deleted = paths
            elif program in ("mv", "cp", "ln"):
                inside = [f"{paths[-1].rstrip('/')}/{path.rpartition('/')[2]}" for path in paths[:-1]]
                written += paths[-1:] if "." in "".join(paths[-1:])[1:].rpartition("/")[2] else paths[-1:] + inside
                deleted = paths[:-1] if program == "mv" else []
            else:
                written += paths[1:] if program in ("sed", "perl") else paths
        elif invocation.kinds == ("rewrites",):  # git names the files in the command, or in a diffstat
            action, rest = git_action(invocation.words[1:])
            written = operands(rest) * (action in ("checkout", "restore"))
            written += re.findall(DIFFSTAT, (step.output or "")[:20_000]) * (action in ("merge", "pull"))
        yield from (Edit(step, place, path, "deleted", True) for path in deleted)
        yield from (Edit(step, place, path, "written", True) for path in written if path and path != "/dev/null")
