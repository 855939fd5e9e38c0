"""`blueclaw jump`."""

import click

from blueclaw.cli.sessions import open_glance
from blueclaw.glance.jump import go_to, named, next_waiting
from blueclaw.views import text
from blueclaw.views.output import show_lines


@click.command()
@click.argument("words", metavar="[NAME]", nargs=-1)
def jump(words: tuple[str, ...]) -> None:
    """Go to a conversation's terminal: by default the next that waits for you, blocked ones first.

    NAME is its project, its branch, words of its title, its pid, or either end of its id.

    \b
    Examples:
      blueclaw jump
      blueclaw jump fix-login
    """
    glance = open_glance()
    session = named(glance.sessions(), " ".join(words)) if words else next_waiting(glance)
    if directions := go_to(session, glance):
        show_lines([text.safe(directions)])
