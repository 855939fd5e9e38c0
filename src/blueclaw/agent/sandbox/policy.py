"""What a sandboxed command may see and change, whichever sandbox enforces it."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.workspace import Workspace
from blueclaw.config.paths import resolved
from blueclaw.config.schema import SandboxConfig

SYSTEM = (
    "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /snap /home/linuxbrew/.linuxbrew "
    "/run/current-system /var/cache/fontconfig /sys/devices/system/cpu "
    "/System /Library /Applications/Xcode.app /private/var/db/timezone /private/var/select"
).split()
SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private".split()
# Under the home folder. Where a variable is named, the tool needs it to find the folder without $HOME.
TOOLCHAINS = {
    ".pyenv": "PYENV_ROOT",
    ".rbenv": "RBENV_ROOT",
    ".rustup": "RUSTUP_HOME",
    ".asdf": "ASDF_DATA_DIR",
    ".local/share/mise": "MISE_DATA_DIR",
    ".volta": "VOLTA_HOME",
    ".nvm/versions": None,
    ".sdkman/candidates": None,
    ".local/share/uv/python": None,
    ".local/share/uv/tools": None,
    ".local/share/pipx/venvs": None,
    ".local/pipx/venvs": None,
    ".local/lib": None,
    "go/pkg/mod": "GOMODCACHE",
}
PASSED_VARIABLES = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "VIRTUAL_ENV", "JAVA_HOME")
NETWORK_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class Policy(Struct, frozen=True):
    """Where paths nest, the deeper one decides."""

    workspace: Path
    temp: Path
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    hidden: tuple[Path, ...]
    frozen: tuple[Path, ...]
    environment: dict[str, str]
    network: bool = False

    def pinned(self) -> list[Path]:
        """Folders that must not be renamed, or a guarded path would slip out from under its guard."""
        return sorted(
            {
                folder
                for path in (*self.hidden, *self.frozen)
                for root in self.writable
                for folder in path.parents
                if root in folder.parents
            }
        )


def base_policy(workspace: Workspace, config: SandboxConfig, temp: Path) -> Policy:
    """Everything that stays the same from one command to the next."""
    home, project = Path.home().resolve(), workspace.project
    granted = [resolved(path, project) for path in config.read]
    writable = [workspace.root, *(resolved(path, project) for path in config.write)]
    toolchains = [home / name for name in TOOLCHAINS if (home / name).is_dir()]
    found = [path for path in _on_path() if not any(own.is_relative_to(path) for own in (home, project))]
    readable = {*map(Path, SYSTEM), *toolchains, *found, *granted}
    readable = {path for path in readable if not any(path.is_relative_to(root) for root in writable)}
    private = [own for own in (home, project) if own != Path("/") and own not in (*granted, *writable)]
    # The user's own folders may lie under a system folder, as /opt/app does.
    exposed = [own for own in private if any(Path(system) in own.parents for system in SYSTEM)]
    exposed = [own for own in exposed if not any(own.is_relative_to(root) for root in writable)]
    environment = {
        name: os.environ[name] for name in (*PASSED_VARIABLES, *NETWORK_VARIABLES, *config.env) if name in os.environ
    }
    environment |= {
        variable: str(home / name) for name, variable in TOOLCHAINS.items() if variable and home / name in toolchains
    }
    environment |= {"HOME": str(temp), "TMPDIR": str(temp), "TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}
    environment["PYTHONUSERBASE"] = str(home / ".local")
    return Policy(
        workspace=workspace.root,
        temp=temp,
        readable=tuple(sorted(path for path in readable if os.path.exists(path))),
        writable=tuple(path for path in writable if path.exists()),
        hidden=tuple(path for path in (*map(Path, SYSTEM_SECRETS), *exposed) if os.access(path, os.R_OK)),
        frozen=(),
        environment=environment,
    )


def set_up_git(temp: Path, workspace: Workspace) -> None:
    """Commits need a name and address; the rest of the user's git config may hold secrets."""
    with suppress(OSError):
        # `git add -A` would fail on a hidden file, so git is told to pass over them.
        hidden = [path.relative_to(workspace.root) for path in workspace.hidden() if workspace.root in path.parents]
        (temp / ".config/git").mkdir(parents=True)
        (temp / ".config/git/ignore").write_bytes(b"".join(os.fsencode(f"/{path}\n") for path in hidden))
        query = ["git", "config", "--global", "--get-regexp", r"^user\.(name|email)$"]
        lines = subprocess.run(query, capture_output=True, text=True, errors="replace", check=False).stdout.splitlines()
        entries = (line.removeprefix("user.").replace("\\", "").replace('"', "").partition(" ") for line in lines)
        (temp / ".gitconfig").write_text("[user]\n" + "".join(f'{key} = "{value}"\n' for key, _, value in entries))


def _on_path() -> set[Path]:
    """The folders on PATH, each with its whole installation where it is plainly part of one."""
    folders = {Path(sys.base_prefix)}
    for entry in os.environ.get("PATH", "").split(os.pathsep):
        if os.path.isabs(entry) and os.path.isdir(entry):
            folder = Path(entry)
            installed = any(
                os.path.exists(folder.parent / mark) for mark in ("pyvenv.cfg", "conda-meta", "lib/node_modules")
            )
            folders.add(folder.parent if installed and folder.parent.name != ".local" else folder)
    return folders | {path.resolve() for path in folders}
