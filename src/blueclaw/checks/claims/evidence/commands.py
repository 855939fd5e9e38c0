"""Says what each command of a script is for: running tests, linting, committing, merely reading..."""

import re
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct

from blueclaw.checks.claims.evidence import programs as known
from blueclaw.checks.steps import name_words
from blueclaw.record.rules import Rules
from blueclaw.shell.parse import parse
from blueclaw.shell.words import (
    SHELLS,
    git_action,
    has_option,
    inner_script,
    is_assignment,
    operands,
    program_of,
    without_launchers,
    wrapped_command,
)

LONGEST_SCRIPT, MOST_COMMANDS, MOST_WORDS, MOST_NESTING = 200_000, 200, 200, 3
TEST_FILE = r"test[_-].*|.*[._-](?:test|spec)s?"
READS = ("reads",)


class Invocation(Struct):
    """One simple command, without the programs that only pass it on."""

    words: list[str]
    operator: str = ";"
    writes: list[str] = []
    stdin: str | None = None
    variables: list[str] = []  # those set for it, as `NAME=value`
    # tests, lint, types, build, mixed, ci, format, style, commit, push, stash, unstash, files, rewrites or reads.
    # It has none where the program is unknown, and so may do anything.
    kinds: tuple[str, ...] = ()
    family: str = ""  # two families never run the same checks
    part: tuple[str, ...] = ()  # the files or names that it was limited to
    excluded: tuple[str, ...] = ()  # those that it was told to leave out
    folder: str = ""  # where the script says that it runs
    is_captured: bool = False  # it is inside `$(…)` or backticks, so its output went to another command

    @property
    def program(self) -> str:
        """The program's bare name."""
        return program_of(self.words[0]) if self.words else ""

    @property
    def text(self) -> str:
        """Its words, joined."""
        return " ".join(self.words)

    @property
    def suites(self) -> frozenset[str]:
        """The special suites that it names, such as `e2e`."""
        return known.SUITES.intersection(name_words(" ".join(w for w in self.words if not w.endswith(self.excluded))))


class CommandReader:
    """Reads scripts by the tables of programs, and by what the config adds to those."""

    def __init__(self, rules: Rules) -> None:
        own: dict[str, str] = dict.fromkeys(rules.wrappers, "wrapper")
        for kind, starts in (("tests", rules.tests), ("lint", rules.lint), ("build", rules.build)):
            own |= {start: f"{own.get(start, '')} {kind}" for start in starts}
        rows = [(start, kinds, "") for start, kinds in own.items()]
        for kinds, families in known.RUNNERS.items():
            rows += [(start, kinds, family) for family, starts in families.items() for start in starts.split(", ")]
        self._starts: dict[str, list[tuple[list[str], tuple[str, ...], str]]] = {}
        for start, kinds, family in sorted(rows, key=lambda row: -row[0].count(" ")):
            program, *rest = start.split()
            self._starts.setdefault(program_of(program), []).append((rest, tuple(kinds.split()), family))
        self._programs = {*self._starts, *known.TASK_RUNNERS, *SHELLS, *known.FILE_COMMANDS, "git", "grep", "sed"}
        self._read_short = lru_cache(2048)(self._read)

    def read(self, script: str) -> list[Invocation]:
        """The script's commands, in order. Those of a script within it stand in its place."""
        return self._read_short(script) if len(script) < 2000 else self._read(script[:LONGEST_SCRIPT])

    def _read(self, script: str, depth: int = MOST_NESTING) -> list[Invocation]:
        commands, is_exact = parse(script)
        found = [] if is_exact else [Invocation(["…"])]  # stands for what the grammar could not read
        folders: dict[tuple[int, ...], str] = {}
        for command in commands[:MOST_COMMANDS]:
            words = without_launchers(command.words[:MOST_WORDS])
            variables = [word for word in command.words[:5] if is_assignment(word)]
            folder = folders.get(command.subshells) or folders.get((), "")
            one = Invocation(words, command.operator, command.writes, command.stdin, variables)
            one.folder, one.is_captured = folder, command.is_captured
            self._classify(one, MOST_NESTING)
            if one.program in ("cd", "pushd") and one.words[1:]:
                folders[command.subshells] = one.words[-1]
            # A wrapper may be given a whole script as one word.
            inner = one.words[0] if " " in "".join(one.words[:1]) else inner_script(one.words, command)
            if inner and depth and (nested := self._read(inner, depth - 1)):
                nested[-1].operator, nested[-1].writes = one.operator, nested[-1].writes + one.writes
                found += nested
            elif (words or one.writes) and not (command.is_captured and one.kinds == READS):
                found.append(one)
        return found[:MOST_COMMANDS]

    def _classify(self, one: Invocation, depth: int) -> None:
        program, arguments = one.program, one.words[1:]
        for rest, kinds, family in self._starts.get(program, ()):
            if (after := _after(rest, arguments)) is None:
                continue
            if kinds != ("wrapper",):
                _classify_runner(one, kinds, family, after)
            elif depth and after:
                one.words = wrapped_command(["", *after], self._starts_command) or after
                self._classify(one, depth - 1)
            return
        if program == "git":
            one.kinds = _git_kinds(*git_action(arguments))
        elif program in known.FILE_COMMANDS or (program in ("sed", "perl") and _edits_in_place(arguments)):
            one.kinds = ("files",)
        elif program in known.HARMLESS or not program:
            one.kinds = () if program == "find" and {"-delete", "-exec"} & {*arguments} else READS
        elif program not in SHELLS and depth and (inner := self._wrapped(one)):
            one.folder = _option_value(one.words[: -len(inner)], known.IN_FOLDER) or one.folder
            one.words = inner
            self._classify(one, depth - 1)
        elif program in known.TASK_RUNNERS:
            _classify_task(one)
        else:
            _classify_by_name(one)

    def _wrapped(self, one: Invocation) -> list[str] | None:
        """Any program may be a wrapper, as `uv run`, `docker exec web` and one that we never heard of are."""
        takes_value = known.TAKE_VALUE - {"-c"}
        words = ["-" if before in takes_value else word for before, word in pairwise(["", *one.words])]
        inner = wrapped_command(words, self._starts_command)
        before = words[: -len(inner)] if inner else []
        if not inner or not known.NOT_RUNNING.isdisjoint(before) or any(map(_task_kind, before[1:])):
            return None
        if " " in inner[0] and (one.program == "python" or "-e" in before):  # a program in another language
            return None
        return one.words[len(before) :]

    def _starts_command(self, words: list[str]) -> bool:
        first = words[0].partition(" ")[0]
        return (program_of(first) in self._programs and not first.endswith("/")) or words[0].startswith("cd ")


def _after(start: list[str], arguments: list[str]) -> list[str] | None:
    """The arguments that follow `start`, which options may come before."""
    if arguments[: len(start)] == start:
        return arguments[len(start) :]
    named = [word for word in operands(_without_values(arguments)) if word[0] != "+"]
    if named[: len(start)] == start or (start[0][0] == "-" and start[0] in arguments):
        return arguments[arguments.index(start[-1]) + 1 :]
    return None


def _without_values(arguments: list[str]) -> list[str]:
    return [word for before, word in pairwise(["", *arguments]) if before not in known.TAKE_VALUE]


def _option_values(arguments: list[str], options: frozenset[str]) -> list[str]:
    values = [word for before, word in pairwise(["", *arguments]) if before in options]
    values += [value for name, _, value in (word.partition("=") for word in arguments) if name in options]
    return [value for value in values if value and value[0] != "-"]


def _option_value(arguments: list[str], options: frozenset[str]) -> str:
    return "".join(_option_values(arguments, options)[:1])


def _classify_runner(one: Invocation, kinds: tuple[str, ...], family: str, arguments: list[str]) -> None:
    options = {part for word in arguments for part in word.split("=")}
    if not known.NOT_RUNS.isdisjoint(arguments):
        kinds = READS
    elif one.program == "go" and kinds == ("tests",) and ("-c" in options or {"-run", "^$"} <= options):
        kinds = ("build",)
    elif kinds == ("format",) and has_option(arguments, "l", "--check", "--verify-no-changes", "--check-only"):
        kinds = ("format",) if "-w" in arguments else ("style",)
    one.kinds, one.family = kinds, family
    if "tests" in kinds:
        _read_selection(one, arguments)
    elif "types" in kinds:
        one.folder = _option_value(arguments, frozenset({"-p", "--project"})).rpartition("/")[0] or one.folder


def _classify_task(one: Invocation) -> None:
    program, arguments = one.program, one.words[1:]
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    names = [word for word in operands(_without_values(own)) if "=" not in word and word not in ("run", "run-script")]
    one.family = known.TASK_RUNNERS[program]
    one.folder = _option_value(own, known.IN_FOLDER) or one.folder
    if not known.NOT_RUNS.isdisjoint(arguments):
        one.kinds = READS
        return
    if one.family == "js" and names and (names[0] in known.NOT_RUNNING or (names[0] == "ci" and "run" not in own)):
        return
    tasks = {name: kind for name in (names[:1] if program in ("npm", "bun") else names) if (kind := _task_kind(name))}
    kinds = [*tasks.values()]
    if not kinds and program in known.BARE_TASKS and (not names or program in ("tox", "nox")):
        kinds = [known.BARE_TASKS[program]]
    if one.family == "jvm" and {"build", "package", "install", "verify"} & {*names}:
        skips_tests = "-x" in own or any("skip" in word for word in own)
        kinds = ["build"] if skips_tests else ["build", "tests"]
    one.kinds = tuple(dict.fromkeys(kinds))
    if "tests" in kinds:
        rest = arguments[max((own.index(name) for name in tasks), default=len(own)) + 1 :]
        is_passed_on = one.family == "js" or "--" in rest
        _read_selection(one, [word for word in rest if is_passed_on or re.search(r"^-|[/.]", word)])


def _classify_by_name(one: Invocation) -> None:
    """`./scripts/lint.sh` and `python test_parser.py` are what their names say. `validate-plan.py` may be anything."""
    path = next((word for word in one.words[:4] if re.search(r"/|\.\w\w$", word) and program_of(word) != "python"), "")
    stem = re.sub(r"\.\w+$", "", path.rpartition("/")[2])
    words = [word for word in name_words(stem) if word not in ("run", "all")]
    if (
        " " in path
        or path.endswith((".json", ".toml", ".yaml", ".yml"))
        or not known.NOT_RUNNING.isdisjoint(one.words[:2])
    ):
        return
    if len(words) == 1 and words[0] in known.TASKS and words[0] != "validate":
        one.kinds = (known.TASKS[words[0]],)
    elif re.fullmatch(TEST_FILE, stem) and path.endswith((".py", ".js", ".mjs", ".ts", ".rb", ".php")):
        one.kinds, one.part = ("tests",), (path,)


def _read_selection(one: Invocation, arguments: list[str]) -> None:
    """Note which tests a run was limited to, and which it left out."""
    selectors = known.SELECTORS if one.family == "rust" else known.SELECTORS - {"-p"}
    chosen = _option_values(arguments, selectors) + [word for word in arguments if word in ("--lf", "--last-failed")]
    negated = [name for word in chosen for name in re.findall(r"\bnot (\w+)", word)]
    places = []
    for before, word in pairwise(["", *arguments]):
        may_be_value = before[:1] == "-" and len(before) > 2 and "=" not in before and not re.search(r"[/.:]", word)
        is_value = before in known.TAKE_VALUE or before in selectors or may_be_value or "=" in word or word.isdigit()
        if word[:1] not in ("-", "") and word != "run" and not is_value:
            places.append(word)
    if any(place in known.WHOLE or place.removeprefix("./").rstrip("/") in known.WHOLE for place in places):
        places = []
    one.part = (*places, *(word for word in chosen if not word.startswith("not ")))
    one.excluded = (*_option_values(arguments, known.EXCLUDERS), *negated)


def _task_kind(name: str) -> str | None:
    if "/" in name or name.startswith("-") or name.endswith((".js", ".ts", ".py")):
        return None
    kinds = [known.TASKS[word] for word in name_words(name) if word in known.TASKS]
    if "format" in kinds and "mixed" in kinds:
        return "style"
    is_mixed = bool(kinds) and len(kinds) == len(name_words(name))  # `check:all` is, and `check:links` is not
    return next((kind for kind in kinds if kind != "mixed"), "mixed" if is_mixed else None)


def _git_kinds(action: str, rest: list[str]) -> tuple[str, ...]:
    if action in ("commit", "push"):
        sends_nothing = action == "push" and has_option(rest, "nd", "--delete")
        return READS if "--dry-run" in rest or sends_nothing else (action,)
    if action in ("rm", "mv"):
        return ("files",)
    if action == "stash" and rest[:1] not in (["list"], ["show"], ["drop"]):
        return ("unstash",) if rest[:1] in (["pop"], ["apply"]) else ("stash",)
    if action in known.GIT_REWRITES and not has_option(rest, "bc", "--staged", "--soft"):
        return ("rewrites",)
    return READS


def _edits_in_place(arguments: list[str]) -> bool:
    return any(word.startswith(("-i", "--in-place", "-pi", "-Ei", "-ri", "-0pi")) for word in arguments)
