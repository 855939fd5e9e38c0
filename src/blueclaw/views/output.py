"""Results go to stdout, and notes to stderr."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from blueclaw.views import text

T = TypeVar("T")


def show(data: T, as_json: bool, lines: Callable[[T], Iterable[str]]) -> None:
    """Both forms come from the same data."""
    if as_json:
        show_json(data)
    else:
        show_lines(lines(data))


def show_json(data: Any, indent: int = 2) -> None:
    click.echo(text.as_json(data, indent).encode())


def show_lines(lines: Iterable[str]) -> None:
    click.echo("".join(f"{line}\n" for line in lines), nl=False)


def write_result(content: str, file: Path | None) -> None:
    if file:
        file.write_bytes(content.encode())
        note(f"Wrote {file}.")
    else:
        click.echo(content.encode(), nl=False)


def note(message: str, style: str = "") -> None:
    click.echo(text.paint(text.safe(message), style), err=True)


def warn(message: str) -> None:
    note(f"Warning: {message}", "yellow")


def leave(status: int) -> NoReturn:
    raise click.exceptions.Exit(status)
