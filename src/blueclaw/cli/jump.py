"""`blueclaw jump`."""

import click

from blueclaw.cli.sessions import open_board
from blueclaw.glance.jump import chosen, jump_to
from blueclaw.views import text
from blueclaw.views.output import show_lines


@click.command()
@click.argument("reference", metavar="[ID]", required=False)
def jump(reference: str | None) -> None:
    """Go to a conversation's terminal, by default that of the one that has waited longest.

    ID is either end of a conversation's id, its pid, or its project's name.

    \b
    Example:
      blueclaw jump
    """
    board = open_board()
    session = chosen(board.sessions(), reference)
    if directions := jump_to(session, board.place_of(session)):
        show_lines([text.safe(directions)])
