"""A sound and a notification, through the system's own programs."""

import html
import os
import subprocess
import sys
from contextlib import suppress

TIMEOUT_SECONDS = 10
NOTIFICATION = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"
# On macOS, and in the freedesktop.org theme.
SOUNDS = {
    "blocked": ("Funk", "dialog-warning"),
    "asking": ("Funk", "dialog-question"),
    "responded": ("Glass", "complete"),
}
TROUBLE = ("Basso", "dialog-error")


def play_sound(state: str) -> bool:
    """Play the sound for a state, and say whether that worked."""
    apple, name = SOUNDS.get(state, TROUBLE)
    file = f"/usr/share/sounds/freedesktop/stereo/{name}.oga"
    players = [["afplay", f"/System/Library/Sounds/{apple}.aiff"], ["canberra-gtk-play", "--id", name]]
    return any(map(_succeeds, [*players, ["pw-play", file], ["paplay", file]]))


def notify(title: str, body: str) -> bool:
    """Show a notification, and say whether that worked."""
    if sys.platform == "darwin":
        return _succeeds(["osascript", "-e", NOTIFICATION, "--", title, body])
    plain = html.escape(body, quote=False).replace("\\", "\\\\")  # or it is read as markup
    return _succeeds(["notify-send", "--app-name=blueclaw", "--", title, plain])


def output_of(*command: str, **variables: str) -> str | None:
    """Run a program, and return what it printed, or None if it is missing or fails."""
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


def _succeeds(command: list[str]) -> bool:
    return output_of(*command) is not None
