"""Tokens, the kill switch and the audit log."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from blueclaw.record.clock import iso
from blueclaw.record.messages import Json
from blueclaw.views import text


def token_shape(token: Any) -> Json:
    return asdict(token) | {"created": iso(token.created), "revoked": iso(token.revoked)}


def token_lines(tokens: list[Json]) -> Iterator[str]:
    rows = [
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


def entry_shape(entry: Any) -> Json:
    return {"time": iso(entry.at), "who": entry.who, "action": entry.action, "subject": entry.subject, **entry.detail}


def entry_lines(entries: list[Json]) -> Iterator[str]:
    def detail(entry: Json) -> str:
        return text.joined([entry["subject"], ", ".join(entry.get("roles", ())), entry.get("reason")])

    rows = [[text.local_time(entry["time"]), entry["who"], entry["action"], detail(entry)] for entry in entries]
    return text.table(["When", "Who", "Action", "What"], rows, "lllf")
