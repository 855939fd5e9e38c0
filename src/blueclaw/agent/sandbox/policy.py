"""What a sandboxed command may see and change, whichever sandbox enforces it."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.sandbox.user_settings import GRADLE_HOME, copy_git_settings, copy_index_settings
from blueclaw.agent.workspace import Workspace
from blueclaw.config.paths import resolved
from blueclaw.config.schema import SandboxConfig

SYSTEM = (
    "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /snap /home/linuxbrew/.linuxbrew "
    "/run/current-system /var/cache/fontconfig /sys/devices/system/cpu "
    "/System /Library /Applications/Xcode.app /private/var/db/timezone /private/var/select "
    "/private/var/db/xcode_select_link /private/var/db/dyld"
).split()
SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private".split()
# Under the home folder, unless the variable says otherwise. The tool needs that to find the folder without $HOME.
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
    "Library/Java/JavaVirtualMachines": None,
    "go/pkg/mod": "GOMODCACHE",
}
PASSED_VARIABLES = "PATH LANG LC_ALL LC_CTYPE TZ USER LOGNAME VIRTUAL_ENV JAVA_HOME DEVELOPER_DIR".split()
GIT_VARIABLES = "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL".split()
NETWORK_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class Policy(Struct, frozen=True, kw_only=True):
    """Where paths nest, the deeper one decides."""

    workspace: Path
    cwd: Path
    temp: Path
    environment: dict[str, str]
    readable: tuple[Path, ...]  # the system, toolchains and grants
    viewable: tuple[Path, ...] = ()  # the user's own work, where it may be read but not changed
    writable: tuple[Path, ...]
    hidden: tuple[Path, ...]
    frozen: tuple[Path, ...] = ()  # read-only, inside what is writable
    shown_env_files: tuple[Path, ...] | None = None  # the .env files that are not hidden; None if none ever is
    network: bool = False
    loopback: int | None = None  # a descriptor for the private network that background commands are in
    inodes: tuple[int, ...] = ()  # of the guarded files: a guard is lost when the user's editor replaces one
    always_reported: tuple[str, ...] = ()  # folders in which writes are reported despite their names
    end_mark: Path | None = None

    def pinned(self) -> list[Path]:
        """List the folders that must not be renamed, or a guarded path would slip out from under its guard."""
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
    """Return all that stays the same from one command to the next, and fill the sandbox's home folder."""
    home, project = Path.home().resolve(), workspace.project
    granted = [resolved(path, project) for path in config.read]
    writable = [*workspace.writable(), *(resolved(path, project) for path in config.write)]
    viewable = [workspace.top] if workspace.top not in writable else []
    for_git, git_variables = copy_git_settings(temp, workspace)
    toolchains, toolchain_variables = _toolchains(home)
    found = [*_on_path(), *toolchains, *for_git, *_xcode()]
    found = [path for path in found if not any(own.is_relative_to(path) for own in (home, project))]
    readable = {*map(Path, SYSTEM), *found, *granted}
    readable = {path for path in readable if not any(path.is_relative_to(root) for root in (*writable, *viewable))}
    private = [own for own in (home, project) if own != Path("/") and own not in granted]
    # The user's own folders may lie under a system folder, as /opt/app does.
    exposed = [own for own in private if any(Path(system) in own.parents for system in SYSTEM)]
    exposed = [own for own in exposed if not any(own.is_relative_to(root) for root in (*writable, *viewable))]
    environment = copy_index_settings(temp) | git_variables | toolchain_variables | _variables(config, temp, home)
    if workspace.copy_of:  # a virtual environment that is active in the original
        for name in ("PATH", "VIRTUAL_ENV") & environment.keys():
            environment[name] = environment[name].replace(f"{workspace.copy_of}/", f"{workspace.root}/")
    return Policy(
        workspace=workspace.root,
        cwd=workspace.cwd,
        temp=temp,
        environment=environment,
        readable=tuple(sorted(path for path in readable if os.path.exists(path))),
        viewable=tuple(viewable),
        always_reported=tuple(workspace.tracked_despite_name()[:500]),
        writable=tuple(path for path in writable if path.exists()),
        hidden=tuple(path for path in (*map(Path, SYSTEM_SECRETS), *exposed) if os.access(path, os.R_OK)),
    )


def with_guards(base: Policy, workspace: Workspace, read_only: bool) -> Policy:
    """Return the policy for a command that starts now: the base, with the files that are guarded at this moment."""
    secret, shown_env_files = workspace.env_files()
    writable = () if read_only else base.writable
    within = tuple(f"{root}/" for root in writable)
    wanted = [path for path in workspace.frozen() if str(path).startswith(within)]
    for hooks in (path for path in wanted if path.name == "hooks" and not os.path.exists(path)):
        if (hooks.parent / "HEAD").exists():
            with suppress(OSError):  # no mount can guard a folder that does not exist
                hooks.mkdir()
    hidden, frozen = inodes_of(workspace.hidden(secret)), inodes_of(wanted)
    folders = inodes_of([base.workspace, base.cwd])
    return replace(
        base,
        cwd=base.cwd if base.cwd.is_dir() else base.workspace,
        readable=(*base.readable, *workspace.also_readable),
        viewable=(*base.viewable, *base.writable) if read_only else base.viewable,
        writable=writable,
        hidden=(*base.hidden, *hidden),
        frozen=tuple(frozen),
        shown_env_files=None if workspace.is_scratch else tuple(shown_env_files),
        inodes=tuple((folders | hidden | frozen).values()),
    )


def inodes_of(paths: Iterable[Path]) -> dict[Path, int]:
    """Return the inode of each of these paths that exists."""
    inodes = {}
    for path in paths:
        with suppress(OSError):
            inodes[path] = os.stat(path).st_ino
    return inodes


def home_variables(folder: Path) -> dict[str, str]:
    """Return the variables that make a folder a command's home and temp folder. Java's tools pass over `HOME`."""
    for_java = {"MAVEN_OPTS": f"-Duser.home={folder}", "GRADLE_USER_HOME": str(folder / GRADLE_HOME)}
    return {"HOME": str(folder), "TMPDIR": str(folder), **for_java}


def _toolchains(home: Path) -> tuple[list[Path], dict[str, str]]:
    """Return the folders of the installed toolchains, and the variables that name them."""
    folders, variables = [], {}
    for name, variable in TOOLCHAINS.items():
        folder = home / (os.environ.get(variable or "") or name)
        if folder.is_dir():
            folders.append(folder)
            if variable:
                variables[variable] = str(folder)
    return folders, variables


def _variables(config: SandboxConfig, temp: Path, home: Path) -> dict[str, str]:
    names = (*PASSED_VARIABLES, *NETWORK_VARIABLES, *GIT_VARIABLES, *config.env)
    variables = {name: os.environ[name] for name in names if name in os.environ}
    variables |= home_variables(temp) | {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}
    variables["PYTHONUSERBASE"] = str(home / ".local")
    if sys.platform == "darwin":  # Apple's shims for git and python3, and Java, pass over TMPDIR
        variables |= {"xcrun_db": str(temp / "xcrun_db"), "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={temp}"}
    return variables


def _xcode() -> list[Path]:
    """List the Xcode that Apple's shims lead to, whatever it is called and wherever it is."""
    chosen = os.environ.get("DEVELOPER_DIR"), "/var/db/xcode_select_link", "/var/select/developer_dir"
    folders = [Path(path).resolve() for path in chosen if path and os.path.exists(path)]
    return [next((bundle for bundle in folder.parents if bundle.suffix == ".app"), folder) for folder in folders]


def _on_path() -> set[Path]:
    """List the folders on PATH, each with its whole installation where it is plainly part of one."""
    folders = {Path(sys.base_prefix)}
    for entry in os.environ.get("PATH", "").split(os.pathsep):
        if os.path.isabs(entry) and os.path.isdir(entry):
            folder = Path(entry)
            installed = any(
                os.path.exists(folder.parent / mark) for mark in ("pyvenv.cfg", "conda-meta", "lib/node_modules")
            )
            folders.add(folder.parent if installed and folder.parent.name != ".local" else folder)
    return folders | {path.resolve() for path in folders}
