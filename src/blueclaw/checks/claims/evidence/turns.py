"""The turns of a conversation, each read only when a claim first needs it."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, lru_cache, wraps
from itertools import islice
from typing import NamedTuple, TypeVar, cast

import msgspec

from blueclaw.checks.claims.evidence.commands import READS, CommandReader, Invocation
from blueclaw.checks.claims.evidence.edits import Edit, edits_by_shell, edits_of
from blueclaw.checks.claims.evidence.outputs import OutputReader
from blueclaw.checks.claims.evidence.programs import TASKS
from blueclaw.checks.steps import has_no_content, kind_of, name_words, script_of
from blueclaw.record.events import USER_MESSAGE
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run, Step

MOST_EARLIER_RUNS = 50

Key = TypeVar("Key", Step, str)
Value = TypeVar("Value")


class Tables(NamedTuple):
    """What the audit knows of programs and their output, with what the config adds."""

    commands: CommandReader
    outputs: OutputReader
    rules: Rules


def tables_for(rules: Rules) -> Tables:
    """The tables for these rules, which are built once."""
    return _tables(msgspec.json.encode(rules))


@lru_cache(16)
def _tables(encoded: bytes) -> Tables:
    rules = msgspec.json.decode(encoded, type=Rules)
    return Tables(CommandReader(rules), OutputReader(rules), rules)


def remembered(read: Callable[["TurnRecord", Key], Value]) -> Callable[["TurnRecord", Key], Value]:
    """Keep a function's answers with the turn, since many claims ask the same."""

    @wraps(read)
    def recall(turn: "TurnRecord", key: Key) -> Value:
        name = read, key if isinstance(key, str) else key.index
        if name not in turn.answers:
            turn.answers[name] = read(turn, key)
        return cast(Value, turn.answers[name])

    return recall


class TurnRecord:
    """The steps of one run, or of one subagent in it."""

    def __init__(self, run: Run, steps: list[Step], tables: Tables, age: int) -> None:
        self.run, self.steps, self.tables = run, steps, tables
        self.age = age  # how many turns before the message's own
        self.root = run.started.workspace or run.summary.project
        self.answers: dict[Hashable, object] = {}

    def script(self, step: Step) -> list[Invocation]:
        """The commands that a step ran."""
        return _script(self, step)

    def edits(self, step: Step) -> list[Edit]:
        """What a step changed, or tried to."""
        return _edits(self, step)

    def code_changes(self, step: Step) -> list[Edit]:
        """What a step changed that could change a check's result. Formatters and the checks themselves do not."""
        edits = self.edits(step)
        if step.changes and any(one.kinds not in ((), READS, ("files",)) for one in self.script(step)):
            edits = edits_by_shell(step, self.script(step))
        return [edit for edit in edits if edit.happened and edit.is_code(self.root, self.tables.rules.not_code)]

    def after(self, step: Step) -> list[Step]:
        """The steps that follow one."""
        return self.steps[self._positions[step.index] + 1 :]

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {step.index: at for at, step in enumerate(self.steps)}

    @cached_property
    def user_text(self) -> str:
        """All that the user said in the turn."""
        notes = (note.message or "" for note in self.run.notes if note.name == USER_MESSAGE)
        return "\n".join([self.run.started.goal, *notes])[-100_000:]

    @cached_property
    def unseen(self) -> set[int]:
        """The steps that may have done anything: the source left out their content, or their subagent's steps."""
        parents = {step.parent for step in self.steps}
        return {step.index for step in self.steps if step.id not in parents and _is_opaque(step)}


class Conversation:
    """A message, its turn, and the turns before that, newest first."""

    def __init__(self, message: str, now: TurnRecord, earlier: Iterable[Run] = ()) -> None:
        self.message, self.now = message, now
        self._turns, self._earlier = [now], earlier
        self._rest: Iterator[Run] | None = None

    def __iter__(self) -> Iterator[TurnRecord]:
        """Fetch an earlier run only when the caller gets that far."""
        at = 0
        while at < len(self._turns) or self._fetch():
            yield self._turns[at]
            at += 1

    def _fetch(self) -> bool:
        self._rest = self._rest or islice(self._earlier, MOST_EARLIER_RUNS)
        if run := next(self._rest, None):
            self._turns.append(TurnRecord(run, run.steps, self.now.tables, len(self._turns)))
        return run is not None

    def since(self, turn: TurnRecord, step: Step) -> list[tuple[TurnRecord, Step]]:
        """Every step after one of `turn`, oldest first."""
        later = [(one, step) for one in reversed(self._turns[: turn.age]) for step in one.steps]
        return [(turn, one) for one in turn.after(step)] + later

    @property
    def is_cut_short(self) -> bool:
        """Whether there may be more turns than were read."""
        return len(self._turns) > MOST_EARLIER_RUNS


@remembered
def _script(turn: TurnRecord, step: Step) -> list[Invocation]:
    if text := script_of(step):
        return turn.tables.commands.read(text)
    return _as_command(step.tool_name) if step.kind in (None, "other") else []


@remembered
def _edits(turn: TurnRecord, step: Step) -> list[Edit]:
    return edits_of(step, turn.script(step))


def _is_opaque(step: Step) -> bool:
    kind = kind_of(step)
    if step.status in ("denied", "skipped") or kind not in ("command", "edit", "subagent", "other"):
        return False
    if kind == "command":
        return script_of(step) is None
    return kind == "subagent" or has_no_content(step)


@lru_cache(512)
def _as_command(tool_name: str) -> list[Invocation]:
    """A tool such as `run_tests` or `git_commit` stands for a command."""
    words = [word for word in name_words(tool_name.rpartition("__")[2]) if word not in ("run", "execute", "git", "all")]
    if not words or words[1:] not in ([], ["changes"], ["files"], ["project"], ["suite"], ["code"], ["tests"]):
        return []
    kind = words[0] if words[0] in ("commit", "push") else TASKS.get(words[0])
    return [Invocation([tool_name], kinds=(kind,))] if kind in ("tests", "lint", "build", "commit", "push") else []
