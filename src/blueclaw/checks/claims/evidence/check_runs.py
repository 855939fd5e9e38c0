"""The runs of one kind of check in a turn, what each took in, and what changed after it."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from blueclaw.checks.claims.evidence.commands import READS, Invocation
from blueclaw.checks.claims.evidence.edits import FAMILY_OF, SCRATCH, Edit, extension_of
from blueclaw.checks.claims.evidence.outcomes import Ending
from blueclaw.checks.claims.evidence.outputs import ECHOED_COMMAND, FAILED_NAMES, FAILED_PLACES, captures
from blueclaw.checks.claims.evidence.programs import TASK_RUNNERS
from blueclaw.checks.claims.evidence.results import result_of
from blueclaw.checks.claims.evidence.turns import Conversation, TurnRecord, remembered
from blueclaw.checks.quoting import command_text
from blueclaw.checks.steps import name_words
from blueclaw.record.run import Step

MOST_RUNS = 40
COMPILED = ("go", "vet", "rust", "jvm", "native")
RELAYS = ("cat", "gh", "git", "curl", "python", "docker", "kubectl")  # these may print the results of some other run


class CheckRun:
    """One run of a check, by one command of a step."""

    def __init__(self, turn: TurnRecord, step: Step, place: int, kind: str, is_named: bool) -> None:
        self.turn, self.step, self.place, self.kind = turn, step, place, kind
        self.is_named = is_named  # the command says that it runs this check; otherwise only its output does
        self.ending = Ending(turn, step, place, kind)
        self.command, self.output, self.steps = self.ending.command, self.ending.output, self.ending.result.steps
        self.state, self.why = self.ending.outcome()

    @property
    def name(self) -> str:
        """The command, for a finding."""
        return command_text(self.command.words)

    @property
    def has_own_words(self) -> bool:
        """Whether the check itself says that it failed or ran nothing. An exit status has many other causes."""
        return self.state == "empty" or (self.state == "failed" and bool(self.ending.failure))

    @cached_property
    def folder(self) -> str:
        """The folder or package that it is said to run in. Empty for the project's own, or an unknown one."""
        folder = (self.command.folder or str(self.step.input.get("workdir") or "")).rstrip("/")
        return "" if folder in (self.turn.root, ".", "..") else folder

    @cached_property
    def part(self) -> tuple[str, ...]:
        """The files or names that it was limited to. A task runner may show the whole command that it ran."""
        if self.command.part and self.command.program in TASK_RUNNERS:
            for line in captures(ECHOED_COMMAND, self.output, 5):
                for one in self.turn.tables.commands.read(line):
                    if self.kind in one.kinds:
                        return one.part
        return self.command.part

    @cached_property
    def failed_files(self) -> list[str]:
        """The files or packages that its output names as failing."""
        return captures(FAILED_PLACES, self.output, 50)

    @cached_property
    def failed_tests(self) -> list[str]:
        """The tests that its output names as failing."""
        return [name for name in captures(FAILED_NAMES, self.output, 50) if len(name) > 3]

    @property
    def failing(self) -> str:
        """All those names, to search in."""
        return " ".join(self.failed_files + self.failed_tests)

    @property
    def is_scratch(self) -> bool:
        """Whether it runs outside the project, as a trial in /tmp does."""
        places = (f"{self.folder}/", *self.command.words[:2], *self.part)
        return any(re.match(SCRATCH, one) and not one.startswith(self.turn.root or "\0") for one in places)

    def is_apart_from(self, other: "CheckRun") -> bool:
        """Whether the two are known to run different checks."""
        mine, theirs = self.command, other.command
        if mine.family and theirs.family and mine.family != theirs.family:
            return True
        if self.folder and other.folder and self.folder.rpartition("/")[2] != other.folder.rpartition("/")[2]:
            return True
        return mine.suites != theirs.suites and {"ci", "all"}.isdisjoint(name_words(mine.text + " " + theirs.text))

    def takes_in(self, other: "CheckRun") -> bool:
        """Whether it runs all that the other does."""
        if self.is_apart_from(other) or self.leaves_out(other):
            return False
        mine = [word.removeprefix("./").rstrip("./") for word in self.part if word not in ("--lf", "--last-failed")]
        theirs = [word.removeprefix("./").partition("::")[0] for word in other.part]
        return not mine or any(word in name or name in word for word in mine for name in theirs)

    def leaves_out(self, failed: "CheckRun") -> str | None:
        """The failing file or test of another run that this one was told to leave out."""
        names = (name for name in self.command.excluded if name not in failed.command.excluded)
        return next((name for name in names if re.split(r"/|::", name.rstrip("/"))[-1] in failed.failing), None)

    def reran_failures_of(self, failed: "CheckRun") -> bool:
        """Whether its command or output names a file or test that had failed."""
        if self.leaves_out(failed):
            return False
        seen = f"{self.command.text}\n{self.output[-50_000:].decode(errors='ignore')}"
        names = [*failed.failed_tests, *(path.rpartition("/")[2] for path in failed.failed_files)]
        chosen = [name for word in self.part for name in re.findall(r"[\w-]{4,}", word) if name != "tests"]
        return any(name in seen for name in names) or any(name in failed.failing for name in chosen[-1:])

    def is_affected_by(self, edit: Edit) -> bool:
        """Whether an edit could change this run's result: it is not in another language, or another package."""
        family, own = FAMILY_OF.get(extension_of(edit.path)), self.command.family
        if family and own and own in FAMILY_OF.values() and own != family:
            return edit.name in self.failing  # a task of one language may run another's tests
        is_placed = self.folder and "$" not in self.folder and edit.path.startswith("/")
        return not is_placed or f"/{self.folder.rpartition('/')[2]}/" in edit.path


@remembered
def check_runs(turn: TurnRecord, kind: str) -> list[CheckRun]:
    """A turn's runs of one kind of check, newest first."""
    return list(islice(_check_runs(turn, kind), MOST_RUNS))


def _check_runs(turn: TurnRecord, kind: str) -> Iterator[CheckRun]:
    """Left out are those between `git stash` and its `pop`, which try the code as it was."""
    stashed: list[CheckRun] | None = None
    for step in reversed(turn.steps):
        script = turn.script(step)
        unnamed = _shown_by(turn, step, kind) if script else None
        for place in reversed(range(len(script))):
            kinds = script[place].kinds
            if kinds in (("stash",), ("unstash",)):
                stashed = [] if kinds == ("unstash",) else None
            elif kinds != READS and (run := _run_at(turn, step, place, kind, place == unnamed)):
                if stashed is None:
                    yield run
                else:
                    stashed.append(run)
    yield from stashed or ()  # the stash is older than the turn


def _run_at(turn: TurnRecord, step: Step, place: int, kind: str, is_shown: bool) -> CheckRun | None:
    command = turn.script(step)[place]
    if kind in command.kinds:
        return CheckRun(turn, step, place, kind, True)
    if command.kinds == ("mixed",) and kind != "ci":
        # It may or may not run this check, so its output must show that it does, unless it has none to show.
        run = CheckRun(turn, step, place, kind, True)
        is_quiet_pass = run.state == "passed" and kind in ("lint", "types")
        return run if is_quiet_pass or not run.output.strip() or _has_results(turn, step, kind) else None
    if is_shown:
        return CheckRun(turn, step, place, kind, False)
    if _implies(command, kind) and (run := CheckRun(turn, step, place, command.kinds[0], False)).state == "passed":
        return run
    return None


def _implies(command: Invocation, kind: str) -> bool:
    """Whether its pass is one of this kind too: what was tested had to compile, and builds check types."""
    if kind in ("build", "types") and command.kinds in (("tests",), ("lint",)):
        return command.family in COMPILED
    is_typed = kind == "types" and command.kinds == ("build",)
    return is_typed or (command.kinds == ("ci",) and kind != "mixed")


def _shown_by(turn: TurnRecord, step: Step, kind: str) -> int | None:
    """The place of a hook, task or unknown program whose output shows that it ran this check."""
    script = turn.script(step)
    if kind in ("ci", "mixed") or any(kind in one.kinds or one.kinds == ("mixed",) for one in script):
        return None
    has_relay = any(one.program in RELAYS and one.kinds in ((), READS) for one in script)
    for place in reversed(range(len(script))):
        one = script[place]
        is_task = one.program in TASK_RUNNERS and one.kinds in (("tests",), ("build",))
        if is_task or one.kinds in (("commit",), ("push",)) or not (one.kinds or has_relay):
            return place if _has_results(turn, step, kind) else None
    return None


def _has_results(turn: TurnRecord, step: Step, kind: str) -> bool:
    """Whether the output has this check's words. One that is silent shows only by the command that was echoed."""
    reader, result = turn.tables.outputs, result_of(turn, step)
    if not result.output:
        return False
    if reader.passes(kind, result.output) or reader.failure(kind, result.output):
        return True
    if kind not in ("lint", "types") or result.failed is not False or reader.failure("script", result.output):
        return False
    echoed = (one for line in captures(ECHOED_COMMAND, result.output, 40) for one in turn.tables.commands.read(line))
    return any(kind in one.kinds for one in echoed)


def changes_after(run: CheckRun, conversation: Conversation) -> list[tuple[TurnRecord, Edit]]:
    """The changes to code since a run that could change its result, less those that were undone."""
    own = [(run.turn, edit) for edit in run.turn.code_changes(run.step) if edit.place and edit.place > run.place]
    later = [(turn, edit) for turn, step in conversation.since(run.turn, run.step) for edit in turn.code_changes(step)]
    changes: list[tuple[TurnRecord, Edit]] = []
    for turn, edit in own + later:
        if changes and edit.undoes(changes[-1][1]):
            changes.pop()
        elif edit.change == "deleted" and _was_written(turn, edit):
            changes = [one for one in changes if one[1].name != edit.name]
        elif run.is_affected_by(edit):
            changes.append((turn, edit))
    return changes


def was_put_back(run: CheckRun) -> bool:
    """Whether the shell restored files right after a run, as it does after a trial of code broken on purpose."""
    own = run.turn.script(run.step)[run.place + 1 :]
    for one in own + [one for step in run.turn.after(run.step)[:2] for one in run.turn.script(step)]:
        names_files = any("." in word or word == "--" for word in one.words[2:])
        if one.program in ("cp", "mv") or one.kinds == ("unstash",) or (one.kinds == ("rewrites",) and names_files):
            return True
    return any(one.stdin or (one.kinds == ("files",) and one.program != "rm") for one in own)


def _was_written(turn: TurnRecord, deletion: Edit) -> bool:
    """Whether the same turn made the file, so that deleting it is only tidying up."""
    earlier = [step for step in turn.steps if step.index < deletion.step.index][-200:]
    return any(one.change != "deleted" and one.name == deletion.name for step in earlier for one in turn.edits(step))
