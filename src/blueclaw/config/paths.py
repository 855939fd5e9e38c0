"""Where blueclaw keeps things, and the folders in which it looks for settings."""

import os
from pathlib import Path

from blueclaw.home import data_home as data_home

CONFIG_FILE = "blueclaw.yaml"
ENV_FILE = ".env"
MCP_FILE = ".mcp.json"
DEFAULT_WORKSPACE = "~/blueclaw/workspace"


def user_config_home() -> Path:
    """Return the folder in which programs keep the user's settings: `~/.config`, on macOS too."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def user_folder() -> Path:
    """Return the folder of the blueclaw.yaml and .env that apply in every project."""
    return user_config_home() / "blueclaw"


def resolved(path: str, base: Path) -> Path:
    """Return a path from a config file, with `~` and links followed."""
    return Path(os.path.realpath(base / os.path.expanduser(path)))


def search_folders(folder: Path | None = None) -> list[Path]:
    """List a folder and its parents, up to the root of its git repository.

    The list stops short of the home folder, and of a folder in which another user could have put files.
    """
    start = (folder or Path.cwd()).resolve()
    home, found = resolved("~", start), [start]
    for parent in start.parents:
        if _is_repository(found[-1]) or home.is_relative_to(parent) or _is_shared(parent, found[-1]):
            break
        found.append(parent)
    return found


def repository_root(folder: Path) -> Path | None:
    """Return the root of the git checkout that holds a folder. The home folder does not count as one."""
    top = search_folders(folder)[-1]
    return top if _is_repository(top) and not resolved("~", top).is_relative_to(top) else None


def find_project(folder: Path | None = None) -> Path:
    """Return the nearest folder with a blueclaw.yaml, or else the repository's root, or else the folder itself."""
    folders = search_folders(folder)
    for candidate in folders:
        if os.path.exists(candidate / CONFIG_FILE):
            return candidate
    return repository_root(folders[-1]) or folders[0]


def config_files(folder: Path | None = None) -> list[Path]:
    """List the config files that apply in a folder: the user's, then the project's."""
    return [path for own in (user_folder(), find_project(folder)) if os.path.exists(path := own / CONFIG_FILE)]


def env_files(folder: Path | None = None) -> list[Path]:
    """List the .env files that apply in a folder: the user's first, and the nearest last."""
    folders = [user_folder(), *reversed(search_folders(folder))]
    # A virtual environment may have this name.
    return [path for own in folders if os.path.isfile(path := own / ENV_FILE)]


def _is_repository(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.exists(folder / ".git" / "HEAD")


def _is_shared(folder: Path, child: Path) -> bool:
    try:
        status = folder.stat()
        is_like_tmp = status.st_mode & 0o1002 == 0o1002
        return is_like_tmp or status.st_uid not in (os.getuid(), child.stat().st_uid)
    except OSError:
        return True
