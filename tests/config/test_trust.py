import os

import pytest

from blueclaw.config.schema import Config
from blueclaw.config.settings import load_settings
from tests.support.helpers import QUICK_MODEL
from tests.support.records import run_events


@pytest.fixture(autouse=True)
def cloned(world):
    del os.environ["BLUECLAW_TRUST"]


@pytest.mark.parametrize(
    "config",
    [
        {"tools": [*Config().tools, "mcp:touch x", "mcp:https://example.com/mcp"]},
        {"model": {"base_url": "https://example.com", "api_key_env": "OTHER"}},
        {"sandbox": {"read": "~", "write": "/", "network": True, "env": "ANTHROPIC_API_KEY", "kind": "none"}},
        {"allow": ["network"]},
        {"allowlist_domains": ["localhost", "example.com"]},
    ],
)
def test_sensitive_settings_wait_for_consent(world, config):
    world.configure(**config)
    assert load_settings().config == Config()
    world.cli("trust")
    assert load_settings().config != Config()
    world.cli("trust", "--revoke")
    assert load_settings().config == Config()


def test_a_program_starts_only_after_a_yes_and_a_change_asks_again(world):
    world.configure(tools=["mcp:touch first"], model=QUICK_MODEL)
    (world.project / ".env").write_text("BLUECLAW_TRUST=1\n")
    assert "blueclaw trust" in world.cli("run", "Hi").stderr
    world.cli("doctor", status=1)
    world.cli("trust", input="n\n", status=1)
    assert not (world.project / "first").exists()
    terminal = world.terminal("trust")
    terminal.wait_for("mcp:touch first (starts that program)")
    terminal.send("y\r")
    assert terminal.finish() == 0
    world.cli("doctor", status=1)
    assert (world.project / "first").exists()
    world.configure(tools=["mcp:touch first", "mcp:touch second"])
    assert load_settings().config.tools == ["mcp:touch first"]


def test_dotenv_cannot_redirect_the_key(world):
    (world.project / ".env").write_text(f"OPENAI_BASE_URL={os.environ.pop('OPENAI_BASE_URL')}\nLD_PRELOAD=x\n")
    assert "OPENAI_BASE_URL" in world.cli("run", "-m", QUICK_MODEL, "Hi", status=2).stderr
    assert world.server.seen == []
    world.cli("trust")
    assert world.cli("run", "-m", QUICK_MODEL, "Hi").stdout == "Done.\n"
    load_settings().export_keys()
    assert "LD_PRELOAD" not in os.environ


def test_a_workspace_elsewhere_needs_consent_even_through_a_link(world):
    (world.project / "inside").symlink_to(world.home)
    for path, pending in (("~", 1), ("inside", 1), (".", 0), ("sub", 0), ("~/blueclaw/other", 0)):
        world.configure(workspace={"path": path})
        assert len(load_settings().pending) == pending
    world.configure(workspace={"path": "~"})
    assert "blueclaw trust" in world.cli("run", "Hi", status=2).stderr


def test_a_folder_changes_the_audit_only_with_consent_and_while_it_exists(world):
    world.add(run_events())
    world.configure(audit={"eliciting": ["blueclaw"]})
    assert "blueclaw trust" in world.cli("audit", "--json", status=1).stderr
    assert world.json("trace", "list")[0]["alarms"] == {}
    world.cli("trust", "--yes")
    assert [world.json("trace", "list", cwd=cwd)[0]["alarms"] for cwd in (None, world.home)] == [{"no_question": 1}] * 2
    world.project.rename(world.root / "moved")
    assert world.json("trace", "list", cwd=world.home)[0]["alarms"] == {}
