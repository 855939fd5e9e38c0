"""Tables of programs: which run tests, lint or a build, which run tasks, and what their options mean."""

from blueclaw.shell.words import READERS

# How a command starts, by what it does and by family. Two families never run the same checks.
RUNNERS = {
    "tests": {
        "python": "pytest, py.test, unittest, nose2, nosetests, behave, manage.py test, django test, "
        "django-admin test, setup.py test, runtests.py",
        "js": "jest, vitest, mocha, ava, jasmine, karma, playwright test, cypress run, node --test, tsx --test, "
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
        "js": "eslint, biome, oxlint, stylelint, xo, next lint, ng lint, deno lint",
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
        "bazel build, cmake --build, ninja, meson compile, gcc, g++, c++, clang, clang++, javac, kotlinc, rustc, "
        "msbuild, vite build, next build, nuxt build, astro build, ng build, webpack, rollup, esbuild, tsup, "
        "bun build, docker build, docker compose build, docker buildx, podman build, mix compile, stack build, "
        "cabal build, dune build, flutter build, forge build, uv build, poetry build, hatch build, "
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
    **dict.fromkeys("check checks ci verify validate all qa quality precommit preflight".split(), "mixed"),
}
BARE_TASKS = {"make": "build", "gmake": "build", "tox": "tests", "nox": "tests", "rake": "tests"}
# After one of these, a program's name is that of a package or a process, and nothing runs.
NOT_RUNNING = frozenset(
    "install i add remove uninstall update upgrade view show info why init create ls list tasks search help logs "
    "pkill killall pip pip3 brew apt apt-get gh curl open code".split()
)
NOT_RUNS = frozenset(
    "--help -h --version version --collect-only --co --list -list --listTests --list-tests --no-run --dry-run "
    "--fixtures --init --watch --print-config".split()
)
# Options that name the folder or package to work in, that pick tests, that leave tests out, and others with a value.
IN_FOLDER = frozenset("-C --prefix --filter -F --workspace --cwd --dir --directory --project --manifest-path".split())
SELECTORS = frozenset(
    "-k -m -run --run -t -g --grep --filter --testNamePattern --testPathPattern --testPathPatterns --tests -Dtest "
    "--test-name-pattern --example --package -p --test --lf --last-failed --onlyChanged -R".split()
)
EXCLUDERS = frozenset(
    "--ignore --ignore-glob --deselect --skip -skip --exclude --testPathIgnorePatterns --grep-invert".split()
)
TAKE_VALUE = (IN_FOLDER | EXCLUDERS) | frozenset(
    "-f -w -n -p -c -j -o -W --with --workers --extra --group --timeout -timeout -count -tags -parallel "
    "--cov --cov-report --tb --maxfail --config --reporter --format --rootdir --features "
    "--target -coverprofile --junitxml".split()
)
WHOLE = frozenset(". ./... ... //... tests test spec src run discover __tests__ all".split())
SUITES = frozenset("integration e2e smoke acceptance browser functional".split())
# None of these runs a check, or edits a file other than by its arguments.
HARMLESS = READERS | frozenset(
    "find sed awk pushd popd true false : sleep export set unset source . tee for exit wait mkdir chmod".split()
)
FILE_COMMANDS = frozenset("rm rmdir unlink trash mv cp touch ln truncate".split())
GIT_REWRITES = frozenset("apply am merge rebase pull cherry-pick revert reset restore checkout switch clean".split())
