"""Writes into a workspace that an agent or a fixture has filled, and so may hold links to anywhere."""

from pathlib import Path

from blueclaw.agent.sandbox.temp import remove_tree


def write_inside(root: Path, name: str, content: bytes, mode: int | None = None) -> None:
    """Writes a file below `root` in place of whatever is there. No link on its way is followed."""
    path = root / name
    if mode is None and path.is_file() and not path.is_symlink():
        mode = path.stat().st_mode
    remove_inside(root, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if mode is not None:
        path.chmod(mode & 0o777)


def remove_inside(root: Path, name: str) -> None:
    """Removes the path, or the first link or file that stands where one of its folders should."""
    path = root
    for part in Path(name).parts:
        path /= part
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
            return
    remove_tree(path)
