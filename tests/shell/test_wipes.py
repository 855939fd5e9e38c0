"""The guard against wipes sees a command wherever the shell would run it."""

import pytest

from blueclaw.agent.tools.wipes import assess

PLACES = [
    'echo "done: $({})"',
    "x=$({})",
    "echo `true` `{}`",
    "diff <({}) a",
    "echo ${{x:-$({})}}",
    "if false; then :; elif {}; then :; fi",
    "until {}; do :; done",
    "case a in a) {};; esac",
    "f() {{ {}; }}; f",
    "cat <<< x; {}",
    "cat > f <<< x\n{}",
    "cat <<END-DOC\nx\nEND-DOC\n{}",
    "cat <<'A B'\nx\nA B\n{}",
    "cat <<-E\n\tx\n\tE\n{}",
    "cat <<E; {}\nx\nE",
    "cat <<E && {}\nx\nE",
    "cat <<A <<B\nx\nA\ny\nB\n{}",
    "cat <<E\n$({})\nE",
    "cat <<E\n`{}`\nE",
    "echo $((1 << 2))\n{}",
    "bash <<E\n{}\nE",
    "sh <<< '{}'",
    "echo '{}' | sh",
    "bash -o pipefail -c '{}'",
    "eval '{}'",
    "true\n\\{}",
    "sudo -u me {}",
    "timeout -s KILL 5 {}",
    "flock /tmp/lock {}",
    "echo a | xargs -n1 sh -c '{}'",
    "find . -name a -exec {} \\;",
    "! {} &",
]
TEXT = ["echo '$({})'", "echo {}", "cat <<'E'\n$({}) `{}`\nE", "cat <<END-DOC\n{}\nEND-DOC", "cat <<< '{}'", ": # {}"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace").resolve()
    for folder in ("src", "docs", ".git"):
        (root / folder).mkdir()
    (root / "notes.txt").touch()
    return root


@pytest.mark.parametrize("wipe", ["git reset --hard", "rm -rf ."])
def test_a_wipe_is_seen_in_every_place(root, wipe):
    assert [place for place in PLACES if not assess(place.format(wipe), root).wipes] == []
    assert [place for place in PLACES if assess(place.format("git status"), root).wipes] == []
    assert [place for place in TEXT if assess(place.format(wipe, wipe), root).wipes] == []


@pytest.mark.parametrize(
    ("command", "wipes"),
    [
        ("rm -rf src docs notes.txt", True),
        ("rm -r src; rm -r ./docs/ && rm notes.txt", True),
        ("rm -rf [a-z]*", True),
        ("for d in src docs notes.txt; do rm -rf $d; done", True),
        ("ALL='src docs notes.txt'; rm -rf $ALL", True),
        ("echo src docs notes.txt | xargs rm -rf", True),
        ("git ls-files -z | xargs -0 rm", True),
        ('rm -rf "$(git rev-parse --show-toplevel)"', True),
        ("rm -rf ${OUT:-.}", True),
        ("pushd src; popd; rm -rf *", True),
        ("echo $(cd src); rm -rf *", True),
        ("rm -rf src docs", False),
        ("rm -rf ${OUT:?}/*", False),
        ("(cd src && rm -rf *)", False),
    ],
)
def test_naming_all_there_is_wipes(root, command, wipes):
    assert assess(command, root).wipes == wipes


def test_a_script_may_start_in_a_subfolder(root):
    assert assess("rm -rf ..", root, root / "src").wipes
    damage = assess("rm -rf *", root, root / "src")
    assert (damage.wipes, damage.removed) == (False, [root / "src"])
