"""What the page reads: the shapes of `--json`, over HTTP."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, get_args
from urllib.parse import quote

import msgspec
from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from blueclaw.app.turns import readable_runs
from blueclaw.config.settings import Settings, load_settings
from blueclaw.errors import UsageError
from blueclaw.glance.conversations import Glance
from blueclaw.record import clock
from blueclaw.record.filters import READERS, parse_filter
from blueclaw.record.query import ANY_FINDING, Filter, Grouping, Sort
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Run, Summary
from blueclaw.server.access import Access
from blueclaw.server.standalone import html_export
from blueclaw.store.database import UnreadableRun
from blueclaw.store.store import Store
from blueclaw.store.tokens import Token
from blueclaw.views import listing
from blueclaw.views.alarms import alarms_shape
from blueclaw.views.changes import changes_shape
from blueclaw.views.conversation import conversation_shape, heading_shape, items_of, position_shape, turn_shape
from blueclaw.views.diff import diff_shape
from blueclaw.views.graph import graph_shape
from blueclaw.views.outline import outline_shape
from blueclaw.views.sessions import session_shape
from blueclaw.views.shapes import WaitShape, call_shapes, findings_of, run_shape, step_shapes, wait_shape
from blueclaw.views.stats import stats_shape
from blueclaw.views.timeline import timeline_shape
from blueclaw.views.waste import waste_shape

T = TypeVar("T")
Query = Mapping[str, str]
Handler = Callable[..., object]
DEFAULT_ROWS, MOST_ROWS, MOST_CHANGES, MOST_NAMED, LONGEST_NOTE = 20, 1000, 200, 20, 1000
REMEMBERED_SECONDS = 5
UNREADABLE_HEADER = "blueclaw-unreadable-runs"


class Api:
    """The routes under /api that the page uses."""

    def __init__(self, settings: Settings, store: Store, access: Access) -> None:
        self._settings, self._access, self._contract = settings, access, settings.config.contract
        self._store = store.reader()
        self._summing = store.reader()  # a sum over every run must not hold up the other views
        self._polling = store.reader()  # nor may anything hold up the page's test of whether the server answers
        self._glance = Glance(self._store, settings.config.glance, settings.home)
        self._last_read: tuple[Run, tuple[int, int], float] | None = None  # with the store's state, and the time

    def routes(self) -> list[Route]:
        """Return the routes. An answer takes the query, and the path's parameters by name."""
        across_runs: dict[str, Handler] = {
            "runs": self._runs,
            "conversations": self._conversations,
            "count": self._count,
            "stats": self._stats,
            "alarms": self._alarms,
            "waste": lambda query: waste_shape(self._summing.conversation_runs(_filter(query))),
            "conversation": self._conversation,
            "conversation/heading": lambda query: heading_shape(self._turns(query)),
            "conversation/changes": lambda query: changes_shape(self._read_turns(query)),
            "conversation/export": lambda query: self._export(self._turns(query)),
        }
        others: dict[str, Handler] = {
            "values": lambda _: self._summing.values(),
            "diff": self._diff,
            "sessions": lambda _: [session_shape(session) for session in self._glance.sessions()],
            "changes": self._changes,
            "runs/{id}": lambda _, id: run_shape(self._run(id), self._contract),
            "runs/{id}/timeline": lambda _, id: timeline_shape(self._run(id)),
            "runs/{id}/graph": lambda _, id: graph_shape(self._run(id)),
            "runs/{id}/changes": lambda _, id: changes_shape([self._run(id)]),
            "runs/{id}/outline": self._outline,
            "runs/{id}/conversation": lambda _, id: items_of(self._run(id, messages=True)),
            "runs/{id}/turn": self._turn,
            "runs/{id}/steps/{n}": self._step,
            "runs/{id}/calls/{n}": self._call,
            "runs/{id}/calls/{n}/messages": self._messages,
            "runs/{id}/export": lambda _, id: self._export([self._run(id).summary]),
        }
        actions: dict[str, Handler] = {"runs/{id}/acknowledge": self._acknowledge, "sessions/dismiss": self._dismiss}
        return [
            *(Route(f"/api/{path}", self._reading(answer, True)) for path, answer in across_runs.items()),
            *(Route(f"/api/{path}", self._reading(answer, False)) for path, answer in others.items()),
            *(Route(f"/api/{path}", self._writing(action), methods=["POST"]) for path, action in actions.items()),
        ]

    def _reading(self, answer: Handler, names_unreadable: bool) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            self._access.require(request, "read")
            found = answer(request.query_params, **request.path_params)
            response = found if isinstance(found, Response) else _json(found)
            if names_unreadable:  # after the answer, which may have come upon damage
                response.headers[UNREADABLE_HEADER] = ",".join(map(quote, self._store.unreadable()[:MOST_NAMED]))
            return response

        return endpoint

    def _writing(self, action: Handler) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            token = self._access.require(request, "read")
            # An acknowledged alarm no longer fails `audit`, so a token that may only read cannot do that.
            if not token.allows("ingest"):
                raise HTTPException(403, "This needs a token with the roles read and ingest.")
            return _json(action(request.query_params, token, **request.path_params))

        return endpoint

    def _runs(self, query: Query) -> object:
        where = _filter(query, "limit", "offset", "sort")
        rows = listing.run_rows(self._store.listed(where, *_page(query)))
        listing.add_matches(rows, where.text, self._store.run)
        return rows

    def _conversations(self, query: Query) -> object:
        found = self._store.conversations(_filter(query, "limit", "offset", "sort"), *_page(query))
        return [listing.conversation_shape(conversation) for conversation in found]

    def _count(self, query: Query) -> object:
        where = _filter(query, "by")
        if _one_of(query, "by", ("session",)):
            return {"conversations": self._store.count_conversations(where)}
        return {"runs": self._store.count(where)}

    def _stats(self, query: Query) -> object:
        where, by = _filter(query, "by", "limit"), _one_of(query, "by", get_args(Grouping))
        limit = _whole(query["limit"], "limit", 1) if query.get("limit") else None
        stats = stats_shape(self._summing.aggregates(where, by, query.get("zone") or None), by)
        return {**stats, "groups": stats["groups"][:limit]}

    def _alarms(self, query: Query) -> object:
        where = _filter(query, "limit", "offset")
        limit = _whole(query.get("limit") or str(DEFAULT_ROWS), "limit", 1)
        audits = self._summing.audits(replace(where, finding=where.finding or ANY_FINDING))
        return alarms_shape(audits, where, limit, _whole(query.get("offset") or "0", "offset"))

    def _diff(self, query: Query) -> object:
        if not (query.get("a") and query.get("b")):
            raise UsageError("Name the two runs as `a` and `b`.")
        a, b = self._run(query["a"], messages=True), self._run(query["b"], messages=True)
        return diff_shape(a, b, full=bool(_one_of(query, "full", ("1",))))

    def _changes(self, query: Query) -> object:
        store, since = self._polling, query.get("position")
        position, grown = store.follow(_whole(since, "position")) if since else (store.position(), [])
        return {
            "position": position,
            "run_ids": grown[-MOST_CHANGES:],
            "more": len(grown) > MOST_CHANGES,
            "deletions": store.deletions(),
            "time": clock.iso(clock.now()),
        }

    def _conversation(self, query: Query) -> object:
        runs = self._read_turns(query)
        shape = conversation_shape(runs, self._contract)
        shape["turns"][-1]["waiting_for"] = self._waiting_for(runs[-1])
        return shape

    def _turn(self, _: Query, id: str) -> object:
        run = self._run(id)
        return {**turn_shape(run, self._contract), "waiting_for": self._waiting_for(run)}

    def _outline(self, _: Query, id: str) -> object:
        run = self._run(id)
        turns = self._store.turns(run.summary.conversation) if run.summary.conversation else []
        position = position_shape(run.summary, turns)
        return {**outline_shape(run, self._contract), "waiting_for": self._waiting_for(run), "position": position}

    def _waiting_for(self, run: Run) -> WaitShape | None:
        """Return what a run waits for. For another agent's open request for approval, only the glance knows."""
        if (wait := wait_shape(run)) or run.summary.status != "running":
            return wait
        for session in self._glance.sessions():
            is_this = (session.agent, session.session_id) == (run.summary.source, run.summary.session_id)
            if is_this and session.state == "blocked":
                step = next((step.index for step in run.steps if step.end is None), None)
                return {"step": step, "subject": session_shape(session)["detail"] or ""}
        return None

    def _step(self, _: Query, id: str, n: str) -> object:
        run = self._recent(id)
        return step_shapes(run, only=[_numbered(run.steps, n, "step")])[0]

    def _call(self, _: Query, id: str, n: str) -> object:
        run = self._recent(id)
        return call_shapes(run, only=[_numbered(run.calls, n, "model call")])[0]

    def _messages(self, _: Query, id: str, n: str) -> object:
        run = self._run(id, messages=True)
        return run.messages(_numbered(run.calls, n, "model call").context)

    def _export(self, turns: list[Summary]) -> Response:
        """Return the HTML export, redacted with the .env as it is now."""
        settings = load_settings(self._settings.project)
        if settings.env_problem:
            raise UsageError(f"{settings.env_problem} An export needs it, to take its keys out.")
        redactor = Redactor([*settings.redactor().known, *self._store.redactor.known])
        runs = readable_runs(
            turns, lambda run_id: self._store.for_export(run_id, redactor, len(turns) == 1)[0], self._store.warn
        )
        name = "run" if len(runs) == 1 else "conversation"
        headers = {"content-disposition": f'attachment; filename="{name}.html"'}
        return HTMLResponse(html_export(runs, self._contract), headers=headers)

    def _acknowledge(self, query: Query, token: Token, id: str) -> object:
        run, finding_id = self._run(id), query.get("finding", "")
        if not any(found["id"] == finding_id and found["is_alarm"] for found in findings_of(run, self._contract)):
            raise HTTPException(404, f"This run has no alarm with the id {finding_id!r}.")
        if len(note := query.get("note", "").strip()) > LONGEST_NOTE:
            raise UsageError(f"A note may have up to {LONGEST_NOTE:,} characters.")
        self._store.acknowledge(run.summary.run_id, [finding_id], token.owner, note or None)
        return {}

    def _dismiss(self, query: Query, _: Token) -> object:
        if not self._glance.dismiss([query.get("key", "")]):
            raise HTTPException(404, "That is no dead or ended conversation of the server's machine.")
        return {}

    def _turns(self, query: Query) -> list[Summary]:
        if not query.get("id"):
            raise UsageError("Name the conversation as `id`.")
        with _not_found():
            turns = self._store.turns(self._store.find_conversation(query["id"]))
        if not turns:
            raise HTTPException(404, "No run of this conversation is stored.")
        return turns

    def _read_turns(self, query: Query) -> list[Run]:
        return readable_runs(self._turns(query), self._store.run, self._store.warn)

    def _run(self, reference: str, messages: bool = False) -> Run:
        state = self._state()
        with _not_found():
            run = self._store.run(reference, messages)
        self._last_read = run, state, time.monotonic()
        return run

    def _recent(self, reference: str) -> Run:
        """Read a run once for all the steps that are opened in a row. A crash adds no event, hence the clock."""
        if self._last_read:
            run, state, read_at = self._last_read
            is_fresh = time.monotonic() - read_at < REMEMBERED_SECONDS and state == self._state()
            if is_fresh and run.summary.run_id == reference:
                return run
        return self._run(reference)

    def _state(self) -> tuple[int, int]:
        return self._store.position(), self._store.deletions()


@contextmanager
def _not_found() -> Iterator[None]:
    try:
        yield
    except UnreadableRun as error:
        raise HTTPException(422, str(error)) from None
    except UsageError as error:
        raise HTTPException(404, str(error)) from None


def _json(found: object) -> Response:
    return Response(msgspec.json.encode(found), media_type="application/json")


def _filter(query: Query, *others: str) -> Filter:
    """Read the filters. An unknown name is refused, since a misspelt filter would match every run."""
    known = [*READERS, "zone", *others]
    if unknown := sorted({*query} - {*known}):
        raise UsageError(f"There is no parameter {unknown[0]!r}. They are {', '.join(known)}.")
    try:
        clock.time_zone(zone := query.get("zone") or None)
        return parse_filter(query, zone)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _page(query: Query) -> tuple[int, int, Sort]:
    limit = _whole(query.get("limit") or str(DEFAULT_ROWS), "limit", 1, MOST_ROWS)
    return limit, _whole(query.get("offset") or "0", "offset"), _one_of(query, "sort", get_args(Sort)) or "time"


def _one_of(query: Query, name: str, choices: tuple[str, ...]) -> Any:
    if (value := query.get(name) or None) not in (None, *choices):
        raise UsageError(f"`{name}` must be one of {', '.join(choices)}.")
    return value


def _whole(text: str, name: str, least: int = 0, most: int = 10**18) -> int:
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise UsageError(f"`{name}` must be a whole number from {least} to {most:,}.")
    return int(text)


def _numbered(items: list[T], number: str, noun: str) -> T:
    if not 1 <= (index := _whole(number, noun)) <= len(items):
        raise HTTPException(404, f"There is no {noun} {index}: this run has {len(items):,}.")
    return items[index - 1]
