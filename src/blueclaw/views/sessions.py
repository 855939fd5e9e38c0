"""Running conversations: as JSON, a table, and one line of indicators."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

from msgspec.structs import replace

from blueclaw.record import clock
from blueclaw.record.session import Session
from blueclaw.sources.live import QUESTION
from blueclaw.views import text
from blueclaw.views.columns import folder_name


class Indicator(NamedTuple):
    """A sign and its colour."""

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
    "asking": Indicator("►", "yellow"),
}
LEFT, RIGHT = ("", "id", "project", "branch", "title", "agent", "state"), ("for", "cost", "ctx")
ID_LENGTH, NAME_LENGTH = 8, 24
WIDTH_FOR = {"agent": 110, "ctx": 60}  # besides the room that a branch and a title take


class SessionShape(TypedDict):
    """A conversation in `sessions --json` and the API."""

    session_id: str
    agent: str
    state: str
    detail: str
    cwd: str | None
    pid: int | None
    since: str | None
    project: str | None
    branch: str | None
    title: str | None
    key: str
    host: str | None
    tty: str | None
    indicator: str
    seen: bool
    alarms: dict[str, int]
    tool: str | None
    tool_since: str | None
    goal: str
    model_id: str | None
    total_cost: float | None
    known_cost: float
    counting: bool
    context_tokens: int | None
    context_window: int | None
    context_share: float | None


def session_shape(session: Session) -> SessionShape:
    """Return a conversation as JSON."""
    return {
        "session_id": session.session_id,
        "agent": session.agent,
        "state": session.state,
        "detail": _doing(session),
        "cwd": session.cwd,
        "pid": session.pid,
        "since": clock.iso(session.since),
        "project": folder_name(session.cwd) or None,
        "branch": session.branch,
        "title": session.title,
        "key": session.key,
        "host": session.host,
        "tty": session.tty,
        "indicator": session.indicator,
        "seen": session.seen,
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
    """Write a length of time in a few characters."""
    seconds = max(0, now - since) // clock.SECOND
    hours, minutes = divmod(seconds // 60, 60)
    if not hours:
        return f"{minutes}m" if minutes else f"{seconds}s"
    return f"{hours}h{minutes:02}m" if hours < 48 else f"{hours // 24}d"


def short_id(session: Session) -> str:
    """Return the start of a random UUID, or else the end of the id: many begin with the time."""
    name = session.session_id
    is_random = len(name) == 36 and name[13:15] == "-4"
    return name[:ID_LENGTH] if is_random else name[-ID_LENGTH:]


def name_of(session: Session) -> str:
    """Return the project, with its host if that is another."""
    project = folder_name(session.cwd) or short_id(session)
    return f"{session.host}:{project}" if session.host else project


def session_lines(sessions: list[Session], now: int, one_line_each: bool = False) -> Iterator[str]:
    """Draw the table. Where branches and titles leave the detail no room, it goes below its row, or the id goes."""
    width = text.width()
    cells = [_cells(session, now, max(14, min(width // 7, 40))) for session in sessions]
    hidden = {name for name in ("branch", "title") if not any(row[name] for row in cells)}
    spare = width if len(hidden) == 2 else width - 2 * NAME_LENGTH
    hidden |= {name for name, needed in WIDTH_FOR.items() if spare < needed}
    is_crowded = not {"branch", "title"} <= hidden and "ctx" in hidden
    if is_crowded and one_line_each:
        hidden.add("id")
    columns = [name for name in (*LEFT, *RIGHT) if name not in hidden]
    layout = "".join("r" if name in RIGHT else "l" for name in columns)
    rows, details = [[row[name] for name in columns] for row in cells], [_detail(each, now) for each in sessions]
    if one_line_each or not is_crowded:
        whole = [[*row, detail] for row, detail in zip(rows, details, strict=True)]
        yield from text.table([*columns, "detail"], whole, f"{layout}f")
        return
    for line, detail in zip(text.table(columns, rows, layout), ["", *details], strict=True):
        yield line
        if detail:
            yield f"   {text.fit(detail, width - 3)}"


def about_lines(session: Session) -> list[str]:
    """Draw what a row has no room for."""
    tokens = session.context_tokens
    window = f" of {text.brief(session.context_window)}" if session.context_window else ""
    size = f"{text.brief(tokens)}{window} tokens" if tokens else None
    lines = [
        text.joined([session.title, session.cwd, session.branch, session.agent, session.model_id, size, session.tty]),
        f"> {session.goal}" if session.goal else "",
        _marks(session) + _doing(session),
    ]
    return [text.fit(line, text.width()) for line in lines]


def announcement(session: Session) -> tuple[str, str]:
    """Return a notification's title and body."""
    what = "responded, but the record does not bear it out" if session.indicator == "doubted" else session.indicator
    return f"{text.fit(_full_name(session), 80)}: {what}", text.fit(_detail(session, session.since), 200)


def tooltip(session: Session) -> str:
    """Describe a conversation in one line."""
    heading = f"{_full_name(session)}: {state_word(session)}"
    return text.fit(text.joined([heading, _marks(session) + _doing(session)]), 120)


def indicator_line(sessions: list[Session], dialect: str) -> str:
    """Draw one sign each. It holds nothing from a conversation, so a status bar or a prompt has nothing to misread."""
    return " ".join(_painted(_indicator(session), dialect) for session in sessions if session.state != "ended")


def _indicator(session: Session) -> Indicator:
    indicator = INDICATORS[session.indicator]
    return indicator._replace(style="dim") if session.seen and session.indicator == "responded" else indicator


def _painted(indicator: Indicator, dialect: str) -> str:
    sign, style = indicator
    if dialect == "tmux":
        return f"#[{style if style == 'dim' else f'fg={style}'}]{sign}#[default]"
    before, _, after = text.paint(sign, style).partition(sign)
    # A shell must be told which characters of its prompt take no room.
    hidden = {"bash": "\001{}\002", "zsh": "%{{{}%}}"}.get(dialect, "{}")
    return hidden.format(before) + sign + hidden.format(after) if before and dialect != "plain" else sign


def _cells(session: Session, now: int, room: int) -> dict[str, text.Cell]:
    (sign, style), share, tokens = _indicator(session), _context_share(session), session.context_tokens
    return {
        "": (sign, style),
        "id": (short_id(session), "dim"),
        "project": text.fit(name_of(session), NAME_LENGTH),
        "branch": text.fit(session.branch or "", room),
        "title": text.fit(session.title or "", room * 3 // 2),
        "agent": (session.agent.partition("-")[0], "dim"),
        "state": (state_word(session), style),
        "for": elapsed(session.since, now),
        "cost": "…" if session.counting and not session.known_cost else text.money(session.cost, session.known_cost),
        "ctx": f"{share:.0%}" if share is not None else text.brief(tokens) if tokens else "",
    }


def _detail(session: Session, now: int) -> str:
    if session.reason == QUESTION and session.subject:  # the question says enough
        return _marks(session) + session.subject
    if session.state == "blocked" and session.subject:  # and so does the command
        return _doing(replace(session, reason=""))
    return _marks(session) + _doing(session, f" ({elapsed(session.tool_since, now)})" if session.tool_since else "")


def _doing(session: Session, how_long: str = "") -> str:
    tool = session.tool and session.tool + how_long
    return text.joined([session.reason, ": ".join(filter(None, (tool, session.subject)))])


def state_word(session: Session) -> str:
    """Return the state as a row names it."""
    return session.state if session.indicator == "doubted" else session.indicator


def _marks(session: Session) -> str:
    return f"[{', '.join(session.alarms)}] " if session.alarms else ""


def _full_name(session: Session) -> str:
    return text.joined([name_of(session), session.title or session.branch])


def _context_share(session: Session) -> float | None:
    tokens, window = session.context_tokens, session.context_window
    return round(tokens / window, 4) if tokens and window else None
