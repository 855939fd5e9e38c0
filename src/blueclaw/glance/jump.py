"""Brings a conversation's terminal to the front. Programs get ids as arguments, and never a title or a path as code."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

from blueclaw.errors import BlueclawError, UsageError
from blueclaw.glance import processes
from blueclaw.glance.processes import Place
from blueclaw.record.session import Session

TIMEOUT_SECONDS = 10
WAITING = ("blocked", "failed", "responded")
ITERM = """on run argv
    tell application id "com.googlecode.iterm2"
        repeat with aWindow in windows
            repeat with aTab in tabs of aWindow
                repeat with aSession in sessions of aTab
                    if tty of aSession is item 1 of argv then
                        select aWindow
                        select aTab
                        select aSession
                        activate
                        return
                    end if
                end repeat
            end repeat
        end repeat
    end tell
    error "No tab has that terminal."
end run"""
TERMINAL = """on run argv
    tell application id "com.apple.Terminal"
        repeat with aWindow in windows
            repeat with aTab in tabs of aWindow
                if tty of aTab is item 1 of argv then
                    set selected of aTab to true
                    set miniaturized of aWindow to false
                    set frontmost of aWindow to true
                    activate
                    return
                end if
            end repeat
        end repeat
    end tell
    error "No tab has that terminal."
end run"""
APPLESCRIPTS = {"iTerm.app": ITERM, "Apple_Terminal": TERMINAL}


def chosen(sessions: list[Session], reference: str | None) -> Session:
    """By either end of its id, its pid or its project's name; by default the one that has waited longest."""
    if reference is None:
        waiting = [session for session in sessions if session.state in WAITING and not session.host]
        if not waiting:
            raise BlueclawError("No conversation on this machine is waiting for you.")
        return min(waiting, key=lambda session: session.since)
    exact = [s for s in sessions if reference in (s.session_id, str(s.pid), os.path.basename(s.cwd or ""))]
    found = exact or [s for s in sessions if s.session_id.startswith(reference) or s.session_id.endswith(reference)]
    found = [session for session in found if session.state != "ended"] or found
    if not found or not reference:
        raise UsageError(f"No conversation has the id or project {reference!r}. `blueclaw sessions` lists them.")
    if len(found) > 1:
        examples = ", ".join(f"{session.session_id} (pid {session.pid})" for session in found[:5])
        raise UsageError(f"{reference!r} fits several conversations: {examples}")
    return found[0]


def jump_to(session: Session, place: Place) -> str | None:
    """Where it cannot go there, it returns directions."""
    where = f"{session.tty or 'no terminal'}, in {session.cwd or 'an unknown folder'}"
    if session.host:
        return f"It is on the host {session.host}: {where}"
    if socket := place.variables.get("TMUX", "").rsplit(",", 2)[0]:
        tmux = ["tmux", "-S", socket]
        if pane := _select_pane(tmux, place):
            attach = shlex.join([*tmux, "attach", "-t", pane[0]])
            return None if _show_pane(tmux, *pane) else f"It is in tmux, on {where}. Attach with: {attach}"
    return None if _raise_window(place) else f"It is on {where}"


def _select_pane(tmux: list[str], place: Place) -> tuple[str, str] | None:
    """The terminal decides: a program that was started from tmux can inherit the name of a pane that it is not in."""
    for line in (_run(*tmux, "list-panes", "-a", "-F", "#{pane_id} #{session_id} #{pane_tty}") or "").splitlines():
        pane, session, tty = line.split(" ", 2)
        if tty == place.tty if place.tty else pane == place.variables.get("TMUX_PANE"):
            _run(*tmux, "select-window", "-t", pane, ";", "select-pane", "-t", pane)
            return pane, session
    return None


def _show_pane(tmux: list[str], pane: str, session: str) -> bool:
    listed = _run(*tmux, "list-clients", "-F", "#{client_activity} #{session_id} #{client_pid} #{client_name}")
    clients = [line.split(" ", 3) for line in (listed or "").splitlines()]
    if not clients:
        return False
    # From inside tmux, the client that was last typed into is the user's. From outside, one that is there is better.
    inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == tmux[-1]
    *_, pid, name = max(clients, key=lambda client: (not inside and client[1] == session, int(client[0] or 0)))
    _run(*tmux, "switch-client", "-c", name, "-t", pane)
    if not inside:
        _raise_window(processes.place_of(int(pid)))
    return True


def _raise_window(place: Place) -> bool:
    variables = place.variables
    program, pane, window = (variables.get(name, "") for name in ("TERM_PROGRAM", "WEZTERM_PANE", "KITTY_WINDOW_ID"))
    if program in APPLESCRIPTS and place.tty and _run("osascript", "-e", APPLESCRIPTS[program], place.tty) is not None:
        return True
    if program in ("WezTerm", "") and pane.isdecimal():
        socket = {name: value for name, value in variables.items() if name == "WEZTERM_UNIX_SOCKET"}
        done = _run("wezterm", "cli", "--no-auto-start", "activate-pane", "--pane-id", pane, **socket) is not None
        if done and sys.platform == "darwin":
            _run("open", "-a", "WezTerm")
        return done
    if window.isdecimal() and program != "vscode":
        focus = ("focus-window", f"--match=id:{window}")
        if address := variables.get("KITTY_LISTEN_ON"):
            return _run("kitty", "@", f"--to={address}", *focus) is not None
        if os.environ.get("KITTY_WINDOW_ID"):  # through this terminal, where no answer can be waited for
            _run("kitty", "@", *focus, "--no-response")
    return False


def _run(*command: str, **variables: str) -> str | None:
    """What it printed, or None if it failed."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return subprocess.check_output(
            command,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=TIMEOUT_SECONDS,
            errors="replace",
        )
    return None
