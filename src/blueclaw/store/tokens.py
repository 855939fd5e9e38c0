"""Named tokens for the server. Only their hashes are kept."""

import hashlib
import os
import re
from typing import Any, Literal, get_args

from msgspec import Struct

from blueclaw.errors import UsageError
from blueclaw.record.clock import now
from blueclaw.store import journal
from blueclaw.store.database import Database

Role = Literal["ingest", "read", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
PREFIX = "bct_"  # lets redaction, and secret scanners, know one by sight
NAME = re.compile(r"\w[\w .@+-]{0,99}")
COLUMNS = "name, owner, roles, created, revoked"


class Token(Struct, frozen=True):
    """What the holder of a secret may do."""

    name: str
    owner: str  # of the runs that it sends
    roles: tuple[Role, ...]
    created: int = 0
    revoked: int | None = None

    def allows(self, role: Role) -> bool:
        """Whether it has this role. An admin has all."""
        return role in self.roles or "admin" in self.roles


def create(db: Database, name: str, roles: list[Role], owner: str | None, who: str) -> tuple[Token, str]:
    """Returns the token and its secret, which cannot be had again."""
    for text in (name, owner or name):
        if not NAME.fullmatch(text):
            raise UsageError(f"{text!r} is not a name: use up to 100 letters, digits, spaces and . @ + - _")
    token = Token(name, owner or name, tuple(role for role in ROLES if role in roles), now())
    secret = PREFIX + os.urandom(24).hex()
    with db.transaction():
        if db.value("SELECT 1 FROM tokens WHERE name = ? AND revoked IS NULL", (name,)):
            raise UsageError(f"There is a token named {name!r} already. Revoke it, or choose another name.")
        row = (_digest(secret), name, token.owner, " ".join(token.roles), token.created, None)
        db.add("tokens", f"digest, {COLUMNS}", [row])
        journal.write(db, who, "token.create", name, roles=token.roles, owner=token.owner)
    return token, secret


def revoke(db: Database, name: str, who: str) -> None:
    """Stop the token with this name from working."""
    with db.transaction():
        sql = "UPDATE tokens SET revoked = ? WHERE name = ? AND revoked IS NULL RETURNING name"
        if not (NAME.fullmatch(name) and db.rows(sql, (now(), name))):
            raise UsageError(f"No token in use is named {name!r}. `blueclaw token list` shows them.")
        journal.write(db, who, "token.revoke", name)


def listed(db: Database) -> list[Token]:
    """Every token, revoked ones too, oldest first."""
    return [_token(*row) for row in db.rows(f"SELECT {COLUMNS} FROM tokens ORDER BY created")]


def holder_of(db: Database, secret: str) -> Token | None:
    """The token in use that has this secret."""
    rows = db.rows(f"SELECT {COLUMNS} FROM tokens WHERE digest = ? AND revoked IS NULL", (_digest(secret),))
    return _token(*rows[0]) if rows else None


def _token(name: str, owner: str, roles: Any, created: int, revoked: int | None) -> Token:
    return Token(name, owner, tuple(roles.split()), created, revoked)


def _digest(secret: str) -> bytes:
    """A secret has 192 random bits, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
