import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.config.schema import Config
from blueclaw.config.settings import load_settings, read_config
from blueclaw.errors import UsageError

CLEAN = """\
model:
  provider: anthropic
  model_id: claude-sonnet-4-6
  effort: medium
  fallback: [anthropic/claude-haiku-4-5-20251001]
workspace:
  path: ~/blueclaw/café space/
  trace_retention_days: 30
tools:
  - web
  - mcp:https://localhost:8080/sse     # a server
allowlist_domains: [github.com]
limits: {max_steps: 100, max_cost: 5.00}
"""


def parse(folder, content):
    (folder / "blueclaw.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(folder)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n{CLEAN}context:\nsandbox:\n  read:\n---\n",
        CLEAN.replace("provider: anthropic", "provider: Anthropic").replace("- web", "- WEB"),
        CLEAN.replace("[github.com]", "https://GitHub.com/").replace(": 30", ': "30"'),
    ],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    assert parse(tmp_path, saved) == parse(tmp_path, CLEAN) != Config()


def test_empty_means_the_default_and_null_means_none(tmp_path):
    assert parse(tmp_path, "") == parse(tmp_path, "# nothing\nlimits:\n  max_cost:\ntools:\n") == Config()
    assert parse(tmp_path, "limits: {max_cost: null}").limits.max_cost is None
    assert str(parse(tmp_path, "model: ollama/qwen3:8b").model.name) == "ollama/qwen3:8b"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (
            "model:\n  provider: anthropic\n  modelid: x",
            r"blueclaw.yaml:3: unknown key 'model.modelid'. Did you mean 'model_id'\?",
        ),
        ("limits: {colour: 3}", "unknown key 'limits.colour'. The keys here are max_steps, "),
        ("max_steps: 3", ":1: .* 'limits.max_steps'"),
        ("tools: [web]\n\ntools: []", ":3: the key 'tools' repeats line 1"),
        ("tools:\n  - web\n  - shel", ":3: .*'shel' is not one of web, shell"),
        ("limits:\n  max_cost: $5", ":2: .*plain number"),
        ("limits:\n  max_cost: .nan", ":2: .*plain number"),
        ("context:\n  mask_after: 0", ":2: .*above 0"),
        ("model:\n\tprovider: x", ":2: .*spaces, not tabs"),
        ("model:\n  provider:\xa0x\n  model_id: y", ":3: .*Line 2 has a no-break space"),
        ("model:\n  provider: openai", "needs a model_id"),
        ("model:\n  fallback: haiku", ":2: .*provider/id"),
        ("prices:\n  m: {input: 1}", ":2: .*needs the key 'output'"),
        (b"workspace: {path: caf\xe9}", "Save it as UTF-8"),
        pytest.param("tools: " + "[" * 5000, "nest", id="deep"),
        pytest.param("#" * 1_000_001, "larger than the limit", id="large"),
        ("model: &a {<<: *a}", "nest"),
        pytest.param(
            "prices:\n  a0: &a0 {input: 1, output: 1}\n"
            + "".join(f"  a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(20)),
            "aliases",
            id="bomb",
        ),
    ],
)
def test_mistakes_are_named(tmp_path, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        parse(tmp_path, content)


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(" \n\t:-[]{}&*!|>'\"\\%#a1", max_size=5))
def test_damage_gives_a_config_or_a_message_with_the_file(tmp_path, at, length, insert):
    try:
        assert isinstance(parse(tmp_path, CLEAN[:at] + insert + CLEAN[at + length :]), Config)
    except UsageError as error:
        assert "blueclaw.yaml" in str(error)


@pytest.mark.parametrize(
    "line",
    [
        b"ANTHROPIC_API_KEY=abc",
        b'\xef\xbb\xbfexport ANTHROPIC_API_KEY="abc" # mine\r\n',
        b"# caf\xe9\nOTHER=\xff\nANTHROPIC_API_KEY=abc",
        "ANTHROPIC_API_KEY=abc\r\n".encode("utf-16"),
        b"not ours\nANTHROPIC_API_KEY = 'abc'\n",
    ],
)
def test_keys_come_from_dotenv(world, line):
    (world.project / ".env").write_bytes(line)
    load_settings().export_keys()
    assert os.environ["ANTHROPIC_API_KEY"] != "abc"
    del os.environ["ANTHROPIC_API_KEY"]
    load_settings().export_keys()
    assert os.environ["ANTHROPIC_API_KEY"] == "abc"


@pytest.mark.parametrize(
    ("content", "complaint"), [(b"#" * 1_000_001, "larger"), (b'A=1\n\nOPENAI_API_KEY="abc\n', r"\.env:3")], ids=len
)
def test_an_unreadable_dotenv_stops_only_what_needs_a_key(world, content, complaint):
    (world.project / ".env").write_bytes(content)
    settings = load_settings()
    with pytest.raises(UsageError, match=complaint):
        settings.export_keys()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_settings_are_found_from_a_subfolder_of_the_repository(world):
    package = world.project / "packages" / "a"
    write(package / ".env", "B=near\n")
    write(world.project / ".env", "A=root\nB=root\n")
    write(world.root / ".env", "C=outside\n")
    write(world.project / ".git" / "HEAD", "")
    world.configure(limits={"max_steps": 7})
    settings = load_settings(package)
    assert (settings.project, settings.workspace(), settings.workspace(Path("."))) == (*[world.project] * 2, package)
    assert (settings.config.limits.max_steps, settings.dotenv) == (7, {"A": "root", "B": "near"})


def test_the_home_folder_is_no_repository_and_no_project(world):
    write(world.home / ".git" / "HEAD", "")
    write(world.home / "blueclaw.yaml", "limits: {max_steps: 7}")
    (world.home / "notes").mkdir()
    assert [load_settings(folder).workspace() for folder in (world.home, world.home / "notes")] == [world.workspace] * 2
    assert load_settings(world.home / "notes").config == Config()


def test_the_users_config_lies_below_the_projects_and_needs_no_trust(world):
    del os.environ["BLUECLAW_TRUST"]
    users = """
model: {provider: openai, model_id: mine, base_url: "http://localhost:1"}
limits: {max_steps: 7, max_cost: 1}
guard: {max_cost: 2}
forward: {endpoint: "http://localhost:2"}
"""
    write(world.home / ".config/blueclaw/blueclaw.yaml", users)
    world.configure(model="openai/other", limits={"max_cost": None}, guard={"max_cost": 9}, forward={"content": True})
    config = load_settings().config
    assert (config.model.model_id, config.model.base_url) == ("other", "http://localhost:1")
    assert (config.limits.max_steps, config.limits.max_cost, config.guard.max_cost) == (7, None, 2)
    assert not (config.forward.endpoint and config.forward.content)
    world.configure(model="anthropic/claude-haiku-4-5")
    assert load_settings().config.model.base_url is None


def test_a_path_with_a_nul_is_named(world):
    world.configure(sandbox={"read": ["C:\0"]})
    said = " ".join(world.cli("doctor", status=2).stdout.split())
    assert "blueclaw.yaml:1: sandbox.read: a path cannot hold a NUL" in said
