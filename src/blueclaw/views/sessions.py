"""Running conversations: as JSON, a table, and one line of indicators."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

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
HEADER, ALIGN = ("", "id", "project", "agent", "state", "for", "cost", "context", "detail"), "llfllrrrf"
ID_LENGTH = 8


def look_of(session: Session) -> str:
    """The state, unless the audit says that it would mislead."""
    if session.state == "working" and "loop" in session.alarms:
        return "looping"
    return "doubted" if session.state == "responded" and session.alarms else session.state


def session_shape(session: Session) -> Json:
    tokens, window = session.context_tokens, session.context_window
    doing = ": ".join(filter(None, (session.tool, session.subject)))
    return {
        "session_id": session.session_id,
        "agent": session.agent,
        "state": session.state,
        "detail": text.joined([session.reason, doing]),
        "cwd": session.cwd,
        "pid": session.pid,
        "since": clock.iso(session.since),
        "project": PurePath(session.cwd).name or session.cwd if session.cwd else None,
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
        "context_tokens": tokens,
        "context_window": window,
        "context_share": round(tokens / window, 4) if tokens and window else None,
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
    project = session_shape(session)["project"] or short_id(session)
    return f"{session.host}:{project}" if session.host else project


def detail_of(session: Session, now: int) -> str:
    running = f"{session.tool} ({elapsed(session.tool_since, now)})" if session.tool_since else session.tool
    marks = f"[{', '.join(session.alarms)}] " if session.alarms else ""
    return marks + text.joined([session.reason, ": ".join(filter(None, (running, session.subject)))])


def row_of(session: Session, now: int) -> list[text.Cell]:
    sign, style = INDICATORS[look_of(session)]
    share = session_shape(session)["context_share"]
    return [
        (sign, style),
        (short_id(session), "dim"),
        name_of(session),
        (session.agent.removesuffix("-code"), "dim"),
        ("looping" if look_of(session) == "looping" else session.state, style),
        elapsed(session.since, now),
        "…" if session.counting and not session.known_cost else text.money(session.cost, session.known_cost),
        f"{share:.0%}" if share else text.brief(session.context_tokens) if session.context_tokens else "",
        detail_of(session, now),
    ]


def session_lines(sessions: list[Session], now: int) -> Iterator[str]:
    return text.table(HEADER, [row_of(session, now) for session in sessions], ALIGN)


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
