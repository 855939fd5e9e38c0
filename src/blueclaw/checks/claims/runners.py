"""What each command of a script is for: running tests, linting, committing, merely reading..."""

from functools import lru_cache
from itertools import islice

from msgspec import Struct

from blueclaw.checks.shell import LOOKERS, SHELLS, commands, git_action, has_option, last_name, operands, unwrapped
from blueclaw.checks.tools import name_words
from blueclaw.record.rules import Rules

LONGEST_SCRIPT, MOST_COMMANDS, MOST_WORDS, MOST_NESTING = 200_000, 200, 200, 3

# How a command starts, by what it does and by family. Two families never run the same checks.
RUNNERS = {
    "tests": {
        "python": "pytest, py.test, unittest, nose2, nosetests, trial, behave, ward, manage.py test, django test, "
        "django-admin test, setup.py test, runtests.py",
        "js": "jest, vitest, mocha, ava, tap, jasmine, karma, playwright test, cypress run, node --test, tsx --test, "
        "bun test, deno test, ng test, react-scripts test, wdio, cucumber-js, vscode-test",
        "go": "go test, gotestsum, ginkgo, richgo test",
        "rust": "cargo test, cargo t, cargo nextest, cargo llvm-cov, cargo tarpaulin, wasm-pack test",
        "ruby": "rspec, rails test, cucumber",
        "php": "phpunit, pest, paratest, artisan test, behat, codecept run",
        "native": "ctest, meson test, swift test, xcodebuild test, zig test, zig build test, dotnet test, "
        "bazel test, bazelisk test, buck2 test, flutter test, dart test, stack test, cabal test, dune test, "
        "dune runtest, forge test, mix test, lein test, rebar3 eunit, rebar3 ct, crystal spec, gleam test",
        "": "prove, bats, busted, shellspec, Invoke-Pester, terraform test, helm test",
    },
    "lint": {
        "python": "ruff, ruff check, flake8, pylint, pyflakes, pycodestyle, bandit, lint-imports",
        "js": "eslint, biome, oxlint, stylelint, standard, xo, next lint, ng lint, deno lint",
        "go": "golangci-lint, staticcheck, revive, golint",
        "vet": "go vet",
        "rust": "cargo clippy",
        "": "rubocop, standardrb, phpcs, phpstan, psalm, shellcheck, hadolint, yamllint, markdownlint, actionlint, "
        "markdownlint-cli2, swiftlint, ktlint, detekt, clang-tidy, cppcheck, tflint, mix credo, dart analyze, "
        "flutter analyze, luacheck, sqlfluff, buf lint, pre-commit, prek",
    },
    "types": {"types": "mypy, pyright, basedpyright, ty check, pyrefly, flow check, srb tc, svelte-check, deno check"},
    "types build": {"types": "tsc, vue-tsc, tsgo, cargo check"},
    "build": {
        "": "go build, go install, cargo build, dotnet build, dotnet publish, swift build, xcodebuild, zig build, "
        "bazel build, cmake --build, ninja, meson compile, gcc, g++, cc, c++, clang, clang++, javac, kotlinc, rustc, "
        "msbuild, vite build, next build, nuxt build, astro build, ng build, webpack, rollup, esbuild, tsup, "
        "bun build, docker build, docker compose build, docker buildx, podman build, mix compile, stack build, "
        "cabal build, dune build, flutter build, forge build, uv build, poetry build, hatch build, build, "
        "compileall, py_compile, mkdocs build, sphinx-build, hugo, jekyll build, nix build, goreleaser"
    },
    "format": {
        "format": "gofmt, gofumpt, goimports, go fmt, cargo fmt, rustfmt, black, isort, ruff format, prettier, "
        "biome format, clang-format, dotnet format, mix format, terraform fmt, shfmt, deno fmt, dart format"
    },
    "ci": {"ci": "gh pr checks, gh run watch, gh run view, glab ci status"},
    "commit": {"": "jj commit, hg commit, svn commit, gt create, gt modify, cz commit"},
    "push": {"": "jj git push, hg push, gt submit, docker push, podman push"},
}
# These run the command that follows them.
WRAPPERS = (
    "npx, pnpx, bunx, uvx, uv run, uv tool run, poetry run, pipenv run, rye run, pipx run, "
    "conda run, micromamba run, bundle exec, pnpm exec, pnpm dlx, npm exec, yarn exec, yarn dlx, bun x, "
    "mise exec, mise x, direnv exec, nix develop, nix-shell, devbox run, dotenv, cross-env, xvfb-run, coverage run, "
    "nyc, c8, docker run, docker exec, docker compose run, docker compose exec, docker-compose run, "
    "docker-compose exec, podman run, kubectl exec, ssh, xargs, gtimeout, stdbuf, go tool, rtk, python, php, ruby"
)
# These run a task by its name, which then says what it does.
TASK_RUNNERS = {
    **dict.fromkeys("npm yarn pnpm bun deno turbo nx lerna gulp grunt".split(), "js"),
    **dict.fromkeys("tox nox poe invoke inv hatch pdm pixi".split(), "python"),
    **dict.fromkeys("mvn mvnw gradle gradlew sbt ant mill".split(), "jvm"),
    **dict.fromkeys("make gmake mise just task mage rake composer moon earthly pants".split(), ""),
}
TASKS = {
    **dict.fromkeys("test tests t spec specs e2e unit integration coverage cov pytest jest vitest".split(), "tests"),
    **dict.fromkeys("lint linter eslint clippy vet ruff rubocop checkstyle ktlint detekt style".split(), "lint"),
    **dict.fromkeys("typecheck type types typing tsc mypy pyright".split(), "types"),
    **dict.fromkeys("build compile assemble package bundle dist".split(), "build"),
    **dict.fromkeys("fmt format prettier tidy".split(), "format"),
    **dict.fromkeys("check checks ci verify validate all qa precommit preflight".split(), "mixed"),
}
BARE_TASKS = {"make": "build", "gmake": "build", "tox": "tests", "nox": "tests", "rake": "tests"}
NOT_TASKS = frozenset("install i add remove uninstall update upgrade view info why init create ls list tasks".split())
TAKE_VALUE = frozenset(
    "-C -f -F -w -n -p -c -j -o -W --prefix --filter --workspace --cwd --dir --with --project --directory "
    "--timeout -timeout -count -tags -parallel --cov --cov-report --tb --maxfail --config --reporter --format "
    "--ignore --deselect --rootdir --features --target -coverprofile --junitxml --workers --manifest-path".split()
)
SELECTORS = frozenset(
    "-k -m -run --run -t -g --grep --filter --testNamePattern --testPathPattern --testPathPatterns --tests -Dtest "
    "--test-name-pattern --example --package --lf --last-failed --onlyChanged -R".split()
)
WHOLE = frozenset(". ./... ... //... tests test spec src run discover __tests__ all".split())
NOT_RUNS = frozenset(
    "--help -h --version version --collect-only --co --list -list --listTests --list-tests --no-run --dry-run "
    "--fixtures --init".split()
)
SUITES = frozenset("integration e2e smoke acceptance browser functional".split())
# None of these runs a check or edits a file, except as `work.py` reads from its arguments.
READERS = LOOKERS | frozenset(
    "find sed awk pushd popd true false : sleep export set unset source . test [ [[ tee done fi for } exit wait "
    "mkdir chmod".split()
)
FILE_COMMANDS = frozenset("rm rmdir unlink trash mv cp touch ln truncate".split())
GIT_REWRITES = frozenset("apply am merge rebase pull cherry-pick revert reset restore checkout switch clean".split())
INTERPRETERS = frozenset("node deno bun tsx ts-node perl pwsh".split()) | SHELLS


class Invocation(Struct):
    """One simple command."""

    words: list[str]
    operator: str
    writes: list[str]
    kinds: tuple[str, ...] = ()  # none where the program is unknown, and so may do anything
    family: str = ""
    part: str = ""  # the files or names that it was limited to
    folder: str = ""
    guessed: bool = False  # from a script's name alone

    @property
    def program(self) -> str:
        return _program(self.words[0]) if self.words else ""

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def suites(self) -> frozenset[str]:
        return SUITES.intersection(name_words(self.text))


class Runners:
    """The tables above, with what the config adds."""

    def __init__(self, rules: Rules) -> None:
        rows = [
            (start, kinds, family)
            for kinds, families in RUNNERS.items()
            for family, starts in families.items()
            for start in starts.split(", ")
        ]
        rows += [(start, "wrapper", "") for start in (*WRAPPERS.split(", "), *rules.wrappers)]
        own: dict[str, str] = {}
        for kind, starts in (("tests", rules.tests), ("lint", rules.lint), ("build", rules.build)):
            own |= {start: f"{own.get(start, '')} {kind}" for start in starts}
        self._starts: dict[str, list[tuple[list[str], tuple[str, ...], str]]] = {}
        ordered = [*((start, kinds, "") for start, kinds in own.items()), *rows]
        for start, kinds, family in sorted(ordered, key=lambda row: -row[0].count(" ")):
            program, *rest = start.split()
            self._starts.setdefault(_program(program), []).append((rest, tuple(kinds.split()), family))
        self.programs = {*self._starts, *TASK_RUNNERS}
        self._short = lru_cache(2048)(self._read)

    def read(self, script: str) -> list[Invocation]:
        return self._short(script) if len(script) < 2000 else self._read(script[:LONGEST_SCRIPT])

    def _read(self, script: str, depth: int = MOST_NESTING) -> list[Invocation]:
        found: list[Invocation] = []
        folder = ""
        for written, operator, writes in islice(commands(script), MOST_COMMANDS):
            words = unwrapped(written[:MOST_WORDS])
            if not words and not writes:
                if found and found[-1].operator in (")", "`"):
                    found[-1].operator = operator
                continue
            invocation = Invocation(words, operator, writes, folder=folder)
            self._classify(invocation, MOST_NESTING)
            program, arguments = invocation.program, invocation.words[1:]
            if program == "cd" and arguments:
                folder = last_name(arguments[-1])
            is_script = (program in SHELLS and has_option(arguments, "c")) or " " in "".join(invocation.words[:1])
            if is_script and depth and (inner := self._read(invocation.words[-1], depth - 1)):
                inner[-1].operator, inner[-1].writes = operator, inner[-1].writes + writes
                found += inner
            else:
                found.append(invocation)
        if found and found[-1].operator != "&":
            found[-1].operator = ""
        return found[:MOST_COMMANDS]

    def _classify(self, invocation: Invocation, depth: int) -> None:
        program, arguments = invocation.program, invocation.words[1:]
        for rest, kinds, family in self._starts.get(program, ()):
            after = _after(rest, arguments)
            if after is None:
                continue
            if kinds == ("wrapper",):
                return self._unwrap(invocation, after, depth)
            if not NOT_RUNS.isdisjoint(after):
                kinds = ("reads",)
            elif program == "go" and kinds == ("tests",) and _only_compiles(after):
                kinds = ("build",)
            elif kinds == ("format",) and has_option(after, "l", "--check", "--verify-no-changes", "--check-only"):
                kinds = ("format",) if "-w" in after else ("lint",)
            invocation.kinds, invocation.family = kinds, family
            invocation.part = _part(after, family) if "tests" in kinds else ""
            return None
        if program == "git":
            invocation.kinds = _git_kinds(*git_action(arguments))
        elif program in FILE_COMMANDS or (program in ("sed", "perl") and _edits_in_place(arguments)):
            invocation.kinds = ("files",)
        elif program in READERS or not program:
            invocation.kinds = () if program == "find" and {"-delete", "-exec"} & {*arguments} else ("reads",)
        elif program in TASK_RUNNERS:
            self._task(invocation, depth)
        else:
            _guess(invocation)
        return None

    def _unwrap(self, invocation: Invocation, after: list[str], depth: int) -> None:
        program, named = invocation.program, _without_options(after)
        if program in ("python", "php", "ruby") and not {"-c", "-e", "-"}.isdisjoint(after[:1]):
            return
        # A container's or host's name may stand before the command.
        candidates = named[:1] if program in ("python", "php", "ruby") else named
        first = next((word for word in candidates if self._knows(word)), named[0] if named else None)
        if first and depth:
            invocation.words = after[after.index(first) :]
            self._classify(invocation, depth - 1)

    def _knows(self, word: str) -> bool:
        program = _program(word)
        return " " in word or program in self._starts or program in TASK_RUNNERS or program in SHELLS

    def _task(self, invocation: Invocation, depth: int) -> None:
        program, arguments = invocation.program, invocation.words[1:]
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        names = [word for word in _without_options(own) if "=" not in word and word not in ("run", "run-script")]
        invocation.family = TASK_RUNNERS[program]
        if not NOT_RUNS.isdisjoint(arguments):
            invocation.kinds = ("reads",)
            return
        if invocation.family in ("js", "python") and names and program not in ("tox", "nox"):
            if names[0] in NOT_TASKS or (names[0] == "ci" and "run" not in own):
                return
            if names[0] != "build" and _program(names[0]) in self._starts:
                return self._unwrap(invocation, own[own.index(names[0]) :] + arguments[len(own) :], depth)
        tasks = {name: kind for name in names if (kind := _task_kind(name))}
        kinds = [*tasks.values()] or [BARE_TASKS.get(program, "")] * (not names or program in ("tox", "nox"))
        if invocation.family == "jvm" and {"build", "package", "install", "verify"} & {*names}:
            skipped = "-x" in own or any("skip" in word for word in own)
            kinds = ["build"] if skipped else ["build", "tests"]
        invocation.kinds = tuple(dict.fromkeys(filter(None, kinds)))
        if "tests" in kinds:
            last = max((own.index(name) for name in tasks), default=len(own))
            rest = [word for word in arguments[last + 1 :] if word.startswith("-") or "/" in word or "." in word]
            passed_on = arguments[len(own) + 1 :] if invocation.family != "js" else arguments[last + 1 :]
            invocation.part = _part(passed_on or rest, invocation.family)
        return None


def _program(word: str) -> str:
    name = word.rpartition("/")[2].removesuffix(".exe").removesuffix(".cmd").partition("@")[0]
    return "python" if name.rstrip("0123456789.") in ("python", "py", "pypy") else name


def _after(start: list[str], arguments: list[str]) -> list[str] | None:
    """The arguments that follow `start`, which options may come before."""
    if arguments[: len(start)] == start:
        return arguments[len(start) :]
    named = [word for word in _without_options(arguments) if word[0] != "+"]
    if named[: len(start)] == start or (start[0][0] == "-" and start[0] in arguments):
        return arguments[arguments.index(start[-1]) + 1 :]
    return None


def _without_options(arguments: list[str]) -> list[str]:
    return operands(
        [word for before, word in zip(["", *arguments], arguments, strict=False) if before not in TAKE_VALUE]
    )


def _part(arguments: list[str], family: str) -> str:
    """What a test run was limited to, or nothing if it was the whole suite."""
    chosen: list[str] = []
    places: list[str] = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        name, _, value = word.partition("=")
        if (before in SELECTORS or (before == "-p" and family == "rust")) and word[:1] != "-":
            chosen += [word] * (not word.startswith("not "))
        elif name in SELECTORS and (value or name in ("--lf", "--last-failed", "--onlyChanged")):
            chosen.append(value or name)
        elif word[:1] not in ("-", "") and before not in TAKE_VALUE and not value and not word.isdigit():
            is_value = before[:1] == "-" and len(before) > 2 and "=" not in before
            places += [word] * ("/" in word or "." in word or not is_value)
    if any(place in WHOLE or place.removeprefix("./").rstrip("/") in WHOLE for place in places):
        places = [place for place in places if "run" in places and place not in WHOLE]
    return " ".join(places + chosen)


def _only_compiles(arguments: list[str]) -> bool:
    """`go test` runs no test with `-c`, or with the empty pattern that goes with benchmarks."""
    words = {word for argument in arguments for word in argument.split("=")}
    return "-c" in words or ({"-run", "^$"} <= words and "-fuzz" not in words)


def _task_kind(name: str) -> str | None:
    if "/" in name or name.endswith((".js", ".ts", ".py")):
        return None
    kinds = [TASKS[word] for word in name_words(name) if word in TASKS]
    if "format" in kinds and "mixed" in kinds:
        return "lint"
    if name.rstrip("0123456789") == "py":
        return "tests"
    return next((kind for kind in kinds if kind != "mixed"), kinds[0] if kinds else None)


def _git_kinds(action: str, rest: list[str]) -> tuple[str, ...]:
    if action in ("commit", "push"):
        return ("reads",) if "--dry-run" in rest or (action == "push" and "-n" in rest) else (action,)
    if action in ("rm", "mv"):
        return ("files",)
    if action == "stash" and rest[:1] not in (["list"], ["show"], ["drop"]):
        return ("unstash",) if rest[:1] in (["pop"], ["apply"]) else ("stash",)
    if action in GIT_REWRITES and not has_option(rest, "bc", "--staged", "--soft"):
        return ("rewrites",)
    return ("reads",)


def _edits_in_place(arguments: list[str]) -> bool:
    return any(word.startswith(("-i", "--in-place", "-pi", "-Ei", "-ri", "-0pi")) for word in arguments)


def _guess(invocation: Invocation) -> None:
    """`./scripts/lint.sh` and `python test_parser.py` are probably what their names say."""
    named = operands(invocation.words[1:]) if invocation.program in INTERPRETERS else invocation.words
    name = named[0].rpartition("/")[2] if named and " " not in named[0] else ""
    kind = _task_kind(name.rpartition(".")[0] or name)
    if kind:
        invocation.kinds, invocation.guessed = (kind,), True
        is_whole = {*name_words(name.rpartition(".")[0] or name)} <= {"run", "all", "test", "tests"}
        invocation.part = "" if is_whole or kind != "tests" or name.endswith(".sh") else named[0]
