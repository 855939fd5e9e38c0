"""Tokens and the audit log."""

from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict, cast

from msgspec.structs import asdict

from blueclaw.record.clock import iso
from blueclaw.views import text


class TokenShape(TypedDict):
    """A named token. Its secret is there only when it has just been made."""

    name: str
    owner: str
    roles: list[str]
    created: str
    revoked: str | None
    token: NotRequired[str]


class ActionShape(TypedDict):
    """One line of the audit log."""

    time: str
    who: str
    action: str
    subject: str
    roles: NotRequired[list[str]]
    reason: NotRequired[str | None]
    run_ids: NotRequired[list[str]]


def token_shape(token: Any, secret: str | None = None) -> TokenShape:
    """Shape one of the store's tokens."""
    shape = asdict(token) | {"created": iso(token.created), "revoked": iso(token.revoked)}
    return cast(TokenShape, shape | {"token": secret} if secret else shape)


def token_lines(tokens: list[TokenShape]) -> Iterator[str]:
    """Draw tokens as a table."""
    rows: list[list[str | tuple[str, str]]] = [
        [
            token["name"],
            token["owner"],
            ", ".join(token["roles"]),
            text.local_time(token["created"]),
            (f"revoked {text.local_time(token['revoked'])}", "dim") if token["revoked"] else ("in use", "green"),
        ]
        for token in tokens
    ]
    return text.table(["Name", "Owner", "Roles", "Created", "State"], rows, "fllll")


def action_shape(logged: Any) -> ActionShape:
    """Shape one line of the store's audit log."""
    shape = {"time": iso(logged.at), "who": logged.who, "action": logged.action, "subject": logged.subject}
    return cast(ActionShape, shape | logged.detail)


def action_lines(actions: list[ActionShape]) -> Iterator[str]:
    """Draw the audit log as a table."""

    def detail(action: ActionShape) -> str:
        return text.joined([action["subject"], ", ".join(action.get("roles", ())), action.get("reason")])

    rows = [[text.local_time(action["time"]), action["who"], action["action"], detail(action)] for action in actions]
    return text.table(["When", "Who", "Action", "What"], rows, "lllf")
