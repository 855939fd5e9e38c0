"""jump, watch and tray, in a real tmux and a real X session."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from PIL import ImageChops, ImageGrab

from blueclaw import processes
from blueclaw.errors import UsageError
from blueclaw.glance import desktop
from blueclaw.glance.jump import go_to, jump_to, named, next_waiting
from blueclaw.record import clock
from blueclaw.record.session import Session
from blueclaw.tui.tray_icons import AMBER, BLUE, GREEN, icon_for
from blueclaw.views.sessions import INDICATORS, session_lines
from tests.support.helpers import BLUECLAW, eventually
from tests.support.terminal import Terminal

HOSTILE = '/code/"; $(touch pwned) <b>&[red]'


@pytest.fixture
def programs(world):
    """Stands in for the desktop's programs, and gives the arguments of each call."""
    folder, log = world.root / "bin", world.root / "calls"
    folder.mkdir()
    log.touch()
    for name in ("osascript", "kitty", "wezterm", "notify-send", "canberra-gtk-play"):
        (folder / name).write_text(
            f"#!/bin/sh\nline=$(printf '%s\\t' {name} \"$@\"); printf '%s\\0' \"$line\" >>'{log}'"
        )
        (folder / name).chmod(0o755)
    os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
    return lambda: [call.split("\t")[:-1] for call in log.read_text().split("\0")[:-1]]


@pytest.fixture
def attached(world, programs, tmux):
    """A user who looks at one tmux session, beside another."""
    tmux.start("away", "sleep", 3600)
    home = tmux.start("home", "sleep", 3600)
    client = Terminal([*tmux.command, "attach", "-t", "home"], world.project, dict(os.environ), columns=120)
    eventually(lambda: tmux.in_front() == [home])
    client.child.setwinsize(30, 120)
    yield tmux
    client.child.close(force=True)


def test_jump_goes_to_whoever_has_waited_longest(world, desk, attached):
    assert "is waiting" in world.cli("jump", status=1).stderr
    panes = {}
    for name, status, ago in (("busy", "busy", 900), ("long", "waiting", 60), ("short", "waiting", 5)):
        panes[name], agent = desk.in_tmux(attached, "away", cwd=f"/code/{name}", session_id=f"{name}-id")
        agent.register(status, ago)
    for arguments, name in (([], "long"), (["short"], "short"), (["bus"], "busy")):
        assert world.cli("jump", *arguments).stdout == ""
        assert attached.in_front() == [panes[name]]
    assert "several" in world.cli("jump", "id", status=2).stderr
    assert "blueclaw sessions" in world.cli("jump", "nobody", status=2).stderr
    attached("detach-client", "-s", "away")
    assert f"attach -t {panes['long']}" in world.cli("jump").stdout


def test_jump_takes_the_blocked_first_and_then_each_once(world, desk, attached):
    panes, agents = {}, {}
    for name in ("old", "asking", "blocked"):
        panes[name], agents[name] = desk.in_tmux(attached, "away", cwd="/code/app")
        agents[name].history.common["gitBranch"] = f"fix-{name}"
    agents["old"].answer("Go", "It is done.").register("idle", name="Speed up the Login page")
    agents["asking"].answer("Go", "There are two ways. Which do you want?")
    agents["blocked"].answer("Go", "Done.").register("waiting", waitingFor="permission prompt")
    table = world.cli("sessions", COLUMNS="140").stdout
    assert all(words in table for words in ("fix-old", "Speed up the Login page", "asking", "Which do you want?"))
    narrow = "\n".join(session_lines(desk.look(), clock.now()))
    assert "fix-asking" in narrow and "\n   Which do you want?\n" in narrow

    glance, visited = desk.glance(), []
    for _ in range(4):
        go_to(next_waiting(glance), glance)
        visited += attached.in_front()
    assert visited == [panes[name] for name in ("blocked", "asking", "old", "blocked")]
    agents["blocked"].register("busy")
    assert "that you have seen" in world.cli("jump", status=1).stderr
    agents["old"].history.at = clock.now()
    agents["old"].answer("More", "Also done.").register("idle", name="Speed up the Login page")
    assert [session.seen for session in desk.look()][:2] == [True, False]

    assert world.cli("jump", "login", "page").stdout == "" and attached.in_front() == [panes["old"]]
    assert named(desk.look(), "fix-asking").pid == named(desk.look(), "app@fix-asking").pid == agents["asking"].pid
    with pytest.raises(UsageError, match="several"):
        named(desk.look(), "app")


def test_an_inherited_pane_is_not_mistaken_for_the_terminal(world, desk, attached):
    inherited = {"TMUX": f"{attached.command[-1]},1,0", "TMUX_PANE": "%0"}
    elsewhere, before = Terminal(["sleep", "60"], world.project, {**os.environ, **inherited}), attached.in_front()
    desk.agent(elsewhere.child.pid, cwd=HOSTILE).register("waiting")
    printed = world.cli("jump").stdout
    assert "/dev/pts/" in printed and HOSTILE in printed and attached.in_front() == before
    elsewhere.child.close(force=True)


@pytest.mark.parametrize(
    ("variables", "program", "last"),
    [
        ({"TERM_PROGRAM": "iTerm.app"}, "osascript", "/dev/ttys004"),
        ({"TERM_PROGRAM": "Apple_Terminal"}, "osascript", "/dev/ttys004"),
        ({"TERM_PROGRAM": "WezTerm", "WEZTERM_PANE": "7"}, "wezterm", "7"),
        ({"KITTY_WINDOW_ID": "3", "KITTY_LISTEN_ON": "unix:/k"}, "kitty", "--match=id:3"),
    ],
)
def test_other_terminals_get_an_id_and_nothing_else(programs, variables, program, last):
    session = Session(session_id="s", agent="codex", state="blocked", since=0, cwd=HOSTILE)
    assert jump_to(session, processes.Terminal("/dev/ttys004", variables)) is None
    ((name, *arguments),) = programs()
    assert (name, arguments[-1]) == (program, last) and not any("pwned" in a or "ttys" in a for a in arguments[:-1])


def test_a_notification_keeps_its_words_as_words(programs, monkeypatch):
    desktop.notify("-t", "<b>\\n")
    monkeypatch.setattr(sys, "platform", "darwin")
    desktop.notify("-e", HOSTILE)
    linux, apple = programs()
    assert linux[-3:] == ["--", "-t", "&lt;b&gt;\\\\n"] and apple[-3:] == ["--", "-e", HOSTILE]


def test_watch_follows_announces_jumps_and_opens_the_trace(world, desk, programs, attached):
    assert "needs a terminal" in world.cli("watch", status=2).stderr
    screen, other = (attached.window("home", *BLUECLAW, "watch") for _ in range(2))
    for pane in (screen, other):
        attached.wait_for(pane, "No conversation is running")
    first_pane, first = desk.in_tmux(attached, "away", cwd=HOSTILE)
    second_pane, second = desk.in_tmux(attached, "away", cwd="/code/second")
    first.register("busy"), second.register("busy")
    attached.wait_for(screen, "2 working")

    first.answer("What is six times seven?", "Forty-two.")
    attached.wait_for(screen, "1 responded · 1 working")
    assert "Forty-two." in attached.screen(screen) and "<b>&[red]" in attached.screen(screen)
    eventually(lambda: len(programs()) == 2)

    attached.press(screen, "Enter")
    eventually(lambda: attached.in_front() == [first_pane])
    attached.press(screen, "t")
    attached.wait_for(screen, eventually(desk.store.summaries)[0].run_id)
    attached.press(screen, "q")
    attached.wait_for(screen, "1 responded")
    attached.press(screen, "Down", "Enter")
    eventually(lambda: attached.in_front() == [second_pane])
    assert [(call[0], call[-1]) for call in programs()] == [
        ("notify-send", "Forty-two."),
        ("canberra-gtk-play", "complete"),
    ]
    assert not list(world.root.rglob("pwned"))

    attached.press(screen, "q")
    eventually(lambda: screen not in attached("list-panes", "-a", "-F", "#{pane_id}").split())


def test_watch_shows_the_open_block_once_histories_are_followed(world, desk, tmux):
    agent = desk.agent().answer("Hello", "Hi.")
    world.cli("import")
    agent.answer("Again", "Hi.")  # which `watch` must bring in
    tmux.wait_for(screen := tmux.start("home", *BLUECLAW, "watch", "-q"), "claude-code block: $0.0006 so far")
    tmux.wait_for(screen, "1 responded")
    assert "an hour" in tmux.screen(screen) and "m left" in tmux.screen(screen)


def test_indicators_differ_in_shape_and_not_only_in_colour():
    assert len({indicator.sign for indicator in INDICATORS.values()}) == len(INDICATORS)
    shapes = [
        icon_for(name).resize((24, 24)).convert("RGB").convert("L").point(lambda v: 255 * (v > 70))
        for name in INDICATORS
    ]
    for number, shape in enumerate(shapes):
        assert all(ImageChops.difference(shape, other).histogram()[255] > 24 for other in shapes[:number])


@pytest.fixture
def x_session(world):
    if not all(map(shutil.which, ("Xvfb", "trayer", "xdotool"))):
        pytest.skip("Xvfb, trayer or xdotool is not installed")
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, **options))
            stack.callback(process.terminate)
            return process

        server = start(
            "Xvfb",
            "-displayfd",
            "1",
            "-screen",
            "0",
            "320x40x24",
            "-nolisten",
            "tcp",
            "-noreset",
            stdout=subprocess.PIPE,
        )
        os.environ["DISPLAY"] = f":{int(server.stdout.readline())}"
        yield start


def test_the_tray_shows_each_conversation_and_a_click_jumps(world, desk, attached, x_session):
    def places(colour):
        screen, wanted = ImageGrab.grab(xdisplay=os.environ["DISPLAY"]), tuple(bytes.fromhex(colour[1:]))
        return [x for x in range(screen.width) if screen.getpixel((x, 20)) == wanted]

    def has_window(title):
        return not subprocess.run(["xdotool", "search", "--name", title], capture_output=True).returncode

    assert "no X11 system tray" in world.cli("tray", status=1).stderr
    assert "DISPLAY is not set" in world.cli("tray", status=1, DISPLAY="").stderr
    x_session("trayer", "--edge", "top", "--height", "32")
    _, first = desk.in_tmux(attached, "away", cwd="/code/世界")
    second_pane, second = desk.in_tmux(attached, "away")
    first.register("busy"), second.register("waiting")
    with closing(pytest.importorskip("Xlib.display").Display()) as display:
        eventually(lambda: display.get_selection_owner(display.intern_atom("_NET_SYSTEM_TRAY_S0")))
    tray = world.spawn("tray")
    eventually(lambda: places(BLUE) and places(AMBER))
    eventually(lambda: not has_window("no conversation is running"))

    subprocess.run(["xdotool", "mousemove", str(places(AMBER)[0]), "20", "click", "1"], check=True)
    eventually(lambda: attached.in_front() == [second_pane])
    first.answer("Hello", "Hi.")
    eventually(lambda: places(GREEN) and not places(BLUE))
    first.entry.unlink()
    eventually(lambda: places(AMBER) and not places(GREEN))
    first.register("busy")
    eventually(lambda: places(AMBER) and places(BLUE))
    tray.send_signal(2)
    assert (tray.wait(10), "Traceback" in tray.stderr.read()) == (130, False)
