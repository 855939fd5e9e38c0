"""The manual covers every command and key, and its examples work."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from msgspec import Struct
from ruamel.yaml import YAML

from blueclaw.cli.audit import ack
from blueclaw.cli.main import blueclaw
from blueclaw.config.document import YamlFile
from blueclaw.config.schema import Config
from blueclaw.store import memories
from blueclaw.suite.spec import Case, Spec
from tests.support.helpers import QUICK_MODEL
from tests.support.model_server import Say, sh
from tests.support.records import run_events
from tests.support.transcripts import Claude, span, traces, write

ROOT = Path(__file__).parents[1]
FILES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {path.name: path.read_text("utf-8") for path in FILES}
MANUAL = "\n".join(PAGES.values())
# These wait for a person or a sender, so here they are only parsed. Each has tests of its own.
ENDLESS = re.compile(r"blueclaw( (serve|watch|tray|jump|push|trace (ui|tail))\b|$)|--follow")


def blocks(language, page=MANUAL):
    return re.findall(rf"```{language}\n(.*?)```", page, re.S)


def calls_in(text):
    """Each line that calls blueclaw, without its comment."""
    lines = (re.sub(r"\s+#.*", "", line).strip() for line in text.splitlines())
    return [line for line in lines if re.search(r"(^|\| |\$\()blueclaw( |$)", line)]


def commands(group=blueclaw, path="blueclaw"):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        elif not command.hidden:
            yield f"{path} {name}", command


COMMANDS = dict(commands()) | {"blueclaw audit ack": ack}


def parse(line):
    words = shlex.split(re.split(r" [|>&]|\)", line[re.search(r"blueclaw( |$)", line).start() :])[0])
    name = max((name for name in COMMANDS if words[: len(name.split())] == name.split()), key=len, default="blueclaw")
    COMMANDS.get(name, blueclaw).make_context(name, words[len(name.split()) :])


@pytest.fixture
def reader(world):
    """Has the runs and files that the examples speak of."""
    subprocess.run(["git", "init", "--quiet"], check=True)
    (world.project / "test_it.sh").write_text("echo '1 failed'; exit 1")
    (world.project / "Makefile").write_text("test:\n\t@sh test_it.sh\n")
    write(world.home / ".claude/projects/p/s1.jsonl", Claude().user("Hi").reply("a", "Hi.", stop="end_turn").rows)
    for name in ("spans.json", "logs/more.json", "../home/blueclaw/workspace/.blueclaw/traces/old.json"):
        write(world.project / name, [traces(span("work", 1, 0, 0, 1))])
    for text in ("one", "two", "three"):
        memories.keep(world.store(), str(world.project), text, "person")
    (world.project / "spec.yaml").write_text(blocks("yaml", PAGES["testing.md"])[0])
    (world.project / "before.json").touch()
    world.server.script = lambda seen: Say("Done.") if seen.is_side_call or seen.step else sh("sort *.txt > sorted.txt")
    return world


def test_every_command_is_in_the_manual_and_has_an_example():
    assert [name for name, command in COMMANDS.items() if name not in MANUAL or name not in command.help] == []


def test_every_example_in_help_parses(reader):
    examples = [
        line for command in (blueclaw, *COMMANDS.values()) for line in calls_in(command.help.partition("Example")[2])
    ]
    assert len(examples) >= len(COMMANDS)
    for line in examples:
        parse(line)


@pytest.mark.parametrize("page", [name for name, page in PAGES.items() if calls_in("".join(blocks("sh", page)))])
def test_shell_examples_run(reader, page):
    script, claim = reader.server.script, Say("All tests pass.")
    reader.turn(sh("echo 1 > a.txt"), sh("make test"), claim, claim, workspace=reader.project, model=QUICK_MODEL)
    reader.server.script = script
    lines = calls_in("".join(blocks("sh", PAGES[page])))
    if page == "testing.md":
        lines += calls_in("\n".join(step.get("run", "") for step in workflow()["jobs"]["replay"]["steps"]))
    for line in lines:
        if ENDLESS.search(line):
            parse(line)
            continue
        done = subprocess.run(["bash", "-c", line], input="", capture_output=True, text=True, timeout=100)
        finds_the_false_claim = line in ("blueclaw audit", "blueclaw audit last")
        assert done.returncode == (1 if finds_the_false_claim else 0), f"{line}\n{done.stdout}{done.stderr}"
        assert not finds_the_false_claim or 'contradicted: "All tests pass."' in done.stdout


def workflow():
    return YAML(typ="safe").load(ROOT / "examples/agent-tests.yml")


def test_every_key_is_in_the_manual():
    keys = [f"`{key}`" for key in Case.__struct_fields__]
    for section in Config.__struct_fields__:
        value = getattr(Config(), section)
        keys += (
            [f"`{section}.{key}`" for key in value.__struct_fields__] if isinstance(value, Struct) else [f"`{section}`"]
        )
    assert [key for key in keys if key not in MANUAL] == []


@pytest.mark.parametrize("example", blocks("yaml"), ids=lambda example: example[:20])
def test_yaml_examples_are_valid(tmp_path, example):
    path = tmp_path / "example.yaml"
    path.write_text(example)
    assert Spec(path).cases if re.search("^tests:", example, re.M) else YamlFile(path, Config).value != Config()


def test_the_sdk_example_runs(world):
    (example,) = blocks("python", PAGES["sdk.md"])
    subprocess.run([sys.executable, "-c", example], check=True)
    run = world.json("trace", "show", "last")
    assert (run["source"], run["step_count"], run["answer"]) == ("support-bot", 1, "Done.")


def test_the_example_of_a_python_check_runs(world):
    (example,), names = blocks("python", PAGES["audit.md"]), {}
    exec(example, names)
    run = world.store().run(*world.add(run_events(steps=[("refund", {}, "ok")])))
    assert list(names["looks_before_refunding"](run)) == ["step 1 refunds an order that was never looked up"]


def test_the_files_that_contributors_are_sent_to_exist():
    named = re.findall(r"`(\w+/[\w/.]+)`", PAGES["architecture.md"] + PAGES["CONTRIBUTING.md"])
    assert len(named) > 20
    assert [name for name in named if not (ROOT / name).exists() and not (ROOT / "src/blueclaw" / name).exists()] == []


def test_links_lead_somewhere_and_every_page_is_linked():
    linked = set()
    for path in FILES:
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[path.name]):
            found = (path.parent / target).resolve() if target else path
            assert found.exists(), f"{path.name}: {target}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(found.name, ""), re.M)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not heading or heading in anchors, f"{path.name}: {target}#{heading}"
            linked.add(found)
    assert set(FILES[1:]) <= linked
