"""Brings a conversation's terminal to the front. Programs get ids as arguments, and never a title or a path as code."""

import os
import shlex
import sys

from blueclaw import processes
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.glance.conversations import Glance
from blueclaw.glance.desktop import output_of
from blueclaw.processes import Terminal
from blueclaw.record.session import Session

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
APPLE_TERMINAL = """on run argv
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
APPLESCRIPTS = {"iTerm.app": ITERM, "Apple_Terminal": APPLE_TERMINAL}


def next_waiting(glance: Glance) -> Session:
    """Pick the first in the list that waits and has not been seen, or else the blocked one that was visited first."""
    waiting = [session for session in glance.local_sessions() if session.state in WAITING]
    if unseen := [session for session in waiting if not session.seen]:
        return unseen[0]
    if blocked := [session for session in waiting if session.state == "blocked"]:
        return min(blocked, key=lambda session: tracked.visited if (tracked := glance.tracked(session)) else 0)
    seen = ", but for those that you have seen" if waiting else ""
    raise BlueclawError(f"No conversation on this machine is waiting for you{seen}.")


def named(sessions: list[Session], reference: str) -> Session:
    """Pick a conversation by its id, pid, project, branch or title; else by an end of its id or words of its title."""
    wanted = reference.casefold()

    def is_exactly(session: Session) -> bool:
        project = os.path.basename(session.cwd or "")
        names = (session.session_id, str(session.pid), project, session.branch, f"{project}@{session.branch}")
        return reference in names or wanted == (session.title or "").casefold()

    def has_id(session: Session) -> bool:
        return session.session_id.startswith(reference) or session.session_id.endswith(reference)

    def has_words(session: Session) -> bool:
        return any(wanted in (words or "").casefold() for words in (session.title, session.branch))

    tiers = (list(filter(fits, sessions)) for fits in (is_exactly, has_id, has_words))
    found = next(filter(None, tiers), []) if reference else []
    found = [session for session in found if session.state != "ended"] or found
    if not found:
        raise UsageError(
            f"No conversation has the id, project, branch or title {reference!r}. `blueclaw sessions` lists them."
        )
    if len(found) > 1:
        examples = ", ".join(f"{s.session_id} ({s.title or s.branch or f'pid {s.pid}'})" for s in found[:5])
        raise UsageError(f"{reference!r} fits several conversations: {examples}")
    return found[0]


def go_to(session: Session, glance: Glance) -> str | None:
    """Go to a conversation's terminal and mark it as seen. Where it cannot go there, it returns directions."""
    tracked = glance.tracked(session)
    directions = jump_to(session, tracked.terminal if tracked else Terminal())
    glance.mark_seen(session)
    return directions


def jump_to(session: Session, terminal: Terminal) -> str | None:
    """Bring a terminal to the front, or else return directions to it."""
    where = f"{session.tty or 'no terminal'}, in {session.cwd or 'an unknown folder'}"
    if session.host:
        return f"It is on the host {session.host}: {where}"
    if socket := terminal.variables.get("TMUX", "").rsplit(",", 2)[0]:
        tmux = ["tmux", "-S", socket]
        if pane := _select_pane(tmux, terminal):
            attach = shlex.join([*tmux, "attach", "-t", pane[0]])
            return None if _show_pane(tmux, *pane) else f"It is in tmux, on {where}. Attach with: {attach}"
    return None if _raise_window(terminal) else f"It is on {where}"


def _select_pane(tmux: list[str], terminal: Terminal) -> tuple[str, str] | None:
    """Select the pane by its tty, since a program can inherit the name of a pane that it is not in."""
    for line in (output_of(*tmux, "list-panes", "-a", "-F", "#{pane_id} #{session_id} #{pane_tty}") or "").splitlines():
        pane, session, tty = line.split(" ", 2)
        if tty == terminal.tty if terminal.tty else pane == terminal.variables.get("TMUX_PANE"):
            output_of(*tmux, "select-window", "-t", pane, ";", "select-pane", "-t", pane)
            return pane, session
    return None


def _show_pane(tmux: list[str], pane: str, session: str) -> bool:
    listed = output_of(*tmux, "list-clients", "-F", "#{client_activity} #{session_id} #{client_pid} #{client_name}")
    clients = [line.split(" ", 3) for line in (listed or "").splitlines()]
    if not clients:
        return False
    # From inside tmux, the client that was last typed into is the user's. From outside, one that is there is better.
    inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == tmux[-1]
    *_, pid, name = max(clients, key=lambda client: (not inside and client[1] == session, int(client[0] or 0)))
    output_of(*tmux, "switch-client", "-c", name, "-t", pane)
    if not inside:
        _raise_window(processes.terminal_of(int(pid)))
    return True


def _raise_window(terminal: Terminal) -> bool:
    variables = terminal.variables
    program, pane, window = (variables.get(name, "") for name in ("TERM_PROGRAM", "WEZTERM_PANE", "KITTY_WINDOW_ID"))
    if (
        program in APPLESCRIPTS
        and terminal.tty
        and output_of("osascript", "-e", APPLESCRIPTS[program], terminal.tty) is not None
    ):
        return True
    if program in ("WezTerm", "") and pane.isdecimal():
        socket = {name: value for name, value in variables.items() if name == "WEZTERM_UNIX_SOCKET"}
        done = output_of("wezterm", "cli", "--no-auto-start", "activate-pane", "--pane-id", pane, **socket) is not None
        if done and sys.platform == "darwin":
            output_of("open", "-a", "WezTerm")
        return done
    if window.isdecimal() and program != "vscode":
        focus = ("focus-window", f"--match=id:{window}")
        if address := variables.get("KITTY_LISTEN_ON"):
            return output_of("kitty", "@", f"--to={address}", *focus) is not None
        if os.environ.get("KITTY_WINDOW_ID"):  # through this terminal, where no answer can be waited for
            output_of("kitty", "@", *focus, "--no-response")
    return False
