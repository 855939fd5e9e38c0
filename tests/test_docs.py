"""The manual covers every command and key, and its YAML is valid."""

import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from msgspec import Struct

from blueclaw.cli.main import blueclaw
from blueclaw.config.document import Document
from blueclaw.config.schema import Config
from blueclaw.suite.spec import Case, Spec

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())


def commands(group=blueclaw, path="blueclaw"):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        elif not command.hidden:
            yield f"{path} {name}", command


def test_every_command_is_in_the_manual_and_has_an_example():
    assert [name for name, command in commands() if name not in MANUAL or name not in command.help] == []


def test_every_key_is_in_the_manual():
    keys = [f"`{key}`" for key in Case.__struct_fields__]
    for section in Config.__struct_fields__:
        value = getattr(Config(), section)
        keys += (
            [f"`{section}.{key}`" for key in value.__struct_fields__] if isinstance(value, Struct) else [f"`{section}`"]
        )
    assert [key for key in keys if key not in MANUAL] == []


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", MANUAL, re.S), ids=lambda example: example[:20])
def test_yaml_examples_are_valid(tmp_path, example):
    path = tmp_path / "example.yaml"
    path.write_text(example)
    assert Spec(path).cases if "tests:" in example else Document(path, Config).value != Config()


def test_the_sdk_example_runs(world):
    (example,) = re.findall(r"```python\n(.*?)```", PAGES["sdk.md"], re.S)
    subprocess.run([sys.executable, "-c", example], check=True)
    run = world.json("trace", "show", "last")
    assert (run["source"], run["step_count"], run["answer"]) == ("support-bot", 1, "Done.")


def test_links_lead_somewhere():
    linked = re.findall(r"\]\((?:docs/)?([\w-]+\.md)", MANUAL)
    assert set(linked) == set(PAGES) - {"README.md"}
