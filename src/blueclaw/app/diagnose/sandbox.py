"""Tries the sandbox, and the user's real tools in it."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from blueclaw.agent.sandbox.sandbox import Sandbox
from blueclaw.agent.stop import Stop
from blueclaw.agent.workarea import open_workspace
from blueclaw.app.diagnose.diagnosis import Diagnosis
from blueclaw.config.paths import CONFIG_FILE
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError

SECONDS = 30
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
INSTALL_FIX = "Install bubblewrap, as in: sudo apt install bubblewrap"
NAMESPACES_FIX = (
    "Allow unprivileged user namespaces: see the sysctls user.max_user_namespaces and "
    "kernel.unprivileged_userns_clone. In a container, that is a matter for its seccomp profile."
)
APPARMOR_FIX = (
    "AppArmor stops bubblewrap here. Load Ubuntu's profile for it: sudo apt install bubblewrap apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
# Each is tried if it is installed, and writes nothing outside the sandbox's temp folder.
TRIALS = {
    "git": 'git init -q "$TMPDIR/trial" && git -C "$TMPDIR/trial" status --short',
    "python3": "python3 -B -c 'import os, ssl, tempfile; tempfile.TemporaryFile(); os.getcwd()'",
    "node": 'node -e \'require("fs").mkdtempSync(require("os").tmpdir() + "/trial")\'',
    "java": "java -version",
    "go": "GOTOOLCHAIN=local go version",
    "cargo": "cargo --version",
}


def check_sandbox(settings: Settings) -> Iterator[Diagnosis]:
    """Start the sandbox on the workspace, and run in it each common tool that works outside it."""
    with tempfile.TemporaryDirectory() as spare:
        try:
            root = settings.workspace()
            workspace = open_workspace(settings, root if root.exists() else Path(spare).resolve())
        except UsageError as error:
            yield Diagnosis("workspace", False, str(error), f"Change workspace.path in {CONFIG_FILE}.")
            return
        with closing(workspace), closing(Sandbox(workspace, settings.config.sandbox)) as sandbox:
            if not sandbox.launcher.complete:
                yield _no_sandbox(sandbox.problems, settings)
                return
            trials = {"bash": "true"} | {name: command for name, command in TRIALS.items() if _is_installed(name)}
            if workspace.repository and "git" in trials:
                trials["git"] += " && git --no-optional-locks status --short -uno >/dev/null"
            results = {name: sandbox.run(command, SECONDS, Stop()) for name, command in trials.items()}
    working = [name for name, finished in results.items() if finished.exit_code == 0]
    if working:
        yield Diagnosis("sandbox", True, f"{sandbox.launcher.name} runs {', '.join(working)}")
    for name, finished in results.items():
        if finished.exit_code:
            said = " ".join(finished.output.split())[-300:] or "it gave no reason"
            fix = f"If it works outside, add the folders that it needs to sandbox.read in {CONFIG_FILE}."
            yield Diagnosis("sandbox", False, f"{name} fails in the sandbox: {said}", fix)


def _is_installed(name: str) -> bool:
    """Say whether a program is on PATH. On macOS, /usr/bin/java is there without any Java."""
    found = shutil.which(name)
    if sys.platform == "darwin" and found == "/usr/bin/java":
        return any(Path("/Library/Java/JavaVirtualMachines").glob("*"))
    return found is not None


def _no_sandbox(problems: dict[str, str], settings: Settings) -> Diagnosis:
    reasons = "; ".join(f"{name}: {why}" for name, why in problems.items())
    fix = f"Remove sandbox.kind from {CONFIG_FILE}."
    if "bubblewrap" in problems:
        fix = NAMESPACES_FIX if shutil.which("bwrap") else INSTALL_FIX
        with suppress(OSError):
            if APPARMOR_SWITCH.read_text().strip() == "1":
                fix = APPARMOR_FIX
    elif "seatbelt" in problems:
        fix = "Start blueclaw outside any other sandbox: macOS does not nest them."
    reasons = reasons or f"sandbox.kind is {settings.config.sandbox.kind}"
    return Diagnosis("sandbox", False, f"No full sandbox works here, so every command needs approval ({reasons}).", fix)
