"""Results go to stdout, and notes to stderr."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from blueclaw.views import text

T = TypeVar("T")


def show(data: T, as_json: bool, lines: Callable[[T], Iterable[str]]) -> None:
    """Print data as JSON, or as the lines that `lines` makes of it."""
    if as_json:
        show_json(data)
    else:
        show_lines(lines(data))


def show_json(data: Any, indent: int = 2) -> None:
    """Print data as JSON."""
    click.echo(text.as_json(data, indent).encode())


def show_lines(lines: Iterable[str]) -> None:
    """Print lines that are safe already."""
    click.echo("".join(f"{line}\n" for line in lines), nl=False)


def write_result(content: str, file: Path | None) -> None:
    """Write a result to a file, or else print it."""
    if file:
        file.write_bytes(content.encode())
        note(f"Wrote {file}.")
    else:
        click.echo(content.encode(), nl=False)


def note(message: str, style: str = "") -> None:
    """Print any text on stderr, made safe."""
    click.echo(text.paint(text.safe(message), style), err=True)


def warn(message: str) -> None:
    """Print a warning on stderr."""
    note(f"Warning: {message}", "yellow")


def leave(status: int) -> NoReturn:
    """End the command with this exit status."""
    raise click.exceptions.Exit(status)
