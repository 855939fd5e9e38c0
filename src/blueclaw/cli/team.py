"""`blueclaw token` and `blueclaw audit-log`."""

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option, limit_option
from blueclaw.store import journal, tokens
from blueclaw.store.people import this_user
from blueclaw.views.output import note, show
from blueclaw.views.team import action_lines, action_shape, token_lines, token_shape


@click.group()
def token() -> None:
    """Manage the named tokens that this store's servers accept.

    \b
    Example:
      blueclaw token create ci --role ingest
    """


@token.command()
@click.argument("name")
@click.option(
    "-r",
    "--role",
    "roles",
    type=click.Choice(tokens.ROLES, case_sensitive=False),
    multiple=True,
    default=["ingest"],
    show_default=True,
    help="What it may do; repeat for several.",
)
@click.option("--owner", metavar="NAME", help="Who owns the runs that it sends. By default, its own name.")
@json_option
def create(name: str, roles: tuple[tokens.Role, ...], owner: str | None, as_json: bool) -> None:
    """Make a token, and print it this once.

    \b
    Example:
      blueclaw token create laptop-7 --role ingest --role read --owner payments
    """
    made, secret = tokens.create(open_store(current=False).db, name, [*roles], owner, this_user())
    show(token_shape(made, secret), as_json, lambda _: [secret])
    note("Only its hash is kept, so copy it now.", "dim")


@token.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List tokens, without their secrets.

    \b
    Example:
      blueclaw token list
    """
    if (listed := [token_shape(each) for each in tokens.listed(open_store(current=False).db)]) or as_json:
        show(listed, as_json, token_lines)
    else:
        note("There are no tokens. `blueclaw token create NAME` makes one.")


@token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Stop a token, on every server at once. Its runs stay.

    \b
    Example:
      blueclaw token revoke laptop-7
    """
    tokens.revoke(open_store(current=False).db, name, this_user())
    note(f"Revoked {name}.")


@click.command("audit-log")
@limit_option(50)
@json_option
def audit_log(limit: int, as_json: bool) -> None:
    """List purges, token changes and uses of the kill switch, newest first.

    \b
    Example:
      blueclaw audit-log -n 10
    """
    if (actions := [action_shape(each) for each in journal.entries(open_store(current=False).db, limit)]) or as_json:
        show(actions, as_json, action_lines)
    else:
        note("The audit log is empty.")
