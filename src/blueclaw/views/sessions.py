"""Running conversations: as JSON, a table, and one line of indicators."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from blueclaw.record import clock
from blueclaw.record.messages import Json
from blueclaw.record.session import Session
from blueclaw.views import text


class Indicator(NamedTuple):
    sign: str
    style: str


INDICATORS = {
    "blocked": Indicator("▲", "yellow"),
    "failed": Indicator("✗", "red"),
    "dead": Indicator("†", "red"),
    "responded": Indicator("■", "green"),
    "stale": Indicator("◆", "dim"),
    "unknown": Indicator("?", "dim"),
    "working": Indicator("●", "cyan"),
    "idle": Indicator("○", "dim"),
    "ended": Indicator("-", "dim"),
    "looping": Indicator("↻", "red"),
    "doubted": Indicator("!", "red"),
}
COLUMNS = {"": "l", "id": "l", "project": "l", "agent": "l", "state": "l", "for": "r", "cost": "r", "ctx": "r"}
ID_LENGTH, NAME_LENGTH, ROOM_FOR_AGENTS = 8, 24, 110
FALSE_CLAIMS = {"contradicted", "unsupported"}


def look_of(session: Session) -> str:
    """The state, unless the audit says that it would mislead."""
    if session.state == "working" and "loop" in session.alarms:
        return "looping"
    return "doubted" if session.state == "responded" and FALSE_CLAIMS & session.alarms.keys() else session.state


def session_shape(session: Session) -> Json:
    return {
        "session_id": session.session_id,
        "agent": session.agent,
        "state": session.state,
        "detail": _doing(session),
        "cwd": session.cwd,
        "pid": session.pid,
        "since": clock.iso(session.since),
        "project": _project(session),
        "host": session.host,
        "tty": session.tty,
        "indicator": look_of(session),
        "alarms": session.alarms,
        "tool": session.tool,
        "tool_since": clock.iso(session.tool_since),
        "goal": session.goal,
        "model_id": session.model_id,
        "total_cost": session.cost,
        "known_cost": session.known_cost,
        "counting": session.counting,
        "context_tokens": session.context_tokens,
        "context_window": session.context_window,
        "context_share": _context_share(session),
    }


def elapsed(since: int, now: int) -> str:
    seconds = max(0, now - since) // clock.SECOND
    hours, minutes = divmod(seconds // 60, 60)
    if not hours:
        return f"{minutes}m" if minutes else f"{seconds}s"
    return f"{hours}h{minutes:02}m" if hours < 48 else f"{hours // 24}d"


def short_id(session: Session) -> str:
    """blueclaw's ids and Codex's begin with the time, so their ends tell them apart."""
    return session.session_id[:ID_LENGTH] if session.agent == "claude-code" else session.session_id[-ID_LENGTH:]


def name_of(session: Session) -> str:
    project = _project(session) or short_id(session)
    return f"{session.host}:{project}" if session.host else project


def session_lines(sessions: list[Session], now: int) -> Iterator[str]:
    columns = {name: way for name, way in COLUMNS.items() if name != "agent" or text.width() >= ROOM_FOR_AGENTS}
    rows = [[*map(_cells(session, now).__getitem__, columns), _detail(session, now)] for session in sessions]
    return text.table([*columns, "detail"], rows, "".join(columns.values()) + "f")


def about_lines(session: Session) -> list[str]:
    """What a row has no room for."""
    tokens = session.context_tokens
    window = f" of {text.brief(session.context_window)}" if session.context_window else ""
    facts = [session.cwd, session.agent, session.model_id, f"{text.brief(tokens)}{window} tokens" if tokens else None]
    lines = [
        text.joined([*facts, session.tty]),
        f"> {session.goal}" * bool(session.goal),
        _marks(session) + _doing(session),
    ]
    return [text.fit(line, text.width()) for line in lines]


def announcement(session: Session) -> tuple[str, str]:
    """A title and a body."""
    doubted = look_of(session) == "doubted"
    title = f"{text.fit(name_of(session), 60)}: {session.state}{', but the record does not bear it out' * doubted}"
    return title, text.fit(_detail(session, session.since), 200)


def tooltip(session: Session) -> str:
    return text.fit(
        text.joined([f"{name_of(session)}: {_state_word(session)}", _marks(session) + _doing(session)]), 120
    )


def indicator_line(sessions: list[Session], dialect: str) -> str:
    """Holds nothing from a conversation, so a status bar or a prompt has nothing to misread."""
    return " ".join(_painted(INDICATORS[look_of(s)], dialect) for s in sessions if s.state != "ended")


def _painted(indicator: Indicator, dialect: str) -> str:
    sign, style = indicator
    if dialect == "tmux":
        return f"#[{style if style == 'dim' else f'fg={style}'}]{sign}#[default]"
    before, _, after = text.paint(sign, style).partition(sign)
    # A shell must be told which characters of its prompt take no room.
    hidden = {"bash": "\001{}\002", "zsh": "%{{{}%}}"}.get(dialect, "{}")
    return hidden.format(before) + sign + hidden.format(after) if before and dialect != "plain" else sign


def _cells(session: Session, now: int) -> dict[str, text.Cell]:
    (sign, style), share, tokens = INDICATORS[look_of(session)], _context_share(session), session.context_tokens
    return {
        "": (sign, style),
        "id": (short_id(session), "dim"),
        "project": text.fit(name_of(session), NAME_LENGTH),
        "agent": (session.agent.removesuffix("-code"), "dim"),
        "state": (_state_word(session), style),
        "for": elapsed(session.since, now),
        "cost": "…" if session.counting and not session.known_cost else text.money(session.cost, session.known_cost),
        "ctx": f"{share:.0%}" if share is not None else text.brief(tokens) if tokens else "",
    }


def _detail(session: Session, now: int) -> str:
    if session.state == "blocked" and session.subject:  # the command or the question says enough
        return session.subject if session.reason == "asks a question" else _doing(replace(session, reason=""))
    return _marks(session) + _doing(session, f" ({elapsed(session.tool_since, now)})" if session.tool_since else "")


def _doing(session: Session, how_long: str = "") -> str:
    tool = session.tool and session.tool + how_long
    return text.joined([session.reason, ": ".join(filter(None, (tool, session.subject)))])


def _state_word(session: Session) -> str:
    return "looping" if look_of(session) == "looping" else session.state


def _marks(session: Session) -> str:
    return f"[{', '.join(session.alarms)}] " if session.alarms else ""


def _project(session: Session) -> str | None:
    return session.cwd and (session.cwd.rstrip("/").rpartition("/")[2] or session.cwd)


def _context_share(session: Session) -> float | None:
    tokens, window = session.context_tokens, session.context_window
    return round(tokens / window, 4) if tokens and window else None
